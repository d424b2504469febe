"""Read the documents in a file, and decide which of their columns the model sees."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..errors import InputError
from .dates import with_iso_dates
from .tables import Row, column_key, find_header, format_of, looks_like_table, read_rows
from .text import lines_of, read_text

_COLUMN_NAMES = re.compile(r'"?[A-Za-z_]\w*"?(?: *([,;|\t]) *"?\w+"?)+')
_NOT_PROSE = re.compile(r"[\t{|]|  |[,;](?! |\d{3}|$)|^(- )?text:|^(\w+ )+text \w+$")


@dataclass(frozen=True)
class Wanted:
    """The columns that a ranking reads."""

    shown: Sequence[str] = ()
    """Sent to the model. By default `text`, and `title` if there is one."""
    others: Sequence[str] = ()
    dates: Sequence[str] = ()


@dataclass(frozen=True)
class Documents:
    rows: list[Row]
    """With their values as the file has them."""
    for_ranking: list[Row]
    """The same rows, with ISO dates."""
    properties: list[str]


def read_documents(path: Path, kind: str | None, wanted: Wanted) -> Documents:
    text, needs = read_text(path), [[name] for name in wanted.shown or ["text"]]
    kind = kind or _kind_of(path, text, wanted.shown)
    if kind == "text":
        lines = [{"text": line} for _, line in lines_of(text)]
        return Documents(lines, lines, ["text"])
    return as_documents(path, list(read_rows(path, text, kind, needs)), wanted)


def _kind_of(path: Path, text: str, shown: Sequence[str]) -> str:
    """A table must never be read as plain lines: every one of its columns would be sent."""
    if (kind := format_of(path, text)) != "text":
        return kind
    header, lines = find_header(text, [["text"]]), [line for _, line in islice(lines_of(text), 20)]
    splits_evenly = looks_like_table(text, or_prose=True)
    if set(shown) - {"text"} or (shown and lines and column_key(lines[0]) == "text"):
        return "csv"
    if header and header.width > 1 and (splits_evenly or not header.is_spaced or header.line == 1):
        return "csv"
    names = len(lines) > 1 and _COLUMN_NAMES.fullmatch(lines[0])
    if (
        looks_like_table(text, or_prose=bool(shown))
        or (names and any(names[1] in line for line in lines[1:]))
        or (shown and any(map(_NOT_PROSE.search, lines)))
    ):
        raise InputError(
            f"{path} seems to have columns, but none named 'text': name one with --property, "
            "or pass --format text to send whole lines"
        )
    return "text"


def as_documents(path: Path, numbered: Sequence[tuple[int, Row]], wanted: Wanted) -> Documents:
    """A column that matches a wanted one but for its spelling is given that name."""
    shown = list(wanted.shown) or ["title", "text"]
    spelling = {column_key(name): name for name in [*wanted.others, *shown]}

    def respelt(row: Row) -> Row:
        names = {old: spelling.get(column_key(old), old) for old in row}
        # Where a row has both `text` and `_text`, they are two columns.
        return {old if new in row else new: row[old] for old, new in names.items()}

    rows = [respelt(row) for _, row in numbered]
    present = {name for row in rows for name in row}
    for name in [*(wanted.shown or ["text"]), *wanted.others]:
        if rows and name not in present and name.partition(".")[0] not in present:
            raise InputError(
                f"{path} has no {name!r}: choose from {sorted(present)} with --property"
            )
    dated = rows
    for column in dict.fromkeys(wanted.dates):
        dated = with_iso_dates(path, [number for number, _ in numbered], dated, column)
    return Documents(rows, dated, [n for n in shown if wanted.shown or n in present or not rows])
