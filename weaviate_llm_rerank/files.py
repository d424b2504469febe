"""Read the files that users hand us: JSON Lines, JSON, CSV and plain text."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from .errors import InputError

Row = dict[str, Any]

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "csv"}
_HEADER_WITHIN = 10


def read_text(path: Path) -> str:
    """A path of "-" is standard input."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{path} is not UTF-8, or holds a NUL byte: save it as UTF-8 (or CSV UTF-8)"
        )
    return io.StringIO(text, newline=None).read()


def format_of(path: Path, text: str) -> str:
    """By its name, or for JSON by its first characters, since a pipe has no name."""
    named = _FORMATS.get(path.suffix.lower())
    if named != "csv" and (start := re.match(r'\s*(?:\{|(\[)\s*\{?)\s*"', text)):
        return "json" if start[1] else "jsonl"
    return named or "text"


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines that are not blank. Only a newline ends one, as JSON Lines requires."""
    return ((n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip())


def header_candidates(text: str) -> Iterator[tuple[int, str]]:
    """The lines that may be a header. Spreadsheets put titles above it."""
    return islice(lines_of(text), _HEADER_WITHIN)


def column_key(name: str) -> str:
    """The same for "Query ID", "query-id" and "query_id"."""
    return re.sub(r"[\W_]", "", name).casefold()


def read_rows(
    path: Path, text: str, kind: str, needs: Sequence[Collection[str]]
) -> Iterator[tuple[int, Row]]:
    """Rows with their line numbers. `needs` lists the accepted names of each required column."""
    if kind == "csv":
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


def _csv_rows(path: Path, text: str, needs: Sequence[Collection[str]]) -> Iterator[tuple[int, Row]]:
    def is_header(cells: list[str]) -> bool:
        keys = set(map(column_key, cells))
        return all(not keys.isdisjoint(map(column_key, names)) for names in needs)

    start, delimiter = _find_header(path, text, is_header, needs)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    body = io.StringIO(text.split("\n", start - 1)[-1])
    # Tab-separated files are seldom quoted, and may well hold a stray quotation mark.
    is_quoted = delimiter != "\t" or path.suffix.lower() != ".tsv" or _quotes_balance(text)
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
            if any(cells) and cells != header:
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
        return all(True for _ in csv.reader(io.StringIO(text), delimiter="\t", strict=True))
    except csv.Error:
        return False


def _find_header(
    path: Path, text: str, is_header: Callable[[list[str]], bool], needs: Sequence[Collection[str]]
) -> tuple[int, str]:
    """The header's line and delimiter. Spreadsheets may use semicolons."""
    for number, line in header_candidates(text):
        delimiter = max(",;\t|", key=line.count)
        if is_header(line.split(delimiter)):
            return number, delimiter
    wanted = ", ".join(repr(next(iter(names))) for names in needs)
    raise InputError(f"{path}: found no header row with the columns {wanted}")


def read_documents(
    path: Path, kind: str | None, properties: Sequence[str], also: Sequence[str] = ()
) -> tuple[list[Row], list[str]]:
    """The documents, and the properties to show: by default `text`, and `title` if there is one.

    A column that matches one of `properties` or `also` but for its spelling is given that name.
    """
    text = read_text(path)
    is_stated, kind = bool(kind), kind or format_of(path, text)
    if kind == "text" and not is_stated and set(properties) - {"text"}:
        kind = "csv"  # Only a table has properties, and as text all its columns would be sent.
    if kind == "text":
        return [{"text": line} for _, line in lines_of(text)], ["text"]
    needs = [[name] for name in properties or ["text"]]
    return with_properties(
        path, [row for _, row in read_rows(path, text, kind, needs)], properties, also
    )


def with_properties(
    path: Path, rows: list[Row], properties: Sequence[str], also: Sequence[str]
) -> tuple[list[Row], list[str]]:
    wanted = list(properties) or ["title", "text"]
    spelling = {column_key(name): name for name in [*wanted, *also]}
    rows = [{spelling.get(column_key(name), name): v for name, v in row.items()} for row in rows]
    present = {name for row in rows for name in row}
    for name in properties or ["text"]:
        if rows and name not in present and name.partition(".")[0] not in present:
            raise InputError(
                f"{path} has no {name!r}: choose from {sorted(present)} with --property"
            )
    return rows, list(properties) or [name for name in wanted if name in present or not rows]
