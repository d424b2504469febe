"""The documents of a query. Bad ones are refused here, before anything is spent on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from .errors import ConfigError, InputError
from .options import MAX_POOL, MAX_QUERY_CHARS, Options, is_native, rules_of
from .prompts.passages import check_size
from .values import has_path

Document = str | Mapping[str, object]
D = TypeVar("D", bound=Document)
T = TypeVar("T")


@dataclass(frozen=True)
class Candidate(Generic[T]):
    """One result of the first stage. Its position in the list is its first-stage rank."""

    document: T
    """The caller's own object, which comes back in the hit."""
    fields: Document
    """Its text or properties, for the model and the rules."""


@dataclass(frozen=True)
class PageRequest:
    pool: int
    """How many candidates are reranked. Any others keep their order, after them."""
    offset: int
    limit: int

    @classmethod
    def top(cls, top_k: int | None, size: int) -> "PageRequest":
        check_count("top_k", top_k)
        return cls(size, 0, size if top_k is None else top_k)

    @property
    def end(self) -> int:
        return self.offset + self.limit


def check_query(query: object) -> None:
    if not isinstance(query, str):
        raise InputError(f"the query must be text, not {type(query).__name__}")
    if len(query) > MAX_QUERY_CHARS:
        raise InputError(f"the query is longer than {MAX_QUERY_CHARS:,} characters")


def check_count(name: str, count: object) -> None:
    if count is not None and (not isinstance(count, int) or count < 0):
        raise InputError(f"{name} must be a whole number, 0 or more")


def as_candidates(given: Iterable[D], options: Options) -> list[Candidate[D]]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputError("documents must be a list of strings or mappings")
    documents = list(islice(given, MAX_POOL + 1))
    if len(documents) > MAX_POOL:
        raise InputError(f"there are more than {MAX_POOL:,} documents")
    for position, document in enumerate(documents):
        if isinstance(document, str):
            check_size([document])
        elif not isinstance(document, Mapping):
            kind = type(document).__name__
            raise InputError(f"document {position} is {kind}, not a string or a mapping")
    if is_native(options["prefilter"]):
        raise ConfigError("Weaviate's Rerank can prefilter only a wrapped collection")
    if documents:
        _check_names([doc for doc in documents if isinstance(doc, Mapping)], options)
    return [Candidate(document, document) for document in documents]


def _check_names(mappings: Sequence[object], options: Options) -> None:
    def exists(path: str) -> bool:
        return any(has_path(mapping, path) for mapping in mappings)

    properties = options["properties"] or ()
    if mappings and not properties:
        raise ConfigError("say which keys the model may see, as in properties=['title', 'text']")
    if mappings and not any(map(exists, properties)):
        raise ConfigError(f"no document has any of the properties {list(properties)}")
    for rule in rules_of(options):
        if rule.property not in properties and not exists(rule.property):
            raise ConfigError(f"a rule names {rule.property!r}, which no document has")
