"""Sum up the trials: TREC runs, a table and one self-contained page."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..errors import needs_extra
from .datasets import Dataset
from .experiment import DEPTH, FIRST_STAGE, Trials
from .journal import Entry
from .measures import paired_gain, per_query, percentile

with needs_extra("eval"):
    import jinja2

_MOVERS = 5


@dataclass(frozen=True)
class Result:
    system: str
    ndcg: float
    gain: float
    gain_margin: float | None
    mrr: float
    recall: float
    p50_seconds: float
    p95_seconds: float
    tokens: float
    cost: float | None
    fallbacks: float
    repairs: float

    def cells(self) -> dict[str, str]:
        margin = "" if self.gain_margin is None else f" ± {self.gain_margin:.4f}"
        return {
            "System": self.system,
            f"nDCG@{DEPTH}": f"{self.ndcg:.4f}",
            "Gain (95%)": "" if self.system == FIRST_STAGE else f"{self.gain:+.4f}{margin}",
            f"MRR@{DEPTH}": f"{self.mrr:.4f}",
            f"Recall@{DEPTH}": f"{self.recall:.4f}",
            "p50, s": f"{self.p50_seconds:.2f}",
            "p95, s": f"{self.p95_seconds:.2f}",
            "Tokens a query": f"{self.tokens:,.0f}",
            "$ a query": "unknown" if self.cost is None else f"{self.cost:.5f}",
            "Fallback or partial": f"{self.fallbacks:.0%}",
            "Repaired": f"{self.repairs:.0%}",
        }


@dataclass(frozen=True)
class Summary:
    rows: list[Result]
    queries: int
    empty_pools: int
    """Queries for which the first stage found nothing. They score 0."""
    labels: str
    page: Path

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def show(self) -> None:
        table = Table(box=box.SIMPLE_HEAD)
        columns = [row.cells() for row in self.rows]
        for header in ["", *(row.system for row in self.rows)]:
            table.add_column(Text(header), justify="right" if header else "left")
        for name in list(columns[0])[1:]:
            table.add_row(name, *(column[name] for column in columns))
        Console().print(table)
        print(f"{self.queries} queries; judgments: {self.labels}. Report: {self.page}")
        if self.empty_pools:
            print(f"{self.empty_pools} of them have no first-stage results, and score 0.")


def write(dataset: Dataset, trials: Trials, out: Path, relevant_from: int) -> Summary:
    relevant = 1 if dataset.is_model_labelled else relevant_from

    def scores(measure: str, system: str) -> dict[str, float]:
        orders = {key: entry.order for key, entry in trials[system].items()}
        return per_query(measure, dataset.qrels or {}, orders)

    before = scores(f"nDCG@{DEPTH}", FIRST_STAGE)
    rows, movers = [], {}
    for system, results in trials.items():
        _write_run(out, system, results)
        ndcg, entries = scores(f"nDCG@{DEPTH}", system), list(results.values())
        costs = [entry.cost for entry in entries if entry.cost is not None]
        rows.append(
            Result(
                system,
                fmean(ndcg.values()),
                *paired_gain(list(ndcg.values()), list(before.values())),
                mrr=fmean(scores(f"RR(rel={relevant})@{DEPTH}", system).values()),
                recall=fmean(scores(f"R(rel={relevant})@{DEPTH}", system).values()),
                p50_seconds=percentile([entry.seconds for entry in entries], 50),
                p95_seconds=percentile([entry.seconds for entry in entries], 95),
                tokens=fmean(entry.tokens for entry in entries),
                cost=fmean(costs) if len(costs) == len(entries) else None,
                fallbacks=fmean(entry.is_degraded for entry in entries),
                repairs=fmean(entry.status == "repaired" for entry in entries),
            )
        )
        moves = sorted((ndcg[key] - before[key], before[key], dataset.queries[key]) for key in ndcg)
        movers[system] = {
            "Gained most": [move for move in moves[::-1][:_MOVERS] if move[0] > 0],
            "Lost most": [move for move in moves[:_MOVERS] if move[0] < 0],
        }

    labels = "model-labelled" if dataset.is_model_labelled else "as given"
    summary = Summary(
        rows,
        len(before),
        sum(not pool for pool in dataset.pools.values()),
        labels,
        out / "report.html",
    )
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(summary=summary, movers=movers)
    summary.page.write_text(page, encoding="utf-8", errors="replace")
    return summary


def _write_run(out: Path, system: str, results: dict[str, Entry]) -> None:
    tag = re.sub(r"[^\w-]", "_", system)
    lines = (
        f"{'_'.join(key.split())} Q0 {'_'.join(document.split())} {rank} {1 / rank:.8f} {tag}\n"
        for key, entry in results.items()
        for rank, document in enumerate(entry.order, 1)
    )
    (out / f"{tag}.trec").write_text("".join(lines), encoding="utf-8", errors="replace")
