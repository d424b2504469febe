"""Read queries, judgments and runs in BEIR's, TREC's or a spreadsheet's form."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..files.tables import (
    Columns,
    Row,
    column_key,
    find_header,
    format_of,
    looks_like_table,
    read_rows,
)
from ..files.text import lines_of, read_text

Qrels = dict[str, dict[str, int]]

_QUERY_ID = ("query_id", "qid", "topic", "topic_id")
_QUERY_TEXT = ("query", "question", "query_text")
_GRADE = ("relevance", "score", "grade", "label", "rel", "judgment")
DOCUMENT_ID = ("doc_id", "corpus_id", "document_id", "docno", "pid", "document", "uuid", "id")


def cell(path: Path, number: int, row: Row, names: Sequence[str]) -> str:
    by_key = {column_key(name): value for name, value in row.items()}
    for name in names:
        if (value := by_key.get(column_key(name))) not in (None, ""):
            return " ".join(str(value).split())
    raise InputError(f"{path}, line {number}: no value for {names[0]!r}")


def _number(path: Path, line: int, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{path}, line {line}: {text[:20]!r} is not a number like 2 or 0.5")
    return value


def _rows(
    path: Path, text: str, needs: Columns, bare: Sequence[str], split: str | None
) -> Iterator[tuple[int, Row]]:
    """Rows of a file with named fields, or of a file without a header, whose columns are `bare`."""
    kind = format_of(path, text)
    if kind.startswith("json") or path.suffix.lower() == ".csv" or _has_header(text, needs):
        yield from read_rows(path, text, kind, needs)
        return
    for number, line in lines_of(text):
        if len(cells := line.split(split)) != len(bare):
            raise InputError(f"{path}, line {number}: expected a header row, or {' '.join(bare)}")
        yield number, dict(zip(bare, map(_unquoted, cells), strict=True))


def _has_header(text: str, needs: Columns) -> bool:
    """A query may be the word "question", so a header must also name an id, or come first."""
    if not (header := find_header(text, needs)):
        return False
    is_first = header.line == next(lines_of(text))[0]
    with_id = find_header(text, [*needs, ("id", *_QUERY_ID, *DOCUMENT_ID)])
    first_cell = column_key(text.lstrip().partition(header.delimiter)[0])
    return bool(with_id) or (is_first and "\t" in text and first_cell in map(column_key, needs[-1]))


def _unquoted(cell: str) -> str:
    """A spreadsheet may quote its cells."""
    is_quoted = (
        len(cell) > 1 and cell[0] == cell[-1] == '"' and '"' not in cell[1:-1].replace('""', "")
    )
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _without_heading(text: str, names: Sequence[str]) -> str:
    """A list of queries that a spreadsheet saved may start with its column's name."""
    first, newline, rest = text.partition("\n")
    return newline + rest if column_key(first) in map(column_key, names) else text


def read_queries(path: Path, *, holds_documents: bool = False) -> dict[str, str]:
    """Texts by id. Without ids, a query's text is its id."""
    names = (*_QUERY_TEXT, "text")
    queries: dict[str, str] = {}
    content = read_text(path)
    has_ids = "\t" in content or path.suffix.lower() == ".tsv"
    bare = ["qid", "query"] if has_ids or looks_like_table(content, or_prose=False) else ["query"]
    if len(bare) == 1 and format_of(path, content) == "text":
        content = _without_heading(content, names)
    for number, row in _rows(path, content, [names], bare, "\t"):
        text = cell(path, number, row, names)
        key = cell(path, number, row, (*_QUERY_ID, *([] if holds_documents else ["id"]), *names))
        if queries.setdefault(key, text) != text:
            raise InputError(f"{path}, line {number}: query {key!r} already has another text")
    return queries


def read_qrels(path: Path) -> Qrels:
    names = (*_QUERY_ID, *_QUERY_TEXT)
    qrels: Qrels = {}
    needs, bare = [names, DOCUMENT_ID, _GRADE], ["qid", "0", "docno", "grade"]
    for number, row in _rows(path, read_text(path), needs, bare, None):
        grade = _number(path, number, cell(path, number, row, _GRADE))
        if not grade.is_integer():
            raise InputError(f"{path}, line {number}: a grade must be a whole number")
        judged = qrels.setdefault(cell(path, number, row, names), {})
        if judged.setdefault(cell(path, number, row, DOCUMENT_ID), int(grade)) != grade:
            raise InputError(f"{path}, line {number}: this pair already has another grade")
    return qrels


def read_run(path: Path) -> dict[str, list[str]]:
    """Each query's documents, by falling score."""
    scores: dict[str, dict[str, float]] = {}
    for number, line in lines_of(read_text(path)):
        if len(cells := line.split()) != 6:
            raise InputError(f"{path}, line {number}: expected qid Q0 docno rank score tag")
        scores.setdefault(cells[0], {}).setdefault(cells[2], _number(path, number, cells[4]))
    return {key: sorted(found, key=lambda doc: -found[doc]) for key, found in scores.items()}
