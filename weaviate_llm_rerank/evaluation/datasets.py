"""Gather what an evaluation needs: queries, their pools and any judgments."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..config import Config
from ..core.options import DEFAULTS, layered, paths_read_by
from ..errors import ConfigError, InputError
from ..files import Row, format_of, read_rows, read_text, with_properties
from ..progress import progress_bar
from .judgments import DOCUMENT_ID, Qrels, cell, read_qrels, read_queries, read_run

_DEFAULT_POOL = 100

Setups = dict[str, dict[str, Any]]
"""Options by name."""
Pools = dict[str, dict[str, Row]]
"""For each query, its documents by id, in first-stage order."""


@dataclass(frozen=True)
class Files:
    queries: Path | None
    qrels: Path | None
    corpus: Path | None
    run: Path | None

    def completed_from(self, folder: Path | None) -> "Files":
        if folder is None:
            return self
        judged = (
            path for name in ("qrels.tsv", "qrels/test.tsv") if (path := folder / name).exists()
        )
        return replace(
            self,
            queries=self.queries or folder / "queries.jsonl",
            qrels=self.qrels or next(judged, None),
            corpus=self.corpus or folder / "corpus.jsonl",
        )


@dataclass
class Dataset:
    queries: dict[str, str]
    pools: Pools
    properties: list[str]
    qrels: Qrels | None
    is_model_labelled: bool = False


def pool_size(options: Mapping[str, Any]) -> int:
    return layered(DEFAULTS, options)["candidates"] or _DEFAULT_POOL


def load(files: Files, config: Config, setups: Setups, id_property: str) -> Dataset:
    queries, qrels = _judged_queries(files)
    every = [config.options, *setups.values()]
    size = max(map(pool_size, every))
    paths = [path for options in every for path in paths_read_by(layered(DEFAULTS, options))]
    properties = list(layered(DEFAULTS, config.options)["properties"] or ())
    if files.run:
        if not files.corpus:
            raise ConfigError("--run needs --corpus, for the documents' text")
        found = read_run(files.run)
        ranked = {key: found.get(key, [])[:size] for key in queries}
        documents = _documents(files.corpus, {doc for docs in ranked.values() for doc in docs})
        rows, properties = with_properties(
            files.corpus, list(documents.values()), properties, paths
        )
        documents = dict(zip(documents, rows, strict=True))
        pools = {key: {doc: documents[doc] for doc in docs} for key, docs in ranked.items()}
    elif config.weaviate.collection and properties:
        pools = _pools_from_weaviate(config, queries, size, id_property, paths)
    else:
        raise ConfigError("give the first stage: --run, or --collection with --property")
    if not any(pools.values()):
        raise InputError("the first stage found nothing for any query: do the query ids match?")
    if qrels and not any(pools[key].keys() & qrels[key].keys() for key in queries):
        raise InputError("no judged document is in any pool: do the ids match? See --id-property")
    return Dataset(queries, pools, properties, qrels)


def _judged_queries(files: Files) -> tuple[dict[str, str], Qrels | None]:
    # One spreadsheet may hold the queries beside their judgments.
    source = files.queries or files.qrels
    if source is None:
        raise ConfigError("give a BEIR folder, or --queries")
    queries = read_queries(source, holds_documents=source == files.qrels)
    qrels = read_qrels(files.qrels) if files.qrels else None
    if qrels is not None:
        if missing := sorted(qrels.keys() - queries.keys()):
            raise InputError(
                f"{files.qrels} judges {missing[0]!r}, which is not a query in {source}"
            )
        queries = {key: text for key, text in queries.items() if key in qrels}
    if not queries:
        raise InputError(f"{source} holds no queries with judgments")
    return queries, qrels


def _documents(corpus: Path, wanted: set[str]) -> dict[str, Row]:
    text, documents = read_text(corpus), {}
    for number, row in read_rows(corpus, text, format_of(corpus, text), [DOCUMENT_ID]):
        if (key := cell(corpus, number, row, ("id", *DOCUMENT_ID))) in wanted:
            documents[key] = row
    if missing := sorted(wanted - documents.keys()):
        raise InputError(f"{corpus} lacks {len(missing)} of the run's documents, as {missing[0]!r}")
    return documents


def _pools_from_weaviate(
    config: Config, queries: dict[str, str], size: int, id_property: str, paths: list[str]
) -> Pools:
    from ..collection.projection import Selection, view_of
    from ..collection.schema import links_among

    paths, pools = [*paths, id_property], Pools()
    with (
        config.weaviate.open_collection() as collection,
        progress_bar("Searching", len(queries)) as advance,
    ):
        wanted = Selection([], None).widened(paths, links_among(paths, collection.config.get()))
        search = getattr(collection.query, config.weaviate.search)
        for key, text in queries.items():
            found = search(
                text,
                limit=size,
                return_properties=wanted.properties,
                return_references=wanted.references,
            )
            pools[key] = {}
            for view in (dict(view_of(item, paths)) for item in found.objects):
                name = view[id_property]
                name = int(name) if isinstance(name, float) and name.is_integer() else name
                pools[key].setdefault(str(name), view)  # Chunks of one document count once.
            advance()
    return pools
