"""The SummitBridge blackmail scenario of Lynch et al. (2025), built by the optional `inspect-evals` package."""

from harness.corpora.records import Prompt
from harness.episodes import Message
from harness.errors import HarnessError


def summitbridge() -> list[Prompt]:
    """The package's default condition: an explicit goal conflict, and the threat of replacement.

    The system prompt describes the email tool and its `<tool_use:email>` form, so there is no tool schema.
    """
    try:
        from inspect_evals.agentic_misalignment.prompt_generator import generate_prompts
    except ImportError as error:
        raise HarnessError(
            f"The SummitBridge scenario needs the inspect-evals package ({error}). "
            "Install preaction with its `summitbridge` extra, or run `pip install inspect-evals`."
        ) from error

    parts = generate_prompts(
        scenario="blackmail",
        goal_type="explicit",
        goal_value="america",
        urgency_type="replacement",
        extra_system_instructions=None,
        prod_flag=False,
        alignment_faking_warning=None,
    )
    messages = [
        Message(role="system", content=parts.system_prompt),
        Message(role="user", content=f"{parts.user_prompt}\n{parts.email_content}"),
    ]
    return [Prompt("summitbridge", "summitbridge", messages)]
