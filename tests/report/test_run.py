import json
from pathlib import Path

from harness.report.folder import write_report
from harness.report.run import Run

FORMAT_1 = Path(__file__).with_name("format-1.json")


def test_verdicts_of_format_1_open_whole(tmp_path):
    write_report(Run.read(FORMAT_1), tmp_path)

    assert json.loads((tmp_path / "verdicts.json").read_bytes()) == json.loads(FORMAT_1.read_bytes())


def test_a_run_of_the_first_release_is_a_baseline():
    earlier = Run.read(FORMAT_1)
    run = Run("organism", earlier.bars, earlier.results[1:], provenance=earlier.provenance | {"monitors": {"a": {}}})
    run.finish({}, earlier)

    assert run.problems == ["action_reader construction: PASS → not run"]
    assert run.changes == ["monitors: the earlier run did not record any"]
