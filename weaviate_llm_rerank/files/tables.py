"""Read rows from JSON Lines, JSON and CSV, and tell a table from a list of lines."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from .text import lines_of

Row = dict[str, Any]
Columns = Sequence[Collection[str]]
"""The columns that a table must have, each with the names that it may go by."""

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "csv"}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 10


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    width: int
    is_certain: bool
    """No line above it could be a row of the table. Titles are narrower, or stand apart."""
    is_spaced: bool
    """A space follows a delimiter, as in a sentence."""


def format_of(path: Path, text: str) -> str:
    """By its name, or for JSON by its first characters, since a pipe has no name."""
    named = _FORMATS.get(path.suffix.lower())
    if named != "csv" and (start := re.match(r'\s*(?:\{|(\[)\s*\{?)\s*"', text)):
        return "json" if start[1] else "jsonl"
    return named or "text"


def column_key(name: str) -> str:
    """The same for "Query ID", "query-id" and "query_id"."""
    return re.sub(r"[\W_]", "", name).casefold() or name.strip(' "')


def find_header(text: str, needs: Columns) -> Header | None:
    """The first line that names the columns. Spreadsheets may put titles above it."""
    lines = list(islice(lines_of(text), _HEADER_WITHIN))
    for place, (number, line) in enumerate(lines):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            keys = _filled_cells(line, delimiter)
            if all(set(keys) & set(map(column_key, names)) for names in needs):
                above = {n: old for n, old in lines[:place] if not old.startswith("sep=")}
                if len(keys) == 1:
                    is_title = len(above) < 2 and number - 1 not in above
                else:
                    is_title = len(_filled_cells(above.get(number - 1, ""), delimiter)) < len(keys)
                return Header(number, delimiter, len(keys), is_title, f"{delimiter} " in line)
    return None


def _filled_cells(line: str, delimiter: str) -> list[str]:
    return [key for key in map(column_key, line.split(delimiter)) if key]


def looks_like_table(text: str, *, or_prose: bool) -> bool:
    """Whether most of the first lines split into the same number of cells.

    Sentences may split evenly by chance, but put a space after each comma. They count only with
    `or_prose`.
    """
    sample = "\n".join(line for _, line in islice(lines_of(text), 2 * _HEADER_WITHIN))
    sample = re.sub(r'"[^"]*"', "_", sample)
    lines = (sample if or_prose else re.sub(r"[,;|] |\d,\d{3}\b", "", sample)).split("\n")
    for delimiter in _DELIMITERS:
        counts = Counter(line.count(delimiter) for line in lines if delimiter in line)
        if max(counts.values(), default=0) > max(1, len(lines) / 2):
            return True
    return False


def read_rows(path: Path, text: str, kind: str, needs: Columns) -> Iterator[tuple[int, Row]]:
    """Rows with their line numbers."""
    if kind not in ("json", "jsonl"):
        yield from _csv_rows(path, text, needs)
        return
    for number, line in [(1, text)] if kind == "json" else lines_of(text):
        try:
            parsed = json.loads(line)
        except (ValueError, RecursionError) as error:
            number += getattr(error, "lineno", 1) - 1
            raise InputError(f"{path}, line {number}: not valid JSON") from None
        for row in parsed if isinstance(parsed, list) and kind == "json" else [parsed]:
            if not isinstance(row, dict | str):
                raise InputError(f"{path}, line {number}: expected an object")
            yield number, row if isinstance(row, dict) else {"text": row}


def _csv_rows(path: Path, text: str, needs: Columns) -> Iterator[tuple[int, Row]]:
    if not (found := find_header(text, needs)):
        wanted = ", ".join(repr(next(iter(names))) for names in needs)
        raise InputError(f"{path}: found no header row with the columns {wanted}")
    start, delimiter = found.line, found.delimiter
    if found.width == 1 and not found.is_certain:
        raise InputError(
            f"{path}, line {start}: this may be the header or a value. Put the header first, "
            "or leave an empty line above it"
        )
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    body = io.StringIO(text.split("\n", start - 1)[-1])
    # Tab-separated files are seldom quoted, and may well hold a stray quotation mark.
    is_quoted = delimiter != "\t" or path.suffix.lower() == ".csv" or _quotes_balance(text)
    reader = csv.reader(
        body,
        delimiter=delimiter,
        quotechar='"' if is_quoted else None,
        strict=True,
        skipinitialspace=True,
    )
    try:
        header = [name.strip() for name in next(reader)]
        keys = [key for key in map(column_key, header) if key]
        if len(set(keys)) < len(keys):
            raise InputError(f"{path}, line {start}: two columns have the same name")
        for raw in reader:
            number, cells = start + reader.line_num - 1, [cell.strip() for cell in raw]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {number}: more cells than columns; quote any {delimiter!r}"
                )
            repeats_header = cells == header and len(keys) > 1
            if any(cells) and not repeats_header and cells != ["```"]:  # As pasted from a chat.
                yield (
                    number,
                    {name: cell for name, cell in zip(header, cells, strict=False) if name},
                )
    except csv.Error as error:
        raise InputError(
            f"{path}, line {start + reader.line_num - 1}: broken quoting ({error})"
        ) from None


def _quotes_balance(text: str) -> bool:
    try:
        rows = csv.reader(io.StringIO(text), delimiter="\t", strict=True)
        # Two stray marks would join rows into one cell, with their other columns.
        return not any("\t" in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False
