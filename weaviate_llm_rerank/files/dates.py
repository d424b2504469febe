"""Read a column of dates in any usual spelling, and never guess between day and month."""

import re
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..values import as_moment, values_at
from .tables import Row

_YEAR_FIRST = re.compile(r"\s*\d{4}")
_LONGEST = 80


def with_iso_dates(path: Path, lines: Sequence[int], rows: list[Row], column: str) -> list[Row]:
    """Copies of `rows`. A placeholder, such as "TBD" or 0000-00-00, counts as missing."""
    read = cache(_read)
    line_of: dict[str, int] = {}
    for line, row in zip(lines, rows, strict=True):
        for value in values_at(row, column):
            if not as_moment(value) and re.search(r"[1-9]", str(value)):
                line_of.setdefault(str(value), line)

    def refuse(text: str, problem: str) -> InputError:
        return InputError(
            f"{path}, line {line_of[text]}: {column} {text[:_LONGEST]!r} {problem}; "
            "write it like 2026-12-31"
        )

    # A date such as 12/31/2026 shows which way round the whole column is.
    shown_orders = set()
    for text in line_of:
        if not (readings := read(text)):
            raise refuse(text, "is not a date")
        if len(readings) == 1:
            shown_orders |= readings.keys() - {"any"}
    iso = {}
    for text in line_of:
        readings = read(text)
        if len(readings) > 1 and len(shown_orders) != 1:
            raise refuse(text, "could have the day or the month first")
        iso[text] = readings[min(readings if len(readings) == 1 else shown_orders)].isoformat()
    return [_replaced(row, column, lambda value: iso.get(str(value), value)) for row in rows]


def _read(text: str) -> dict[str, datetime]:
    """What `text` can mean, by whether "day" or "month" comes first, or "any" if that is plain."""
    from dateutil.parser import parse

    if len(text) > _LONGEST or (text.strip().isdigit() and len(text.strip()) != 8):
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):  # An unknown time zone counts as UTC.
            attempt = partial(parse, text, default=datetime(2000, 1, 1))
            month_first, day_first = attempt(), attempt(dayfirst=True)
            if month_first.date() != attempt(default=datetime(2004, 3, 1)).date():
                return {}  # The parser filled in the year or the month.
    except (ValueError, OverflowError):
        return {}
    numbers = re.search(r"(?<![\d:./-])(\d{1,2})[-./ ]+(\d{1,2})[-./ ]+\d{2,4}(?![:\d])", text)
    names_month = month_first == day_first and re.search(r"[^\W\d]{3}", text)
    if _YEAR_FIRST.match(text) or names_month or not numbers or int(numbers[1]) == int(numbers[2]):
        return {"any": month_first}
    if month_first != day_first:
        return {"month": month_first, "day": day_first}
    return {"month" if int(numbers[1]) == month_first.month else "day": month_first}


def _replaced(document: Any, path: str, change: Callable[[object], object]) -> Any:
    """A copy, with `change` applied to the values under a dotted path."""
    if isinstance(document, list):
        return [_replaced(item, path, change) for item in document]
    if not path:
        return change(document)
    if not isinstance(document, dict):
        return document
    name, _, rest = (path, "", "") if path in document else path.partition(".")
    if name not in document:
        return document
    return document | {name: _replaced(document[name], rest, change)}
