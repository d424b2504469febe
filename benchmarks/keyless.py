"""What the commands use when no model is named, beside the other choices that need no key."""

import argparse
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean

import sentence_transformers
from weaviate.classes.config import Configure
from weaviate.classes.data import DataObject

from weaviate_llm_rerank import CrossEncoder, LocalBackend, Reranker
from weaviate_llm_rerank.config import Config, WeaviateConfig
from weaviate_llm_rerank.evaluation.measures import paired_gain, per_query
from weaviate_llm_rerank.files.documents import Wanted, read_documents

from .data import Folder, print_table

POOL = 20
FIELDS = ["title", "text"]
FIRST_STAGE = "First stage"


def from_run(folder):
    """A search of the first stage's run: (reranker, query id, **options) -> document ids."""
    (run,) = folder.runs.values()

    def search(reranker, key, **options):
        ids = run.get(key, [])[:POOL]
        hits = reranker.rerank(folder.queries[key], [folder.texts[doc] for doc in ids], **options)
        return [ids[hit.index] for hit in hits]

    return search


def from_weaviate(folder, settings, stack):
    """The same through the wrapper, on Weaviate's BM25 over a collection of our own."""
    server = WeaviateConfig(url=settings.weaviate, grpc_port=settings.grpc_port)
    client, name = stack.enter_context(server.connect()), f"Keyless{uuid.uuid4().hex[:8]}"
    collection = client.collections.create(name, vector_config=Configure.Vectors.self_provided())
    stack.callback(client.collections.delete, name)
    rows = read_documents(Path(settings.folder, "corpus.jsonl"), "jsonl", Wanted()).rows
    by_uuid = {uuid.uuid5(uuid.NAMESPACE_OID, row["_id"]): row for row in rows}
    objects = [
        DataObject({field: row.get(field, "") for field in FIELDS}, uuid=key)
        for key, row in by_uuid.items()
    ]
    for start in range(0, len(objects), 1000):
        assert not collection.data.insert_many(objects[start : start + 1000]).has_errors

    def search(reranker, key, **options):
        wrapped = reranker.wrap(collection, properties=FIELDS, **options)
        found = wrapped.query.bm25(folder.queries[key], limit=POOL).objects
        return [by_uuid[each.uuid]["_id"] for each in found]

    return search


def systems(names, folder, search):
    """Each is a function from a query's id to document ids."""
    default = Config(options={"cache": None, "on_error": "raise"}).reranker()
    found = {
        FIRST_STAGE: lambda key: search(default, key, when=False),
        "The default": lambda key: search(default, key),
    }
    if "alone" in names:
        model = sentence_transformers.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")

        def alone(key):
            ids = found[FIRST_STAGE](key)
            ranked = model.rank(folder.queries[key], [folder.texts[doc] for doc in ids])
            return [ids[each["corpus_id"]] for each in ranked]

        found["sentence-transformers alone, on whole texts"] = alone
    if {"llm", "cascade"} & set(names):
        llm = Reranker(LocalBackend(), cache=None, on_error="raise")
    if "llm" in names:
        found["flan-t5-base"] = lambda key: search(llm, key)
    if "cascade" in names:
        cascade = {"prefilter": CrossEncoder(), "window": 5}
        found["Cross-encoder, then flan-t5-base on 5"] = lambda key: search(llm, key, **cascade)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder in BEIR's layout")
    parser.add_argument("--run", help="the first stage, if not BM25 by bm25s or Weaviate")
    parser.add_argument("--weaviate", help="a server's URL: load the corpus, and use the wrapper")
    parser.add_argument("--grpc-port", type=int, default=50051)
    parser.add_argument("--queries", type=int, nargs="+", help="a table for each first N queries")
    parser.add_argument(
        "--beside", nargs="*", default=["alone"], choices=["alone", "llm", "cascade"]
    )
    settings = parser.parse_args()
    folder = Folder(settings.folder, [settings.run] if settings.run else [])
    counts = settings.queries or [len(folder.queries)]
    keys = list(folder.queries)[: max(counts)]
    with ExitStack() as stack:
        search = from_weaviate(folder, settings, stack) if settings.weaviate else from_run(folder)
        compared = systems(settings.beside, folder, search)
        orders, seconds = {name: {} for name in compared}, {name: [] for name in compared}
        for key in keys:
            for name, system in compared.items():  # In turns, so that other load hits all alike.
                started = time.perf_counter()
                orders[name][key] = system(key)
                seconds[name].append(time.perf_counter() - started)

    quality = {
        name: [*per_query("nDCG@10", folder.qrels, orders[name]).values()] for name in orders
    }
    for count in counts:
        rows = []
        for name, scores in quality.items():
            gain, margin = paired_gain(scores[:count], quality[FIRST_STAGE][:count])
            rows.append(
                {
                    "System": name,
                    "nDCG@10": f"{fmean(scores[:count]):.3f}",
                    "Gain, 95% interval": f"{gain:+.3f} ± {margin or 0:.3f}",
                    "Seconds a query": f"{fmean(seconds[name][:count]):.2f}",
                }
            )
        print_table(f"{len(keys[:count])} queries, pool of {POOL} (measured)", rows)


if __name__ == "__main__":
    main()
