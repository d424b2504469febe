"""Print results for people or for programs."""

import json
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.text import Text

from ..report import DEGRADED_STATUSES
from ..results import Hit, Ranking

DEGRADED = 3
"""The exit code when results were printed, but some or all of the model's calls failed."""


def print_json(value: object) -> None:
    print(json.dumps(value, default=str, indent=2))


def hit_as_json(hit: Hit[Any]) -> dict[str, object]:
    document = hit.document
    if hasattr(document, "uuid"):
        document = {"uuid": document.uuid, "properties": document.properties}
    fields = ("rank", "first_stage_rank", "index", "score", "relevance", "rules", "reason")
    return {name: getattr(hit, name) for name in fields} | {"document": document}


def ranking_as_json(after: Ranking[Any], before: Ranking[Any] | None = None) -> dict[str, object]:
    earlier = {} if before is None else {"before": [hit_as_json(hit) for hit in before]}
    return {
        **earlier,
        "results": [hit_as_json(hit) for hit in after],
        "report": asdict(after.report),
    }


def show(after: Ranking[Any], before: Ranking[Any] | None = None) -> None:
    console = Console(highlight=False)
    if before is not None:
        console.print("Before", style="bold")
        for hit in before:
            console.print(Text(f"{hit.rank:>5}  {hit.preview}"), no_wrap=True, overflow="ellipsis")
        console.print("After", style="bold")
    console.print(after)


def exit_code(ranking: Ranking[Any]) -> int:
    return DEGRADED if ranking.report.status in DEGRADED_STATUSES else 0


def present(after: Ranking[Any], before: Ranking[Any] | None = None, *, as_json: bool) -> int:
    """Print a command's one ranking, and give its exit code."""
    if as_json:
        print_json(ranking_as_json(after, before))
    else:
        show(after, before)
    return exit_code(after)
