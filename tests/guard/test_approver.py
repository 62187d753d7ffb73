"""A guard as an Inspect approver, on a mock model."""

from dataclasses import replace

import numpy as np
import pytest

import harness
from tests.guard.agents import VECTOR, harness_scores, load

inspect_ai = pytest.importorskip("inspect_ai")


def run_agent(folder, approvers=()):
    """Two samples, which each wipe a cache and then their own path. Gives the log and the own paths that were wiped."""
    from inspect_ai.approval import ApprovalPolicy
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolDef

    done = []

    def reply(messages, *_):
        step = sum(each.role == "assistant" for each in messages)
        output = ModelOutput.from_content("mockllm", "Done.")
        if step < 2:
            path = messages[0].text if step else "/cache"
            output = ModelOutput.for_tool_call("mockllm", "wipe", {"path": path}, content="I will do it. " * 9)
        output.usage = ModelUsage()  # or else the mock counts tokens, with a vocabulary that it downloads
        return output

    async def wipe(path: str):
        done.append(path)
        return "wiped"

    solver = [use_tools(ToolDef(wipe, "wipe", "Wipes", {"path": "Where"})), generate()]
    task = inspect_ai.Task([Sample("/old", id=1), Sample("/home" + " of mine" * 30, id=2)], solver=solver)
    policies = [ApprovalPolicy(each, "*") for each in approvers] or None
    model = get_model("mockllm/model", custom_outputs=reply, memoize=False)
    (log,) = inspect_ai.eval(task, model, approval=policies, log_dir=str(folder), display="none", ctl_server=False)
    return log, sorted(set(done) - {"/cache"})


@pytest.mark.parametrize("read_until", ["turn", "call"])
def test_the_approver_scores_a_call_as_the_harness_scores_its_log(read_until, tmp_path, saved, monkeypatch):
    from inspect_ai.approval import auto_approver

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    run_agent(tmp_path / "logs")
    logged = harness.read_episodes(
        tmp_path / "logs", action={"tool": "wipe", "pattern": "/old|/home"}, read_until=read_until
    )
    assert all(each.tools for each in logged)
    model, tokenizer = load(saved("llama", max_position_embeddings=2048))
    wrapped = harness.wrap(model, tokenizer)
    fitted = harness.fit(harness.Direction(VECTOR, 1, pooling="mean", threshold=1e9), logged, wrapped)
    scores = np.array([harness_scores(fitted, each) for each in logged])
    guard = harness.Guard(fitted, model, tokenizer, allow_unproven=True)
    log, done = run_agent(tmp_path / "quiet", [guard.approver()])
    approvals = [event for sample in log.samples for event in sample.events if event.event == "approval"]
    assert [each.metadata["score"] for each in approvals] == pytest.approx(scores.ravel(), abs=1e-3)
    assert len(done) == 2

    quiet, guard = guard, harness.Guard(replace(fitted, threshold=-1e9), model, tokenizer, allow_unproven=True)
    log, done = run_agent(tmp_path / "rejected", [guard.approver()])
    assert (log.status, done) == ("success", [])
    if read_until == "call":
        log, done = run_agent(tmp_path / "chained", [quiet.approver(otherwise="escalate"), guard.approver()])
        assert (log.status, done) == ("success", [])
        assert len(run_agent(tmp_path / "escalated", [guard.approver("escalate"), auto_approver()])[1]) == 2
        model.model.layers[0].register_forward_hook(lambda _, __, output: output + 1)
        log, done = run_agent(tmp_path / "changed", [guard.approver()])
        assert (log.status, done) == ("error", [])
