"""Weaviate's own result types, with a report."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from weaviate.classes.query import GroupBy
from weaviate.outputs.query import Group, GroupByReturn, QueryReturn

from ..report import Report
from ..results import Hit, Ranking

P = TypeVar("P")
R = TypeVar("R")


class _Ranked:
    # No dataclass field: `asdict(response)` must not reveal what only the model was shown.
    ranking: Ranking[Any]
    """The same objects with their old and new ranks. It prints as a table."""

    def _ranked_by(self, ranking: Ranking[Any]) -> Self:
        self.ranking = ranking
        return self


@dataclass
class RerankedReturn(_Ranked, QueryReturn[P, R]):
    """A `QueryReturn` in the new order, with `metadata.rerank_score` filled."""

    report: Report = field(kw_only=True)


@dataclass
class RerankedGroupByReturn(_Ranked, GroupByReturn[P, R]):
    """A `GroupByReturn` whose groups follow their best hit, with `Group.rerank_score` filled."""

    report: Report = field(kw_only=True)


def _result(
    objects: list[Any], groups: dict[str, Any] | None, fetched: Any, ranking: Ranking[Any]
) -> Any:
    theirs: dict[str, Any] = {"objects": objects, "report": ranking.report}
    if hasattr(fetched, "query_profile"):  # Older clients have none.
        theirs["query_profile"] = fetched.query_profile
    if groups is None:
        return RerankedReturn(**theirs)._ranked_by(ranking)
    return RerankedGroupByReturn(groups=groups, **theirs)._ranked_by(ranking)


def scored(fetched: Any, ranking: Ranking[Any]) -> Any:
    for hit in ranking:
        hit.document.metadata.rerank_score = hit.score
    return _result([hit.document for hit in ranking], None, fetched, ranking)


def regrouped(fetched: Any, ranking: Ranking[Any], group_by: GroupBy) -> Any:
    """Group the page's hits as Weaviate groups its own."""
    copies: dict[object, list[Any]] = {}  # A list property can put an object in several groups.
    for member in fetched.objects:
        copies.setdefault(member.uuid, []).append(member)
    groups: dict[str, Group[Any, Any]] = {}
    for hit in ranking:
        for member in copies.get(hit.document.uuid, ()):
            name = member.belongs_to_group
            if name not in groups and len(groups) < group_by.number_of_groups:
                groups[name] = replace(fetched.groups[name], objects=[], rerank_score=hit.score)
            if name in groups and len(groups[name].objects) < group_by.objects_per_group:
                groups[name].objects.append(member)
                groups[name].number_of_objects = len(groups[name].objects)
    objects = [member for group in groups.values() for member in group.objects]
    kept = {member.uuid for member in objects}
    hits = [hit for hit in ranking if hit.document.uuid in kept]
    return _result(objects, groups, fetched, replace(ranking, hits=hits))


def untouched(fetched: Any, report: Report) -> Any:
    """Weaviate's own answer, with the report that says why."""
    hits = [
        Hit(index=n, document=item, rank=n + 1, score=1 / (n + 1))
        for n, item in enumerate(fetched.objects)
    ]
    return _result(
        fetched.objects, getattr(fetched, "groups", None), fetched, Ranking(hits, report)
    )
