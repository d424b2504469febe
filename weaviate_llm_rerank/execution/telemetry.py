"""OpenTelemetry spans and metrics. They carry counts and causes, never text."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import metrics, trace

_tracer = trace.get_tracer("weaviate_llm_rerank")
_meter = metrics.get_meter("weaviate_llm_rerank")

duration = _meter.create_histogram("llm_rerank.duration", "s", "Time for a query, by status")
calls = _meter.create_counter("llm_rerank.calls", "{call}", "Requests sent to a model")
tokens = _meter.create_counter("llm_rerank.tokens", "{token}", "Tokens, by direction")
cost = _meter.create_counter("llm_rerank.cost", "USD", "Money spent, where the price is known")


@contextmanager
def span(name: str) -> Iterator[trace.Span]:
    """A span that records an error's type only, since a user's function may put text in it."""
    with _tracer.start_as_current_span(
        name, record_exception=False, set_status_on_exception=False
    ) as current:
        try:
            yield current
        except Exception as error:
            current.set_status(trace.StatusCode.ERROR)
            current.set_attribute("error.type", type(error).__name__)
            raise
