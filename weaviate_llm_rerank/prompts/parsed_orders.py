"""Find everything in a reply that might be its ranking. Every pattern is linear in the text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from pydantic_core import from_json

CUT = -1
"""Stands among the numbers where the model wrote the cut mark."""

Form = Literal["chained", "ordered", "listed", "mentioned"]
"""How an order is stated: by arrows, by ranks or scores, as a list, or within a sentence."""


@dataclass(frozen=True)
class ParsedOrder:
    numbers: list[int]
    form: Form
    start: int
    end: int
    stands_alone: bool = True
    """It is not part of a sentence."""


_LABEL = r"(?:pass?a[gj]e|do[ck]ument|doc|item|result|source|text|id|p|d|段落|文档)[so]?:?[ _]?#?"
_N = r"\d{1,5}"
_MARKED = (
    rf"(?:\b{_LABEL})?\[\[? ?(?:{_LABEL})?#?{_N} ?\]\]?|\b{_LABEL}{_N}\b|\({_N}\)|#{_N}\b|\A{_N}\]"
)
_BARE = rf"(?<![0-9A-Za-z_/])(?<!\d[.:]){_N}(?![\w%/]|[.:]\d)"
_TOKEN = re.compile(rf"(?P<marked>{_MARKED})|(?P<bare>{_BARE})|(?P<cut>\[?(?-i:\bCUT\b)\]?)", re.I)
_DIGITS = re.compile(r"\d+")

_ASIDE = r"[\"')}\]]?\s{0,8}(?:\([^()\n]{0,120}\))?\s{0,8}"
_ARROW = re.compile(
    rf"{_ASIDE}(?:[-=]{{0,2}}>{{1,3}}=?|[→⇒⟶➔➜≥≫=≈~])\s{{0,8}}(?:\[\] > |\.\.\. > )?[\[({{]?[\"']?"
)
_REVERSE_ARROW = re.compile(rf"{_ASIDE}(?:<{{1,2}}=?|≤)\s{{0,8}}")
_COMMA = re.compile(rf"{_ASIDE}(?:[,;|/-]\s{{0,12}})?(?:(?:and|then|followed by|&) ){{0,2}}[\"']?")
_ARROW_AHEAD = re.compile(r"(?:, ?\[?\d{1,5}\]?){0,20}(?:[)}\]]| ?>)")

_ITEM = re.compile(
    rf"^[ \t|#]{{0,8}}(?:[-•+] )?(?:(?:rank ?#?|#)?(?P<rank>\d{{1,3}})(?:st|nd|rd|th)?"
    rf"(?: place)?(?:\.(?!\d)|\)|:| {{0,8}}\|| -) {{0,8}})?(?:[-•+] )?"
    rf"(?:(?P<marked>{_MARKED}|(?-i:CUT)\b)|(?P<bare>{_BARE})(?= {{0,8}}(?:$|[|(,-])))(?P<rest>.*)",
    re.I | re.M,
)
_INLINE_RANK = re.compile(r"[ ,;]{1,2}(?=\d{1,2}[.)] (?:\[|passage))", re.I)
_SCORE = re.compile(
    r"^[ \t:|=(-]{1,12}(\d{1,3}(?:\.\d+)?)(?:/\d+)? {0,8}(?:$|\n|[:|)(,-]|\. )"
    r"|(?:score|rating|relevance)(?: of|:| =)? ?(\d{1,3}(?:\.\d+)?)",
    re.I,
)


def _number(token: str) -> int:
    digits = _DIGITS.search(token)
    return int(digits[0]) if digits else CUT


def chains(text: str) -> Iterator[ParsedOrder]:
    """Runs such as `[3] > [1]`, `3, 1, 2` or `Passage 3, then passage 1`."""
    run: list[re.Match[str]] = []
    links: set[str] = set()
    for token in _TOKEN.finditer(text):
        if run and _is_aside(text, run[-1], token):
            continue
        link = _link(text, run[-1], token) if run else None
        # A comma after a finished chain of arrows starts a remark, unless another arrow follows.
        if link == "," and links - {","} and token.lastgroup != "cut":
            link = link if _ARROW_AHEAD.match(text, token.end()) else None
        if run and link is None:
            yield from _chain(text, run, links)
            run, links = [], set()
        run.append(token)
        links |= {link} if link else set()
    if run:
        yield from _chain(text, run, links)


def _is_aside(text: str, last: re.Match[str], token: re.Match[str]) -> bool:
    """A number inside a bracketed remark on the last passage, as in `[3] (from 2024) > [1]`."""
    gap = text[last.end() : min(token.start(), last.end() + 120)]
    is_near = token.start() - last.end() < 120
    return is_near and gap.startswith((" (", "(")) and ")" not in gap and "\n" not in gap


def _link(text: str, left: re.Match[str], right: re.Match[str]) -> str | None:
    gap = (text, left.end(), right.start())
    if _ARROW.fullmatch(*gap):
        return ">"
    if _REVERSE_ARROW.fullmatch(*gap):
        return "<"
    between = text[left.end() : right.start()]
    if "cut" in (left.lastgroup, right.lastgroup):
        return "," if _COMMA.fullmatch(*gap) else None
    is_alike = left.lastgroup == right.lastgroup or left[0][0].isalpha()
    is_range = between == "-"
    wraps = "\n" in between and "," not in between
    return "," if is_alike and not is_range and not wraps and _COMMA.fullmatch(*gap) else None


def _chain(text: str, run: list[re.Match[str]], links: set[str]) -> Iterator[ParsedOrder]:
    numbers = [_number(token[0]) for token in run]
    start, end = run[0].start(), run[-1].end()
    before = text[max(0, start - 20) : start].rstrip(" \"'[({")
    after = text[end : end + 20].lstrip(" \"'])}.,>[")
    opens = not before or before[-1] in ":\n" or before.endswith(" is")
    stands_alone = opens and (not after or after[0] == "\n" or after.isdigit())
    if links & {">", "<"}:
        best_first = numbers if ">" in links else numbers[::-1]
        yield ParsedOrder(best_first, "chained", start, end, stands_alone)
    elif stands_alone and (len(run) > 1 or _is_whole_answer(text, run[0], before)):
        yield ParsedOrder(numbers, "listed", start, end)
    elif run[0].lastgroup == "marked":
        yield ParsedOrder(numbers, "mentioned", start, end)
    elif len(run) > 2 and (opens or text[start - 1] == "["):
        yield ParsedOrder(numbers, "listed", start, end)


def _is_whole_answer(text: str, token: re.Match[str], before: str) -> bool:
    """A lone number answers only where nothing else could be meant by it."""
    if token.lastgroup == "bare":
        return len(text) < 8
    return token.start() < 40 or before.rstrip().endswith(":")


def line_lists(text: str) -> Iterator[ParsedOrder]:
    """One passage to a line: numbered, bulleted, in a table, or each with a score."""
    text = _INLINE_RANK.sub(lambda gap: "\n" * len(gap[0]), text)
    items: list[re.Match[str]] = []
    for item in _ITEM.finditer(text):
        if items and not _continues(text, items[-1], item):
            yield from _line_list(items)
            items = []
        items.append(item)
    yield from _line_list(items)


def _continues(text: str, last: re.Match[str], item: re.Match[str]) -> bool:
    if "CUT" in (last["marked"], item["marked"]):
        return True
    if last["rank"] and item["rank"]:
        return int(item["rank"]) > int(last["rank"]) or item["rank"] == last["rank"] == "1"
    between = text[last.end() : item.start()].strip("\n")
    is_next = _number(item["marked"] or "") == _number(last["marked"] or "") + 1
    is_description = is_next or ("\n\n" not in between and not between.endswith(":"))
    return not last["rank"] and not item["rank"] and is_description


def _line_list(items: list[re.Match[str]]) -> Iterator[ParsedOrder]:
    # A line that starts a chain belongs to `chains`.
    items = [item for item in items if item["rank"] or not _starts_chain(item["rest"])]
    if len(items) < 2:
        return
    lines = [_numbers_of_line(item) for item in items]
    ends = [*(item.start() for item in items[1:]), items[-1].end() + 300]
    scores = [
        _SCORE.search(item.string[item.start("rest") : end])
        for item, end in zip(items, ends, strict=True)
    ]
    is_ordered = bool(items[0]["rank"])
    if all(scores) and (not is_ordered or _ascends([line[0] for line in lines])):
        values = [float(score[1] or score[2]) for score in scores if score]
        lines = [lines[index] for index in sorted(range(len(lines)), key=lambda i: -values[i])]
        is_ordered = True
    numbers = [number for line in lines for number in line]
    # Remarks on each passage in turn are no ranking.
    is_commentary = _ascends(numbers) and any(len(item["rest"]) > 12 for item in items)
    form: Form = "ordered" if is_ordered else "listed"
    if is_commentary and not all(scores):
        form = "mentioned"
    yield ParsedOrder(numbers, form, items[0].start(), items[-1].end())


def _starts_chain(rest: str) -> bool:
    arrow = _ARROW.match(rest) or _REVERSE_ARROW.match(rest)
    return bool(arrow and _TOKEN.search(rest, arrow.end() - 1, arrow.end() + 12))


def _numbers_of_line(item: re.Match[str]) -> list[int]:
    """The line's passage, and any that share its place."""
    numbers, position = [_number(item["marked"] or item["bare"])], item.start("rest")
    for token in _TOKEN.finditer(item.string, position, item.end()):
        gap = (item.string, position, token.start())
        if token.lastgroup == "bare" or not (_COMMA.fullmatch(*gap) or _ARROW.fullmatch(*gap)):
            break
        numbers.append(_number(token[0]))
        position = token.end()
    return numbers


def _ascends(numbers: list[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(numbers))


_JSON_START = re.compile(r"(?:\[\s{0,12})?\{\s{0,12}[\"']")
_ID_KEY = re.compile(r"(?:^|_)(?:id|identifier|index|passage|doc|document|number)$", re.I)
_ORDER_KEY = re.compile(r"rank|order|result|passage|score|answer|ids|indices|top", re.I)


def json_answers(text: str) -> Iterator[ParsedOrder]:
    """An object that holds the order, a list of objects, or scores by passage number."""
    for opening, _ in zip(_JSON_START.finditer(text), range(3), strict=False):
        source = text[opening.start() :]
        with suppress(ValueError):
            quoted = source if opening[0].endswith('"') else source.replace("'", '"')
            if numbers := _json_order(from_json(quoted, allow_partial=True)):
                end = opening.start() + (source.rfind("}") + 1 or len(source))
                yield ParsedOrder(numbers, "ordered", opening.start(), end)
                return


def _json_order(value: object) -> list[int]:
    if isinstance(value, dict):
        if value and all(_TOKEN.fullmatch(key) for key in value):
            return _keyed_by_number(value)
        keys = sorted(value, key=lambda key: (not _ORDER_KEY.search(key), "score" in key.lower()))
        return next(
            filter(None, (_json_order(value[key]) for key in keys if _may_hold(key, value[key]))),
            [],
        )
    if isinstance(value, str):
        return max((chain.numbers for chain in chains(value)), key=len, default=[])
    if not isinstance(value, list):
        return []
    rows = [row for row in value if isinstance(row, dict)]
    for name, sign in (("score", -1), ("relevance", -1), ("rank", 1)):
        keyed = [(figure_in(row, name), row) for row in rows]
        if rows and all(figure is not None for figure, _ in keyed):
            value = [row for _, row in sorted(keyed, key=lambda pair: sign * (pair[0] or 0))]
    return [number for item in value for number in json_ids(item)]


def _may_hold(key: str, value: object) -> bool:
    return bool(_ORDER_KEY.search(key)) or (isinstance(value, list | dict) and key != "error")


def figure_in(row: dict[str, object], name: str) -> float | None:
    figures = (value for key, value in row.items() if name in key.lower())
    return next((value for value in figures if isinstance(value, int | float)), None)


def json_ids(item: object) -> list[int]:
    if isinstance(item, dict):
        item = next((value for key, value in item.items() if _ID_KEY.search(key)), None)
    if isinstance(item, list):
        return [number for tied in item for number in json_ids(tied)]
    return [_number(str(item))] if _TOKEN.fullmatch(str(item)) else []


def _keyed_by_number(table: dict[str, object]) -> list[int]:
    """Scores by passage. A table whose values are 1 to n could mean ranks too, so is not read."""
    scores = {_number(k): v for k, v in table.items() if isinstance(v, int | float)}
    if sorted(scores.values()) == list(range(1, len(scores) + 1)):
        return []
    return sorted(scores, key=lambda number: -scores[number])
