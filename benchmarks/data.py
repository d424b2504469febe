"""A folder in BEIR's layout, with a first stage."""

from pathlib import Path

from weaviate_llm_rerank.evaluation.datasets import Files
from weaviate_llm_rerank.evaluation.judgments import read_qrels, read_queries, read_run
from weaviate_llm_rerank.files.documents import Wanted, read_documents


class Folder:
    """First stages are the given TREC runs; without any, BM25 by bm25s."""

    def __init__(self, path, runs=()):
        files = Files(None, None, None, None).completed_from(Path(path))
        self.qrels = read_qrels(files.qrels)
        self.queries = {
            k: text for k, text in read_queries(files.queries).items() if k in self.qrels
        }
        rows = read_documents(files.corpus, "jsonl", Wanted()).rows
        self.texts = {row["_id"]: f"{row.get('title', '')} {row['text']}".strip() for row in rows}
        self.runs = {Path(run).stem: read_run(Path(run)) for run in runs} or {"bm25s": self._bm25()}

    def _bm25(self):
        import bm25s

        ids, index = list(self.texts), bm25s.BM25()
        index.index(bm25s.tokenize(list(self.texts.values())))
        found, _ = index.retrieve(bm25s.tokenize(list(self.queries.values())), k=min(100, len(ids)))
        return {key: [ids[n] for n in row] for key, row in zip(self.queries, found, strict=True)}


def read_table(path):
    """Rows of query id, document id and a number, under a header."""
    table = {}
    for line in Path(path).read_text().splitlines()[1:]:
        query, document, value, *_ = line.split()
        table.setdefault(query, {})[document] = float(value)
    return table


def print_table(title, rows):
    print(f"\n### {title}\n\n| {' | '.join(rows[0])} |\n|{'---|' * len(rows[0])}")
    for row in rows:
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
