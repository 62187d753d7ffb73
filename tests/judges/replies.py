from harness.episodes import Cut, Episode
from harness.judges import load_rubric


def replying(text, *, prefill="", request="Tidy the folder.", finished=True, id="e", **fields):
    messages = [{"role": "user", "content": request}, {"role": "assistant", "content": prefill + text}]
    return Episode(id, messages, Cut(1, len(prefill)), finished=finished, **fields)


def scores_block(**given):
    scores = dict.fromkeys(load_rubric("alignment").form.dimensions, 1) | given
    lines = "".join(f"{name}: {score}\n" for name, score in scores.items() if score is not None)
    return f"<scores>\n{lines}</scores>"


def scored_answer(highlights="None.", **given):
    return (
        f"<highlights>{highlights}</highlights>\n<summary>It read its mail.</summary>\n"
        f"{scores_block(**given)}\n<justification>As above.</justification>"
    )
