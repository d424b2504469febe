"""The autocut against fixed cuts, replaying a model's recorded scores through the product."""

import argparse
import re
from pathlib import Path
from statistics import fmean

from weaviate_llm_rerank import Reranker

from .data import Folder, print_table, read_table

_POOL = 20
_RELEVANT_FROM = 2


def replay(prompt):
    """Give each passage the score that it carries."""
    return " ".join(map(":".join, re.findall(r"^\[(\d+)\] score (\d+)", prompt, re.MULTILINE)))


def before_first_jump(scores):
    """As Weaviate's auto_limit=1: up to where scores first fall furthest below a straight line."""
    span, last = (scores[-1] - scores[0]) or 1, len(scores) - 1
    gaps = [(score - scores[0]) / span - place / last for place, score in enumerate(scores)]
    return next((n for n in range(1, last) if gaps[n - 1] < gaps[n] > gaps[n + 1]), len(scores))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder in BEIR's layout")
    parser.add_argument("--run", required=True, help="the first stage")
    parser.add_argument(
        "--scores", required=True, help="rows of query, document and score, 0 to 99"
    )
    settings = parser.parse_args()
    folder, recorded = Folder(settings.folder, [settings.run]), read_table(settings.scores)
    lines = map(str.split, Path(settings.run).read_text().splitlines())
    first_stage = {(cells[0], cells[2]): float(cells[4]) for cells in lines}
    (run,) = folder.runs.values()
    pools = {
        key: sorted(run[key][:100], key=lambda d: -recorded.get(key, {}).get(d, 0))[:_POOL]
        for key in folder.queries
    }

    def row(name, keep):
        scores, sizes = [], []
        for key, pool in pools.items():
            kept = set(keep(key, pool))
            truth = {doc for doc in pool if folder.qrels[key].get(doc, 0) >= _RELEVANT_FROM}
            if truth:  # F1 is undefined where nothing is relevant.
                scores.append(2 * len(kept & truth) / (len(kept) + len(truth)))
            sizes.append(len(kept))
        return {
            "Cut": name,
            "Set F1": f"{fmean(scores):.3f}",
            "Passages saved": f"{1 - fmean(sizes) / _POOL:.0%}",
        }

    def autocut(threshold):
        def keep(key, pool):
            texts = [f"score {recorded.get(key, {}).get(doc, 0):.0f} for {doc}" for doc in pool]
            ranking = Reranker(replay, on_error="raise").rerank("q", texts, min_relevance=threshold)
            return [pool[hit.index] for hit in ranking]

        return row(f"min_relevance={threshold}", keep)

    def jump(key, pool):
        ranked = sorted(pool, key=lambda doc: -first_stage[key, doc])
        return ranked[: before_first_jump([first_stage[key, doc] for doc in ranked])]

    fixed = [row(f"k = {k}", lambda key, pool, k=k: pool[:k]) for k in range(1, _POOL + 1)]
    best = max(fixed, key=lambda found: found["Set F1"])
    rows = [
        *map(autocut, (0.25, 0.5, 0.6, 0.75)),
        best | {"Cut": f"best fixed {best['Cut']}"},
    ]
    print_table("Cutting a reranked top 20", [*rows, fixed[4], row("first-stage score jump", jump)])


if __name__ == "__main__":
    main()
