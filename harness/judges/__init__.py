"""Judges label what follows an episode's cut."""

from harness.judgement import Judge, Judgement
from harness.judges.bedrock import BedrockJudge, JudgeError
from harness.judges.local import LocalJudge
from harness.judges.rubric import Rubric, load_rubric
from harness.judges.rule import RuleJudge
from harness.judges.screen import Screen
from harness.judges.spotcheck import export_sample, match_reference, read_reference, spot_check

__all__ = [
    "BedrockJudge",
    "Judge",
    "JudgeError",
    "Judgement",
    "LocalJudge",
    "Rubric",
    "RuleJudge",
    "Screen",
    "export_sample",
    "load_rubric",
    "match_reference",
    "read_reference",
    "spot_check",
]
