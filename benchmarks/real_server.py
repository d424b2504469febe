"""Both schedules through a real vLLM server, in RankZephyr's format: tokens and time."""

import argparse
from statistics import fmean

from weaviate_llm_rerank import Reranker, VLLMBackend

from .data import Folder, print_table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder in BEIR's layout")
    parser.add_argument("--run", required=True, help="the first stage")
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--queries", type=int, default=3)
    settings = parser.parse_args()
    folder, rows = Folder(settings.folder, [settings.run]), []
    (run,) = folder.runs.values()
    backend = VLLMBackend(settings.model, base_url=settings.base_url, profile="rank_zephyr")
    with Reranker(backend, deadline=600, on_error="raise") as reranker:
        for strategy in ("sliding", "tournament"):
            reports = [
                reranker.rerank(
                    query, [folder.texts[doc] for doc in run[key][:100]], 10, strategy=strategy
                ).report
                for key, query in list(folder.queries.items())[: settings.queries]
            ]
            figures = ("rounds", "input_tokens", "output_tokens", "seconds")
            means = {name: f"{fmean(getattr(r, name) for r in reports):,.1f}" for name in figures}
            rows.append({"Schedule": strategy} | means)
    print_table("Top 10 of 100, mean for a query (measured)", rows)


if __name__ == "__main__":
    main()
