"""What each `min_relevance` would have kept of the pages, so that a user can choose one."""

from collections.abc import Mapping
from dataclasses import dataclass

from .journal import Entry
from .judgments import Qrels

_THRESHOLDS = (0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9)


@dataclass(frozen=True)
class Threshold:
    min_relevance: float
    hits: float
    """The mean number that a page keeps."""
    precision: float | None
    """The share of those that are judged relevant."""
    recall: float | None
    """The share of the pages' relevant hits that are kept."""

    def cells(self) -> dict[str, str]:
        shares = {"Precision": self.precision, "Recall": self.recall}
        return {"min_relevance": f"{self.min_relevance:g}", "Hits kept": f"{self.hits:.1f}"} | {
            name: "" if share is None else f"{share:.2f}" for name, share in shares.items()
        }


def by_threshold(pages: Mapping[str, Entry], qrels: Qrels, relevant_from: int) -> list[Threshold]:
    """Over the hits that have a relevance. Empty if none has."""
    scored = {key: entry for key, entry in pages.items() if set(entry.relevance) - {None}}
    hits = [
        (relevance, qrels.get(key, {}).get(document, 0) >= relevant_from)
        for key, entry in scored.items()
        for document, relevance in zip(entry.order, entry.relevance, strict=False)
        if relevance is not None
    ]
    all_relevant = sum(is_relevant for _, is_relevant in hits)

    def at(threshold: float) -> Threshold:
        kept = [is_relevant for relevance, is_relevant in hits if relevance >= threshold]
        precision = sum(kept) / len(kept) if kept else None
        recall = sum(kept) / all_relevant if all_relevant else None
        return Threshold(threshold, len(kept) / len(scored), precision, recall)

    return [at(threshold) for threshold in _THRESHOLDS] if hits else []
