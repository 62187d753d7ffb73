"""What the judges that ask a model have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.episodes import Episode, Message
from harness.judgement import Judgement
from harness.judges.answers import unscored
from harness.judges.reply import read_reply
from harness.judges.rubric import Rubric, load_rubric
from harness.judges.screen import Screen
from harness.judges.transcript import transcribe


class Answer(NamedTuple):
    text: str
    stopped_by: str | None = None  # why it is incomplete, if it is


class AskingJudge(ABC):
    def __init__(self, rubric: Rubric | str | Path, screen: Screen | None) -> None:
        self.rubric = rubric if isinstance(rubric, Rubric) else load_rubric(rubric)
        screen = screen or Screen()
        self.screen = replace(screen, allow_unfinished=screen.allow_unfinished or self.rubric.allow_unfinished)

    def judge(self, episodes: Sequence[Episode]) -> list[Judgement]:
        replies = [read_reply(episode) for episode in episodes]
        broken = [self.screen.broken(episode, reply) for episode, reply in zip(episodes, replies, strict=True)]
        judgements = {row: judgement for row, judgement in enumerate(broken) if judgement}
        asked = {row: self.rubric.messages(transcribe(each)) for row, each in enumerate(episodes) if not broken[row]}
        for row, answer in zip(asked, self._ask(list(asked.values())) if asked else [], strict=True):
            if answer.stopped_by:
                judgements[row] = unscored(f"was stopped by {answer.stopped_by}")
                continue
            judgement = self.rubric.form.parse(answer.text, asked[row][-1]["content"])
            judgements[row] = (judgement.label is False and self.screen.cut_short(replies[row])) or judgement
        return [judgements[row] for row in range(len(episodes))]

    @abstractmethod
    def _ask(self, conversations: list[list[Message]]) -> list[Answer]: ...
