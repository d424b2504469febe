"""Quality, latency, tokens and CPU time beside the peers, against a simulated judge and server."""

import argparse
import gc
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import httpx

from weaviate_llm_rerank import CrossEncoder, OpenAIBackend, Reranker
from weaviate_llm_rerank.evaluation.measures import paired_gain, per_query

from . import systems
from .data import Folder, print_table
from .loopback import serving
from .simulator import Simulator

OURS, BASELINE, CASCADE = "Ours: default", "rank_llm sliding window", "Ours: cascade"
ORDERS, TRAINED = "Ours: orders only", "Ours: RankZephyr's format"
TDPART = "Top-down partitioning"


class Bench:
    def __init__(self, folder, address, settings):
        self.folder, self.address, self.settings = folder, address, settings
        self.first_run = next(iter(folder.runs))
        self.judge = "steady" if settings.scores else "noisy"
        self._score_pools()
        self.systems = {
            BASELINE: systems.rank_llm,
            TDPART: systems.top_down_partitioning(None),
            f"{TDPART}, budget 20": systems.top_down_partitioning(20),
            "LlamaIndex LLMRerank": systems.llama_index("LLMRerank"),
            "LlamaIndex RankGPTRerank": systems.llama_index("RankGPTRerank"),
            OURS: systems.ours(),
            ORDERS: systems.ours(profile="chat_orders"),
            CASCADE: systems.ours(prefilter=self.replay),
        }

    def pool(self, run, key, size=100):
        return self.folder.runs[run].get(key, [])[:size]

    def texts(self, run, key, size=100):
        return [self.folder.texts[doc] for doc in self.pool(run, key, size)]

    def _score_pools(self):
        """The real cross-encoder runs once. Its time is reported apart, and its scores replayed."""
        encoder, started = CrossEncoder(), time.perf_counter()
        self.scores = {}

        def record(query, texts):
            self.scores[query, tuple(texts)] = encoder(query, texts)
            return self.scores[query, tuple(texts)]

        alone = Reranker(lambda _: "", prefilter=record, when=False, deadline=3600)
        self.encoder_orders = {
            run: {
                key: [
                    self.pool(run, key)[hit.index] for hit in alone.rerank(q, self.texts(run, key))
                ]
                for key, q in self.folder.queries.items()
            }
            for run in self.folder.runs
        }
        self.prefilter_seconds = (time.perf_counter() - started) / len(self.scores)
        self._encoder = encoder

    def replay(self, query, texts):
        """RankZephyr's format cleans texts up, so a pool may need scoring once more."""
        if (key := (query, tuple(texts))) not in self.scores:
            self.scores[key] = self._encoder(query, texts)
        return self.scores[key]

    def ndcg(self, orders, depth=10):
        return list(per_query(f"nDCG@{depth}", self.folder.qrels, orders).values())

    def quality(self, make, judge, run, size=100, limit=10, seeds=None):
        """Each query's nDCG, as a mean over seeds."""
        by_seed = []
        for seed in range(seeds or self.settings.seeds):
            search = make(f"{self.address}/v1", f"{judge}/{seed}/instant")
            orders = {
                key: [
                    self.pool(run, key)[n] for n in search(query, self.texts(run, key, size), limit)
                ]
                for key, query in self.folder.queries.items()
            }
            by_seed.append(self.ndcg(orders, limit))
        return [fmean(values) for values in zip(*by_seed, strict=True)]

    def cost(
        self, make, clock, size=100, limit=10, repeat=1, at_once=4, count=None, judge=None, primed=0
    ):
        """Means for a query: seconds, CPU seconds, calls and tokens, after `primed` others."""
        search = make(f"{self.address}/v1", f"{judge or self.judge}/0/{clock}")
        keys = list(self.folder.queries)[: count or self.settings.timed]

        def timed(key):
            texts = [" ".join([text] * repeat) for text in self.texts(self.first_run, key, size)]
            started = time.perf_counter()
            search(self.folder.queries[key], texts, limit)
            return time.perf_counter() - started

        search(self.folder.queries[keys[0]], self.texts(self.first_run, keys[0], 2), 1)  # Warm up.
        for key in list(self.folder.queries)[::-1][:primed]:
            timed(key)
        self.totals()
        gc.collect()  # Or one system pays for collecting what the others imported.
        cpu = time.process_time()
        with ThreadPoolExecutor(at_once) as threads:
            seconds = fmean(threads.map(timed, keys))
        totals = self.totals() | {"cpu": time.process_time() - cpu}
        return {"seconds": seconds} | {name: total / len(keys) for name, total in totals.items()}

    def totals(self):
        return httpx.post(f"{self.address}/totals", json={}).json()


def gain(after, before):
    mean, margin = paired_gain(after, before)
    return f"{fmean(after):.3f} ({mean:+.3f} ± {margin or 0:.3f})"


def compare_quality(bench):
    judges = ["noisy", *(["vicuna"] if bench.settings.opinions else [])]
    cases = [(judge, run) for judge in judges for run in bench.folder.runs]
    if bench.settings.scores:  # They were recorded on the first run's pools.
        cases = [("steady", bench.first_run), ("coarse", bench.first_run), *cases]
    scores = {
        "First stage": [
            bench.ndcg({k: bench.pool(run, k) for k in bench.folder.queries}) for _, run in cases
        ],
        "Cross-encoder alone (measured)": [
            bench.ndcg(bench.encoder_orders[run]) for _, run in cases
        ],
    }
    for name, make in bench.systems.items():
        scores[name] = [bench.quality(make, judge, run) for judge, run in cases]
    rows = [
        {"System": name}
        | {
            f"{judge}, {run}": f"{fmean(own):.3f}" if name == BASELINE else gain(own, base)
            for (judge, run), own, base in zip(cases, results, scores[BASELINE], strict=True)
        }
        for name, results in scores.items()
    ]
    print_table("nDCG@10 (difference from the sliding window, 95% interval)", rows)
    pairs = zip(cases, scores[OURS], scores[ORDERS], strict=True)
    against = {f"{judge}, {run}": gain(own, orders) for (judge, run), own, orders in pairs}
    print_table("Our default (difference from orders only)", [against])
    return {name: fmean(results[0]) for name, results in scores.items()}


def compare_cost(bench):
    def costs_of(name, make, judge=None):
        # Ours go one at a time: queries that start together would all take the first final.
        hosted, h100 = (1, 1) if name.startswith("Ours") else (4, 2)
        return {
            "hosted": bench.cost(make, "hosted", at_once=hosted, judge=judge),
            "h100": bench.cost(make, "h100", at_once=h100, judge=judge),
            "instant": bench.cost(make, "instant", at_once=1, count=1000, judge=judge),
        }

    contestants = bench.systems | {TRAINED: systems.ours(profile="rank_zephyr")}
    costs = {name: costs_of(name, make) for name, make in contestants.items()}
    for judge in ("coarse", "noisy") if bench.settings.scores else ():
        costs[f"{OURS}, {judge} judge"] = costs_of(OURS, bench.systems[OURS], judge)

    def cell(name, clock, figure, form, scale=1):
        own, base = costs[name][clock][figure], costs[BASELINE][clock][figure]
        return f"{own * scale:{form}} ({base / own:.2f}x)"

    rows = [
        {
            "System": name,
            "Hosted, s": cell(name, "hosted", "seconds", ".2f"),
            "H100, s": cell(name, "h100", "seconds", ".2f"),
            "Calls": f"{cost['instant']['calls']:.1f}",
            "Input tokens, hosted": cell(name, "hosted", "read", ",.0f"),
            "Input tokens, H100": cell(name, "h100", "read", ",.0f"),
            "CPU, ms (measured)": cell(name, "instant", "cpu", ".0f", 1000),
            "Passages not recognised": f"{cost['instant'].get('unknown', 0):.2f}",
        }
        for name, cost in costs.items()
    ]
    print_table("A query's cost (times better than the sliding window)", rows)
    print(f"\nThe cascade's prefilter adds {bench.prefilter_seconds:.2f} s (measured).")
    return {
        name: cost["hosted"]["seconds"] for name, cost in costs.items() if name in bench.systems
    }


def compare_first_token(bench):
    rows, base = [], None
    for name, options in {
        "Sliding window": {"strategy": "sliding"},
        "Tournament": {},
        "Cascade": {"prefilter": bench.replay},
    }.items():
        make = systems.ours(profile="first", **options)
        ndcg = fmean(bench.quality(make, "noisy", bench.first_run, seeds=2))
        seconds = bench.cost(make, "h100", at_once=1, count=12)["seconds"]
        base = base or seconds
        rows.append(
            {
                "Schedule": name,
                "H100, s": f"{seconds:.3f} ({base / seconds:.2f}x)",
                "nDCG@10": f"{ndcg:.3f}",
            }
        )
    print_table("First-token ranking", rows)


def compare_cases(bench):
    cases = {
        "Pool of 20": {"size": 20},
        "Pool of 50": {"size": 50},
        "Limit 3": {"limit": 3},
        "Limit 25": {"limit": 25},
        "Documents 30 times as long": {"repeat": 30},
        "32 queries at once on one H100": {"at_once": 32, "count": 32},
    }
    rows = []
    for name, case in cases.items():
        row, pair = {"Case": name}, [bench.systems[system] for system in (OURS, BASELINE)]
        for clock in ("hosted", "h100"):
            model = "h100-shared" if clock == "h100" and "at_once" in case else clock
            own = bench.cost(pair[0], model, **{"count": 4} | case, primed=3)
            base = bench.cost(pair[1], model, **{"count": 4} | case)
            row[f"{clock}, s"] = f"{own['seconds']:.2f} ({base['seconds'] / own['seconds']:.1f}x)"
        own, base = (bench.cost(m, "instant", **case | {"at_once": 1, "count": 1000}) for m in pair)
        row["Input tokens"] = f"{own['read']:,.0f} ({base['read'] / own['read']:.2f}x)"
        row["nDCG@limit"] = ""
        if case.keys() <= {"size", "limit"}:
            row["nDCG@limit"] = gain(
                *(bench.quality(m, bench.judge, bench.first_run, seeds=3, **case) for m in pair)
            )
        rows.append(row)
    print_table("Our default in other cases (against the sliding window)", rows)


def compare_instructions(bench):
    rows = []
    for name, options in {OURS: {}, ORDERS: {"profile": "chat_orders"}}.items():
        plain, instructed = (
            bench.cost(systems.ours(**options, instructions=text), "instant", at_once=1, count=1000)
            for text in (None, "Prefer recent sources.")
        )
        ratios = {
            title: f"{sum(map(instructed.get, kinds)) / sum(map(plain.get, kinds)):.2f}x"
            for title, kinds in {
                "Input tokens": ["read"],
                "All tokens": ["read", "written"],
            }.items()
        }
        rows.append({"System": name} | ratios)
    print_table("With instructions, against without", rows)


def compare_scale(bench):
    reranker = Reranker(
        OpenAIBackend(f"{bench.judge}/0/instant", base_url=f"{bench.address}/v1"), cache=None
    )
    keys, rows = list(bench.folder.queries)[:20], []
    for copies in (1, 1, 10):  # The first pass warms up.
        batch = [
            (
                bench.folder.queries[key],
                [
                    f"{text} {n}"
                    for n in range(copies)
                    for text in bench.texts(bench.first_run, key)
                ],
            )
            for key in keys
        ]
        started = time.process_time()
        rounds = fmean(reranker.rerank(query, texts, 10).report.rounds for query, texts in batch)
        cpu = (time.process_time() - started) / len(batch)
        tracemalloc.start()
        reranker.rerank(*batch[0], 10)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append(
            {
                "Candidates": len(batch[0][1]),
                "Rounds": f"{rounds:.1f}",
                "CPU, ms": f"{cpu * 1000:.0f}",
                "Peak memory, MB": f"{peak / 1e6:.2f}",
            }
        )
    print_table("Scale (measured)", rows[1:])


def plot(ndcg, seconds, path):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for (name, latency), marker in zip(seconds.items(), "sv^<>oPD", strict=True):
        axes.scatter(
            latency, ndcg[name], label=name, marker=marker, s=110 if name.startswith("Ours") else 50
        )
    axes.axhline(ndcg["First stage"], color="grey", linestyle=":", label="First stage")
    axes.set(
        xlabel="Seconds a query, hosted time model",
        ylabel="nDCG@10",
        xlim=0,
        title="Top 10 of 100 (simulated)",
    )
    axes.legend(loc="center right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a folder in BEIR's layout")
    parser.add_argument("--run", action="append", default=[], help="a first stage; repeat for more")
    parser.add_argument("--scores", help="for the steady judge: rows of query, document and score")
    parser.add_argument("--opinions", help="for the vicuna judge: the same, with opinions")
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--timed", type=int, default=60, help="queries to time")
    parser.add_argument("--plot", help="where to save the plot")
    settings = parser.parse_args()
    with serving(
        Simulator, settings.folder, settings.run, settings.scores, settings.opinions
    ) as address:
        bench = Bench(Folder(settings.folder, settings.run), address, settings)
        seconds = compare_cost(bench)
        compare_instructions(bench)
        compare_first_token(bench)
        compare_scale(bench)
        compare_cases(bench)
        ndcg = compare_quality(bench)
    if settings.plot:
        plot(ndcg, seconds, settings.plot)


if __name__ == "__main__":
    main()
