"""Sum up the trials: TREC runs, a table and one self-contained page."""

import re
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..errors import needs_extra
from .datasets import DEPTH, Dataset
from .experiment import FIRST_STAGE, Trials
from .journal import Entry, causes_of
from .measures import paired_gain, per_query, percentile
from .thresholds import Threshold, by_threshold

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
    candidates: int
    is_measured: bool
    """False if every query fell back, so that the figures are not the model's."""
    thresholds: list[Threshold]

    def cells(self) -> dict[str, str]:
        margin = "" if self.gain_margin is None else f" ± {self.gain_margin:.4f}"
        quality = {
            f"nDCG@{DEPTH}": f"{self.ndcg:.4f}",
            "Gain (95%)": "" if self.system == FIRST_STAGE else f"{self.gain:+.4f}{margin}",
            f"MRR@{DEPTH}": f"{self.mrr:.4f}",
            f"Recall@{DEPTH}": f"{self.recall:.4f}",
        }
        return {
            "System": self.system,
            "Candidates": str(self.candidates),
            **(quality if self.is_measured else dict.fromkeys(quality, "failed")),
            "p50, s": f"{self.p50_seconds:.2f}",
            "p95, s": f"{self.p95_seconds:.2f}",
            "Tokens a query": f"{self.tokens:,.0f}",
            "$ a query": "unknown" if self.cost is None else f"{self.cost:.5f}",
            "Fallback or partial": f"{self.fallbacks:.0%}",
            "Repaired": f"{self.repairs:.0%}",
        }


@dataclass(frozen=True)
class Summary:
    failures: list[str]
    """A sentence for each system whose calls failed."""
    rows: list[Result]
    queries: int
    empty_pools: int
    """Queries for which the first stage found nothing. They score 0."""
    labels: str
    page: Path
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def show(self) -> None:
        for failure in self.failures:
            print(failure)
        table = Table(box=box.SIMPLE_HEAD)
        columns = [row.cells() for row in self.rows]
        for header in ["", *(row.system for row in self.rows)]:
            table.add_column(Text(header), justify="right" if header else "left")
        for name in list(columns[0])[1:]:
            table.add_row(name, *(column[name] for column in columns))
        Console().print(table)
        for row in self.rows:
            if row.thresholds:
                Console().print(_threshold_table(row))
        print(f"{self.queries} queries; judgments: {self.labels}. Report: {self.page}")
        if self.empty_pools:
            print(f"{self.empty_pools} of them have no first-stage results, and score 0.")
        for note in self.notes:
            print(note)


def _threshold_table(row: Result) -> Table:
    title = Text(f"{row.system}: what a threshold keeps of the top {DEPTH}")
    table = Table(*row.thresholds[0].cells(), title=title, box=box.SIMPLE_HEAD)
    for threshold in row.thresholds:
        table.add_row(*threshold.cells().values())
    return table


def write(
    dataset: Dataset, trials: Trials, pool_sizes: dict[str, int], out: Path, relevant_from: int
) -> Summary:
    relevant = 1 if dataset.is_model_labelled else relevant_from

    def scores(measure: str, system: str) -> dict[str, float]:
        orders = {key: _distinct(entry.order) for key, entry in trials[system].items()}
        return per_query(measure, dataset.qrels or {}, orders)

    before = scores(f"nDCG@{DEPTH}", FIRST_STAGE)
    rows, movers = [], {}
    tags = _distinct([re.sub(r"[^\w-]", "_", system) for system in trials], "-")
    for (system, results), tag in zip(trials.items(), tags, strict=True):
        _write_run(out, tag, results)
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
                candidates=pool_sizes[system],
                is_measured={entry.status for entry in entries} - {"skipped"} != {"fallback"},
                thresholds=by_threshold(results, dataset.qrels or {}, relevant),
            )
        )
        moves = sorted((ndcg[key] - before[key], before[key], dataset.queries[key]) for key in ndcg)
        movers[system] = {
            "Gained most": [move for move in moves[::-1][:_MOVERS] if move[0] > 0],
            "Lost most": [move for move in moves[:_MOVERS] if move[0] < 0],
        }

    labels = "model-labelled" if dataset.is_model_labelled else "as given"
    summary = Summary(
        [_failure(row, trials[row.system]) for row in rows if row.fallbacks],
        rows,
        len(before),
        sum(not entry.order for entry in trials[FIRST_STAGE].values()),
        labels,
        out / "report.html",
        [*dataset.notes, *_resumed(trials)],
    )
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(summary=summary, movers=movers)
    summary.page.write_text(page, encoding="utf-8", errors="replace")
    return summary


def _failure(row: Result, entries: dict[str, Entry]) -> str:
    failed = sum(entry.is_degraded for entry in entries.values())
    effect = "Its figures include those fallbacks" if row.is_measured else "It was not measured"
    return (
        f"{row.system}: {failed} of {len(entries)} queries failed ({causes_of(entries.values())}). "
        f"{effect}. Run the same command again to retry them."
    )


def _resumed(trials: Trials) -> list[str]:
    counts = {
        system: sum(bool(entry.replaces and entry.tokens) for entry in pages.values())
        for system, pages in trials.items()
    }
    return [
        f"{system}: {count} results are from release 0.1.0, which asked for no scores. "
        "Use a new --out to measure them again."
        for system, count in counts.items()
        if count
    ]


def _distinct(names: list[str], mark: str = "#") -> list[str]:
    """Numbers repeats, so a document's second chunk takes a place and gains nothing."""
    seen: Counter[str] = Counter()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if seen[name] == 1 else f"{name}{mark}{seen[name]}")
    return numbered


def _write_run(out: Path, tag: str, results: dict[str, Entry]) -> None:
    lines = (
        f"{'_'.join(key.split())} Q0 {'_'.join(document.split())} {rank} {1 / rank:.8f} {tag}\n"
        for key, entry in results.items()
        for rank, document in enumerate(_distinct(entry.order), 1)
    )
    (out / f"{tag}.trec").write_text("".join(lines), encoding="utf-8", errors="replace")
