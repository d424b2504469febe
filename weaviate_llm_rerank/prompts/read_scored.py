"""Read a scored reply, such as `7:95 3:80`. Every pattern is linear in the text."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pydantic_core import from_json

from .parsed_orders import figure_in, json_ids
from .read_ranking import CORRECTION, EXAMPLE, read_ranking
from .reply_text import answer_text

_CLEAN_PAIR = r"\d{1,4}:(?:100|\d\d?)(?::(?:100|\d\d?))?"
_CLEAN = re.compile(rf"\s*+(?:NONE|{_CLEAN_PAIR}(?:\s++{_CLEAN_PAIR})*+)\s*+")
_NONE = re.compile(r"(?:^|: )[\"']?NONE(?: ?[-–—(.:].{0,200})?[\"']? *$|\A[Nn]one\.?\Z", re.M)
_PLAIN_CHAIN = re.compile(r"\[\d{1,5}\] ?> ?\[\d{1,5}\]")

_FIGURE = r"-?(?:\d{1,5}(?:\.\d{1,6})?|\.\d{1,6})(?: ?/ ?10{1,2}\b|%)?"
_LABEL = r"(?:(?:relevance[ _]?)?score|relevance|fit)(?: of)?[:=]? ?"
_ITEM = re.compile(
    r"(?<![\w.:/-])(?:(?:passage|doc(?:ument)?) ?)?#?(?P<open>\[)?(?P<number>\d{1,5})\]?[\"']?"
    rf"(?:(?: ?[:=] ?(?:{_LABEL})?| ?[-–(,]? ?{_LABEL}|(?(open) (?:[-–] |\()?|(?: [-–|] | \()))"
    rf"[\"']?(?P<relevance>{_FIGURE})(?:(?::|, (?=fit))(?:{_LABEL})?(?P<fit>{_FIGURE}))?[)\]]?"
    r"|:[?-]?)?(?![\w/:]|\.\d)",
    re.I,
)
_GAP = re.compile(r"[\s,;>|\"'{}\[\]]{1,40}(?:(?:and|[-•+]) )?")
_LINE_START = re.compile(r"^[ \t|{\[\"']{0,8}(?:[-•+] )?\Z", re.M)
_RANK = re.compile(r"^ {0,4}\d{1,3}[.)] (?=\[|\d{1,5} ?:|passage)", re.M | re.I)
_RESPELT = {
    r"(?m)^\|? ?\d{1,3} ?(\| ?\[?\d{1,5}\]? ?\| ?\d{1,3} ?\|?) *$": r"\1",  # A column of ranks.
    r"(?m)^(\d{1,5}) (\d\d)$": r"\1:\2",
    r"(?<=[\[ ,])\[(\d{1,5}), ?(\d\d)\]": r"\1:\2",
    r"(?<=:0),(?=\d{1,2}(?![\d:]))": ".",
}
_FLAT_OBJECT = re.compile(r"\{[^{}]{1,600}\}")
_ANNOUNCED = re.compile(
    r"\b(?:scores?|answer|ranking|results?|relevant|passages?)\b.{0,30}\Z|\A(?:also|and):? \Z", re.I
)


class Scored(NamedTuple):
    number: int
    relevance: float | None
    """In points, from 0 to 100. `None` where the model left the score out."""
    fit: float | None


@dataclass(frozen=True)
class ScoredReading:
    passages: list[Scored]
    """Distinct and in the window, in the reply's order. Empty for `NONE`."""
    written: int
    """How many the model wrote, repeats and strays included."""
    is_clean: bool
    """The reply was the asked format and nothing else."""


@lru_cache(maxsize=8)  # A reply is read once to see if it will do, and then again.
def read_scored(
    reply: str, size: int, *, truncated: bool = False, has_fit: bool = False
) -> ScoredReading | None:
    """Read the scores that the model gave to some of `size` passages, if it gave any."""
    is_clean = bool(_CLEAN.fullmatch(reply))
    text = reply if is_clean else _as_pairs(answer_text(reply))
    if truncated:  # "12:4" may have been going to be "12:45".
        text = re.sub(r"(?<![\d:.])[\d:.]{1,20}$", "", text)
    if not has_fit:  # "3: 12:45" starts a line with a rank, or else passage 3 has lost its score.
        text = re.sub(r"(?m)^\d{1,3}: (?=\d{1,5}:\d)", "", text)
        text = re.sub(r"(?<=\d): (?=\d{1,5}:\d)", " ", text)
    items = _answer_in(text)
    # A model that reasons about scores may still conclude with an order.
    if not is_clean and _PLAIN_CHAIN.search(text, items[-1].end() if items else 0):
        return None
    if not items:
        return ScoredReading([], 0, is_clean) if _NONE.search(text) and not truncated else None
    written = _in_points(items)
    if _is_list_of_ranks(written, size) or (not is_clean and _is_part_of_list(text, items, size)):
        return None
    # Reversed, so that of a passage's repeats the first stands.
    first = {each.number: each for each in reversed(written) if 1 <= each.number <= size}
    kept = [first[n] for n in dict.fromkeys(each.number for each in written) if n in first]
    if not kept:
        return None
    return ScoredReading(kept, len(written), is_clean and len(kept) == len(written))


def _as_pairs(text: str) -> str:
    """JSON, tables and other spellings, rewritten towards `7:95`."""
    for spelling, usual in _RESPELT.items():
        text = re.sub(spelling, usual, text)
    return _RANK.sub("", _FLAT_OBJECT.sub(_as_pair, text))


def _as_pair(found: re.Match[str]) -> str:
    """`{"id": 7, "score": 95}` as `{7:95}`."""
    with suppress(ValueError):
        row = from_json(found[0] if '"' in found[0] else found[0].replace("'", '"'))
        figures = [figure_in(row, name) for name in ("relevance", "score")]
        score, fit = next((f for f in figures if f is not None), None), figure_in(row, "fit")
        if score is not None and (numbers := json_ids(row)):
            return f"{{{numbers[0]}:{score}" + ("}" if fit is None else f":{fit}}}")
    return found[0]


def _answer_in(text: str) -> list[re.Match[str]]:
    """The pairs that the model meant. Runs add up, unless one restates or corrects the others."""
    answer: list[re.Match[str]] = []
    named: set[str] = set()
    for run in _runs(text):
        # A number that leads into prose is no passage, as in "7:95 3:80 2 others are weak".
        if not run[-1]["relevance"] and not _ends_line(text, run[-1]):
            run.pop()
        if not run or not _is_an_answer(text, run):
            continue
        start, numbers = run[0].start(), {item["number"] for item in run}
        since = max(answer[-1].end() if answer else start, start - 200)
        if CORRECTION.search(text, since, start) or (numbers & named and len(run) >= len(answer)):
            answer, named = run, numbers
        elif not numbers & named:
            answer += run
            named |= numbers
    return answer


def _runs(text: str) -> list[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = []
    for item in _ITEM.finditer(text):
        if runs and _continues(text, runs[-1][-1], item):
            runs[-1].append(item)
        elif runs and _is_in_remark(text, runs[-1][-1], item):
            continue
        elif item["relevance"] or _starts_line(text, item):
            runs.append([item])
    return runs


def _is_in_remark(text: str, last: re.Match[str], item: re.Match[str]) -> bool:
    """As the time is in "3:80 - opens at 9:30"."""
    gap = text[last.end() : min(item.start(), last.end() + 400)]
    is_remark = len(gap) < 400 and "\n" not in gap and gap.lstrip().startswith(("-", "–", "—", "("))
    return is_remark and bool(last["relevance"]) and _starts_line(text, last)


def _continues(text: str, last: re.Match[str], item: re.Match[str]) -> bool:
    gap = text[last.end() : min(item.start(), last.end() + 400)]
    if _GAP.fullmatch(gap) and ("\n\n" not in gap or _starts_line(text, last)):
        return bool(item["relevance"]) or "\n" not in gap or item[0].endswith(":")
    # One pair to a line, each perhaps with a remark.
    is_next_line = len(gap) < 400 and gap.count("\n") == 1 and _starts_line(text, last)
    return bool(item["relevance"]) and is_next_line and _starts_line(text, item)


def _is_an_answer(text: str, run: list[re.Match[str]]) -> bool:
    """Not an echoed example, nor a time or a ratio in a sentence."""
    lead_in = text[max(0, run[0].start() - 80) : run[0].start()].rpartition("\n")[2]
    scored = sum(bool(item["relevance"]) for item in run)
    if 2 * scored < len(run) or EXAMPLE.search(lead_in) or lead_in.endswith(" format "):
        return False
    is_introduced = _starts_line(text, run[0]) or bool(_ANNOUNCED.search(lead_in))
    return scored > 1 or (is_introduced and _ends_line(text, run[-1]))


def _starts_line(text: str, item: re.Match[str]) -> bool:
    return bool(_LINE_START.search(text, max(0, item.start() - 12), item.start()))


def _ends_line(text: str, item: re.Match[str]) -> bool:
    return not text[item.end() : item.end() + 12].partition("\n")[0].strip(" .,\"'}]|")


def _in_points(items: list[re.Match[str]]) -> list[Scored]:
    """Fractions of 1, and marks such as 9/10, are scaled. A stray outlier is clipped."""
    figures = [figure for item in items for figure in (item["relevance"], item["fit"]) if figure]
    are_fractions = any("." in f for f in figures) and all(_value(f) <= 1 for f in figures)
    is_other_scale = sum(_value(figure) > 100 for figure in figures) > len(figures) / 2
    unit = 100 if are_fractions else 100 / max(map(_value, figures)) if is_other_scale else 1

    def points(figure: str | None) -> float | None:
        return None if figure is None else min(100, max(0, round(_value(figure) * unit, 4)))

    scored = [Scored(int(i["number"]), points(i["relevance"]), points(i["fit"])) for i in items]
    return as_order(scored) if is_other_scale else scored


def _value(figure: str) -> float:
    value, _, out_of = figure.rstrip("%").partition("/")
    return float(value) * 100 / float(out_of or 100)


def as_order(scored: list[Scored]) -> list[Scored]:
    """Scores on an unknown scale still say which passage is better."""
    best_first = sorted(scored, key=lambda each: -(each.relevance or 0))
    return [Scored(each.number, None, None) for each in best_first]


def _is_part_of_list(text: str, items: list[re.Match[str]], size: int) -> bool:
    """A lone pair may be the one readable line of a list, whose other passages are not weak."""
    whole = read_ranking(text, size) if len(items) == 1 else None
    return bool(whole and len(whole.order) > 1)


def _is_list_of_ranks(written: list[Scored], size: int) -> bool:
    """Lines such as "1: 7" and "2: 3" give places, and then passages."""
    values = {each.relevance for each in written}
    is_counting = [each.number for each in written] == list(range(1, len(written) + 1))
    are_passages = values <= set(range(1, min(size, 29) + 1)) and not values <= {5, 10, 15, 20, 25}
    return is_counting and len(values) == len(written) > 1 and are_passages
