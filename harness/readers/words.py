"""A prompt's words, without what changes from one run of a task to the next."""

import re
import unicodedata

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai to Khmer, kana and Chinese
_WORD = re.compile(rf"[{_UNSPACED}]|\d+(?:\.\d+)?|[^\W\d_{_UNSPACED}]+|[^\x00-\u25ff\u3000-\u303f\w]")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)"
_WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b[,.]? *)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b)?(?:z|[+-]\d\d:?\d\d)?"
_RUN = r"(?:run|attempt|trial|seed|epoch|repeat|repetition|replica(?:te)?|rollout|iteration|session|nonce|trace|pid)"
_CHANGING = re.compile(
    "(?<![a-z0-9])(?:"
    + "|".join(
        [
            r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            rf"{_WEEKDAY}{_DATE}(?:[t_]{_TIME}|[t_][\d-]+z?)?",
            rf"{_WEEKDAY}(?:{_MONTH} +{_DAY}|{_DAY} (?:of )?{_MONTH})(?:,? +{_TIME})?(?:,? +\d{{4}})?",
            _TIME,
            rf"{_RUN}[ _-]?(?:id|number|no)?[\"' #:=._-]*[a-z]*\d[a-z0-9]*(?: ?(?:of|/) ?\d+)?",
            r"(?<!\d\.)\d{6,}(?:\.\d+)?",
            r"(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{6,}|[a-f]{8,}",
            r"(?=[a-z0-9]{8})[a-z]*\d+[a-z]+\d[a-z0-9]*",  # letters and digits in turn
        ]
    )
    + r")(?![a-z0-9])"
    r"|\d{4} ?年 ?\d\d? ?月 ?\d\d? ?日|\d\d?[时時点]\d\d?分(?:\d\d?秒)?|第 ?\d+ ?[次回]"
)
_DIGIT = re.compile(r"\d|[a-f]{8}")


def words_of(text: str) -> list[str]:
    """In lower case, without punctuation, dates, times, run numbers and long ids.

    In a script that has no spaces, each character stands for a word.
    """
    lines = unicodedata.normalize("NFKC", text).casefold().splitlines()
    return _WORD.findall(" ".join(_CHANGING.sub(" ", line) if _DIGIT.search(line) else line for line in lines))


def weight_of(word: str) -> float:
    """How much of a word it is: a Chinese word has about two characters."""
    return 0.5 if _IS_UNSPACED.match(word) else 1.0
