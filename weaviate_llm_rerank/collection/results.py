"""Weaviate's own result types, with a report."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from weaviate.outputs.query import Group, GroupByReturn, QueryReturn

from ..core.ranking import Hit, Ranking
from ..core.report import Report

P = TypeVar("P")
R = TypeVar("R")


@dataclass(kw_only=True)
class _Reranked:
    report: Report
    ranking: Ranking[Any] = field(repr=False)
    """The same objects with their old and new ranks. It prints as a table."""


@dataclass
class RerankedReturn(_Reranked, QueryReturn[P, R]):
    """A `QueryReturn` in the new order, with `metadata.rerank_score` filled."""


@dataclass
class RerankedGroupByReturn(_Reranked, GroupByReturn[P, R]):
    """A `GroupByReturn` whose groups follow their best hit, with `Group.rerank_score` filled."""


def scored(fetched: Any, ranking: Ranking[Any]) -> RerankedReturn[Any, Any]:
    for hit in ranking:
        hit.document.metadata.rerank_score = hit.score
    objects = [hit.document for hit in ranking]
    return RerankedReturn(objects, fetched.query_profile, report=ranking.report, ranking=ranking)


def regrouped(fetched: Any, ranking: Ranking[Any], most: int) -> RerankedGroupByReturn[Any, Any]:
    copies: dict[object, list[Any]] = {}  # A list property can put an object in several groups.
    for member in fetched.objects:
        copies.setdefault(member.uuid, []).append(member)
    groups: dict[str, Group[Any, Any]] = {}
    shown: list[Hit[Any]] = []
    for hit in ranking:
        for member in copies[hit.document.uuid]:
            name = member.belongs_to_group
            if name not in groups and len(groups) < most:
                groups[name] = replace(fetched.groups[name], objects=[], rerank_score=hit.score)
            if name in groups:
                groups[name].objects.append(member)
                groups[name].number_of_objects = len(groups[name].objects)
                shown += [] if shown and shown[-1] is hit else [hit]
    return RerankedGroupByReturn(
        [member for group in groups.values() for member in group.objects],
        groups,
        fetched.query_profile,
        report=ranking.report,
        ranking=replace(ranking, hits=shown),
    )


def distinct(objects: Sequence[Any]) -> list[Any]:
    first: dict[object, Any] = {}
    for item in objects:
        first.setdefault(item.uuid, item)
    return list(first.values())


def untouched(fetched: Any, report: Report) -> Any:
    """Weaviate's own answer, with the report that says why."""
    hits = [Hit(index=n, document=item, rank=n + 1) for n, item in enumerate(fetched.objects)]
    ours: dict[str, Any] = {"report": report, "ranking": Ranking(hits, report)}
    if hasattr(fetched, "groups"):
        return RerankedGroupByReturn(fetched.objects, fetched.groups, fetched.query_profile, **ours)
    return RerankedReturn(fetched.objects, fetched.query_profile, **ours)
