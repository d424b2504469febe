"""What happened to a query."""

import logging
from dataclasses import dataclass
from typing import Literal

from opentelemetry import trace

from ..execution import telemetry

logger = logging.getLogger("weaviate_llm_rerank")

Status = Literal["ok", "repaired", "partial", "fallback", "skipped"]
DEGRADED_STATUSES = ("partial", "fallback")


@dataclass(frozen=True, kw_only=True)
class Report:
    status: Status
    reason: str | None
    """Why the status is not "ok", or something else worth knowing."""
    calls: int
    """Requests sent to a model, retries included."""
    rounds: int
    input_tokens: int
    output_tokens: int
    tokens_estimated: bool
    cost: float | None
    """US dollars, or `None` if the price is unknown."""
    seconds: float
    cached: bool
    """Every verdict came from the cache, or from an equal query that was in flight."""
    guard_acted: bool
    cut: bool
    """Autocut was applied. It is not after a failure."""

    def __str__(self) -> str:
        about = "~" if self.tokens_estimated else ""
        parts = [
            f"{self.status} ({self.reason})" if self.reason else self.status,
            f"{self.seconds:.2f} s",
            "cached"
            if self.cached
            else f"{_some(self.calls, 'call')} in {_some(self.rounds, 'round')}",
            f"{about}{self.input_tokens:,} tokens in, {about}{self.output_tokens:,} out",
            f"${self.cost:.4f}" if self.cost else "",
            "the guard kept the best answer up" if self.guard_acted else "",
        ]
        return "; ".join(filter(None, parts))


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def publish(report: Report) -> None:
    """Log the report, and hand it to OpenTelemetry."""
    is_degraded = report.status in DEGRADED_STATUSES
    logger.log(logging.WARNING if is_degraded else logging.DEBUG, "rerank: %s", report)
    trace.get_current_span().set_attributes(
        {f"llm_rerank.{name}": value for name, value in vars(report).items() if value is not None}
    )
    telemetry.duration.record(report.seconds, {"status": report.status, "cached": report.cached})
    telemetry.calls.add(report.calls)
    telemetry.tokens.add(report.input_tokens, {"direction": "input"})
    telemetry.tokens.add(report.output_tokens, {"direction": "output"})
    telemetry.cost.add(report.cost or 0)
