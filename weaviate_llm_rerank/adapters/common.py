"""What the adapters share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def arguments(
    query: str,
    contents: Iterable[tuple[str, Mapping[str, Any]]],
    top_n: int | None,
    metadata_keys: Sequence[str],
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """For `rerank`. Rules can read all metadata; the model sees the text and `metadata_keys`."""
    return {
        "query": query,
        "documents": [{**metadata, "text": text} for text, metadata in contents],
        "top_k": top_n,
        "properties": [*metadata_keys, "text"],
        **options,
    }
