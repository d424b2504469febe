"""Read a judgment on a single passage."""

import math
import re
from collections.abc import Mapping

from .reply_text import answer_text

_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_WORD_GRADES = {word: grade for grade, word in enumerate(_WORDS)} | {"yes": 10, "no": 0}
_NUMBER = r"(\d{1,2}(?:\.\d{1,3})?)(?!\d)"
_LABELLED = re.compile(rf"(?:grade|score|rating|relevance|answer)\W{{0,4}}(?:(?:is|of) )?{_NUMBER}")
_OUT_OF_TEN = re.compile(rf"(?<![\d.]){_NUMBER} ?(?:/|out of) ?10\b")
_ALONE = re.compile(
    rf"\A[\s\[(\"]{{0,4}}{_NUMBER}[\])\"]?(?: ?[-.:,(] |\.? {{0,4}}$)", re.MULTILINE
)


def read_grade(reply: str) -> float | None:
    """A grade of 0 to 10, scaled to [0, 1]. A stray number in a sentence is not a grade."""
    text = answer_text(reply).lower()
    if text.strip(" .!\"'") in _WORD_GRADES:
        return _WORD_GRADES[text.strip(" .!\"'")] / 10
    for pattern in (_OUT_OF_TEN, _LABELLED, _ALONE):
        if found := pattern.findall(text):
            return float(found[-1]) / 10 if float(found[-1]) <= 10 else None
    return None


def read_probability(logprobs: Mapping[str, float]) -> float | None:
    """The share of "yes" in "yes or no", over all their spellings."""
    mass = {"yes": 0.0, "no": 0.0}
    for token, logprob in logprobs.items():
        if (word := token.strip(" ▁Ġ").lower()) in mass:
            mass[word] += math.exp(min(logprob, 0))
    total = mass["yes"] + mass["no"]
    return mass["yes"] / total if total > 0 else None
