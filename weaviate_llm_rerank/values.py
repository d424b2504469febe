"""Read values out of a document."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,]*\s?(?:Z|[+-][\d:]+)?)?")


def values_at(document: object, path: str) -> list[object]:
    """All values under a dotted path, with lists flattened and nulls left out."""
    if document is None or (isinstance(document, float) and document != document):  # NaN
        return []
    if isinstance(document, list | tuple):
        return [value for item in document for value in values_at(item, path)]
    if isinstance(document, set | frozenset):
        return values_at(sorted(document, key=str), path)
    if not path:
        return [document]
    if not isinstance(document, Mapping):
        return []
    name, _, rest = (path, "", "") if path in document else path.partition(".")
    return values_at(document.get(name), rest)


def has_path(document: object, path: str) -> bool:
    """Whether the path could name something here, even a null."""
    if isinstance(document, list | tuple):
        return not document or any(has_path(item, path) for item in document)
    if not isinstance(document, Mapping):
        return document is None
    name, _, rest = path.partition(".")
    return path in document or (name in document and has_path(document[name], rest))


def as_moment(value: object) -> datetime | None:
    """A date, datetime or ISO text as a zoned moment. Naive ones are taken as UTC."""
    if isinstance(value, str) and _ISO_DATE.fullmatch(value.strip()):
        with suppress(ValueError):
            value = datetime.fromisoformat(value.strip())
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    return datetime.combine(value, time(), UTC) if isinstance(value, date) else None
