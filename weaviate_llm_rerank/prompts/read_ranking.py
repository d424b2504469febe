"""Turn any reply into a valid order, or into nothing."""

import re
from dataclasses import dataclass, replace

from .parsed_orders import CUT, ParsedOrder, chains, json_answers, line_lists
from .reply_text import answer_text

_STEP = r"(?:\[\d{1,5}\]|CUT)"
_CLEAN = re.compile(rf"\s*{_STEP}(?: ?> ?{_STEP})*+(?P<loose_end>(?: ?>(?: ?\[\d{{0,5}})?)?)\s*")

EXAMPLE = re.compile(
    r"(?:e\.g\.?|example|such as|like|instance|format (?:is|should be|of)|\[\] > \[\])"
    r"[\s,:(\"']{0,6}$",
    re.I,
)
_PROMISE = re.compile(
    r"\b(?:will|['’]ll|would|should|must) .{0,40}\b(?:format|form|style):?$", re.I
)
_WITHDRAWN = re.compile(
    r"(?:\bnot|instead of|rather than|original order(?: was)?)[\s:]{1,3}$", re.I
)
_REJECTION = re.compile(
    r"irrelevant|not (?:directly )?relevant|eliminat|exclud|unrelated|discard|remove", re.I
)
_REJECTED_AFTER = re.compile(
    r" (?:is|are|seems?) (?:not|irrelevant|unrelated|off|wrong|(?:the )?(?:least|worst))\b", re.I
)
CORRECTION = re.compile(
    r"\b(?:wait|actually|correct(?:ed|ion)|revis|updat|final|sorry|oops|mistake|second thought"
    r"|reconsider|on reflection|should be|i mean|scratch that|redo|instead)",
    re.I,
)
_WORST_FIRST = re.compile(
    r"(?:least|worst|lowest)(?: relevant| relevance)?(?: to (?:the )?(?:most|best|highest)| first)"
    r"|\b(?:ascending|increasing) (?:order of )?relevance",
    re.I,
)
_RANKS_IN_WORDS = re.compile(
    r"most relevant|\bbest\b|\bfirst\b|\btop\b|followed by|\bonly relevant|\bhighest", re.I
)
_DECLINES = re.compile(
    r"can(?:no|['’])t|unable|\berror\b|apolog|\bsorry|please provide|none of the", re.I
)
_MOST_ORDERS = 100
"""Each is compared with the best so far, so a cap keeps the time linear."""
_FORM_WEIGHTS = {"chained": 1.0, "ordered": 1.0, "listed": 0.7, "mentioned": 0.0}


@dataclass(frozen=True)
class Reading:
    order: list[int]
    """Distinct positions in the window, counted from 0, best first."""
    cut: int | None
    """How many of them stand before the cut mark."""
    is_clean: bool
    """The reply was the asked format and nothing else."""


def read_ranking(reply: str, size: int, *, truncated: bool = False) -> Reading | None:
    """Read the ranking of `size` passages that the model meant, if it gave one."""
    if clean := _CLEAN.fullmatch(reply):
        numbers = [int(n) if n else CUT for n in re.findall(r"\[(\d+)\]|CUT", reply)]
        return _reading(numbers, size, is_clean=truncated or not clean["loose_end"])
    text = answer_text(reply)
    # "[1" may have been going to be "[14]".
    text = re.sub(r"(?<!\d)\d{1,5}$" if truncated else r"\[\d{1,5}$", "", text)
    orders = [
        parsed
        for find in (json_answers, line_lists, chains)
        for parsed in find(text)
        if (_known(parsed, size) or parsed.numbers == [CUT]) and not _is_quoted(text, parsed)
    ]
    numbers = _best(text, orders, size)
    if not numbers and not truncated:  # Prose that was cut off may not have reached its conclusion.
        numbers = _from_prose(text, orders)
    return _reading(numbers, size, is_clean=False)


def _known(parsed: ParsedOrder, size: int) -> int:
    return len({number for number in parsed.numbers if 0 <= number <= size})


def _lead_in(text: str, parsed: ParsedOrder) -> str:
    """The sentence that leads up to an order."""
    before = text[max(0, parsed.start - 160) : parsed.start].rstrip()
    return re.split(r"\n|[.!?] (?=[A-Z])", before)[-1]


def _is_quoted(text: str, parsed: ParsedOrder) -> bool:
    """An echoed example, a withdrawn order or a list of rejects."""
    lead_in = _lead_in(text, parsed)
    if _WITHDRAWN.search(lead_in + " ") or _REJECTED_AFTER.match(text, parsed.end):
        return True
    if EXAMPLE.search(lead_in) or _PROMISE.search(lead_in):
        return len(parsed.numbers) <= 3 or parsed.end < len(text) - 2
    is_rejected = bool(_REJECTION.search(lead_in)) and "rank" not in lead_in.lower()
    return is_rejected and parsed.form != "chained"


def _weight(parsed: ParsedOrder, size: int) -> float:
    return _FORM_WEIGHTS[parsed.form] * max(1, _known(parsed, size))


def _replaces(text: str, best: ParsedOrder, later: ParsedOrder, size: int) -> bool:
    old, new = _weight(best, size), _weight(later, size)
    if later.start < best.end:  # Two readings of the same words.
        return new > old
    is_conclusion = later.form == "chained" != best.form and later.stands_alone
    is_correction = bool(CORRECTION.search(text, max(best.end, later.start - 400), later.start))
    is_substantial = new > 1 and (later.stands_alone or new > old / 2)
    return new >= old or is_conclusion or (is_correction and is_substantial)


def _best(text: str, orders: list[ParsedOrder], size: int) -> list[int]:
    """The fullest and plainest order, unless the model goes on to conclude or correct it."""
    best = None
    stated = [parsed for parsed in orders if parsed.form != "mentioned"]
    for later in sorted(stated, key=lambda parsed: parsed.start)[-_MOST_ORDERS:]:
        if best and _continues(text, best, later):
            best = replace(best, numbers=best.numbers + later.numbers, end=later.end)
        elif best is None or _replaces(text, best, later, size):
            best = later
    if best is None or (best.numbers == [CUT] and text.strip("[]. ") != "CUT"):
        return []
    if _weight(best, size) < 1 and _DECLINES.search(text):
        return []
    is_reversed = best.form != "chained" and _WORST_FIRST.search(_lead_in(text, best))
    return best.numbers[::-1] if is_reversed else best.numbers


def _continues(text: str, best: ParsedOrder, later: ParsedOrder) -> bool:
    """A second chain, of the passages that the first left out."""
    return (
        best.form == later.form == "chained"
        and best.stands_alone
        and later.stands_alone
        and set(best.numbers).isdisjoint(later.numbers)
        and not CORRECTION.search(text, max(best.end, later.start - 400), later.start)
    )


def _from_prose(text: str, orders: list[ParsedOrder]) -> list[int]:
    """Passages in the order of mention, if the sentences speak of a ranking."""
    mentions = sorted(orders, key=lambda parsed: parsed.start)
    if not mentions or _DECLINES.search(text):
        return []
    opening = text[: mentions[0].end + 80].split("\n\n")[-1] if len(mentions) > 1 else text
    says_so = _RANKS_IN_WORDS.search(opening) or "rank" in _lead_in(text, mentions[0]).lower()
    if not says_so:
        return []
    return [number for mention in mentions for number in mention.numbers if number != CUT]


def _reading(numbers: list[int], size: int, *, is_clean: bool) -> Reading | None:
    # Only a complete order proves that the model counted from 0.
    first = 0 if set(numbers) - {CUT} == set(range(size)) else 1
    kept = [n for n in dict.fromkeys(numbers) if n == CUT or first <= n < size + first]
    order = [number - first for number in kept if number != CUT]
    cut = kept.index(CUT) if CUT in kept else None
    if cut == 0 and numbers[0] != CUT:  # What it found relevant, we could not read.
        cut = None
    if not order and cut is None:
        return None
    return Reading(order, cut, is_clean and first == 1 and len(kept) == len(numbers))
