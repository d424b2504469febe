"""Get the model's judgments on one pool, and combine them into a segment.

A *pass* is one run of a strategy with one prompt. A plain query takes one pass. Others take more:

1. With instructions, a pass by preference runs beside the pass by relevance. They share their
   rounds, so it adds no waiting. Preference gives the order; relevance says what is
   irrelevant, and which passage the guard protects.
2. A model that can only rank cannot say what is relevant, so for autocut a review reads the pool.
3. Irrelevant passages may have taken places on the page. If so, a last pass ranks the relevant ones
   that they kept out.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ..backends.base import Backend
from ..errors import BadReplyError
from ..judgments import Judgment, Window, irrelevant_after
from ..outcome import Outcome, Problem
from ..plan import Role
from ..prompts.judging_tasks import FirstTokenTask, RankTask, ScoreTask
from ..prompts.tasks import PromptInputs, Task
from ..query import QueryContext
from ..strategies.base import Ranked, Rounds, Settings
from .paging import Segment

_LEADERS = 5
"""The guard needs more than one, since a rule may bury the best."""


@dataclass(frozen=True)
class _Pass:
    ranked: Ranked
    irrelevant: frozenset[int]
    is_answered: bool
    repaired: bool

    @property
    def top(self) -> list[int]:
        return self.ranked.order[: self.ranked.ranked_depth]


_Running = Generator[
    list[tuple[Backend, Task[Judgment]]], Sequence[Judgment | None], Outcome[_Pass]
]


async def judge_segment(
    query: QueryContext, inputs: PromptInputs, pool: list[int], settings: Settings
) -> Outcome[Segment | None]:
    """`None` if the model gave no judgment at all."""
    plan = query.plan

    def ranking(role: Role, passages: list[int], depth: int) -> _Running:
        own = replace(settings, depth=depth, finds_cut=bool(role.spec.cut))
        by_score = plan.strategy.asks_for == "score"
        return _pass(query, inputs, role, plan.strategy.rounds(passages, own), by_score=by_score)

    roles = [role for role in (plan.relevance, plan.preference) if role]
    done = await _side_by_side(query, [ranking(role, pool, settings.depth) for role in roles])
    by_relevance, for_page = done.value[0], done.value[-1]  # The same, unless there are two roles.
    if not any(each.is_answered for each in done.value) and done.failed:
        return Outcome(None, done.problems)

    marking = by_relevance
    if plan.review and not done.failed:
        size = settings.window if plan.review.spec.profile.listwise else 1
        review = _pass(query, inputs, plan.review, _review(pool, size), by_score=size == 1)
        done = await _side_by_side(query, [review], after=done)
        marking = done.value[-1]
    irrelevant, cut = _where_relevance_ends(marking, pool)

    top = [passage for passage in for_page.top if passage not in irrelevant]
    kept_out = sorted(set(pool) - irrelevant - set(top))
    if len(top) < settings.depth and len(kept_out) > 1 and not done.failed:
        missing = min(settings.depth - len(top), len(kept_out))
        done = await _side_by_side(query, [ranking(roles[-1], kept_out, missing)], after=done)
        top += done.value[-1].top

    best_first = dict.fromkeys([*top, *for_page.top, *by_relevance.ranked.order])
    order = sorted(best_first, key=irrelevant.__contains__)
    leaders = [p for p in by_relevance.ranked.order if p not in irrelevant][:_LEADERS]
    if not (plan.is_guarded and by_relevance.is_answered):
        leaders = []
    # No later segment may cut the passage that the guard has shown.
    depth = max(len(top), len(for_page.top), *(order.index(best) + 1 for best in leaders[:1]))
    repaired = any(each.repaired for each in done.value)
    segment = Segment(
        order=order, ranked_depth=depth, cut=cut, leaders=tuple(leaders), repaired=repaired
    )
    return Outcome(segment, done.problems)


def _where_relevance_ends(marking: _Pass, pool: list[int]) -> tuple[frozenset[int], int | None]:
    """The irrelevant passages, and the number of relevant ones if their end was reached."""
    leading = set(marking.ranked.order[: marking.ranked.ranked_depth + 1])
    if leading.isdisjoint(marking.irrelevant):
        return marking.irrelevant, None
    # Relevance ends among the leaders, so whatever lost to them is irrelevant too.
    relevant = leading - marking.irrelevant
    return frozenset(pool) - relevant, len(relevant)


def _review(pool: list[int], size: int) -> Rounds[Ranked]:
    yield [Window(tuple(pool[start : start + size])) for start in range(0, len(pool), size)]
    return Ranked(pool, len(pool))


def _pass(
    query: QueryContext, inputs: PromptInputs, role: Role, rounds: Rounds[Ranked], *, by_score: bool
) -> _Running:
    """Turns a strategy's windows into tasks, and notes what their judgments say of relevance."""
    kind = ScoreTask if by_score else FirstTokenTask if role.spec.profile.first_token else RankTask
    irrelevant, problems, given = frozenset[int](), list[Problem](), list[Judgment]()
    try:
        windows = next(rounds)
        while True:
            judgments = yield [
                (role.backend, kind(inputs, role.spec, window)) for window in windows
            ]
            if _has_one_score(inputs, judgments, can_cut=bool(role.spec.cut)):
                error = BadReplyError("the model gave every passage the same score")
                problems.append(query.scheduler.failure(error))
                judgments = [None] * len(windows)
            given += filter(None, judgments)
            irrelevant = irrelevant_after(irrelevant, windows, judgments)
            windows = rounds.send(judgments)
    except StopIteration as end:
        repaired = any(judgment.repaired for judgment in given)
        return Outcome(_Pass(end.value, irrelevant, bool(given), repaired), tuple(problems))


def _has_one_score(
    inputs: PromptInputs, judgments: Sequence[Judgment | None], *, can_cut: bool
) -> bool:
    """One score for different passages is no ranking, and hints that the model saw none of them."""
    given = [judgment for judgment in judgments if judgment]
    scores = {inputs.passages[p]: score for each in given for p, score in each.relevance.items()}
    if len(scores) < 2 or len(set(scores.values())) > 1:
        return False
    # Equal grades can still say that all is relevant, or that nothing is.
    return not (given[0].is_coarse and (can_cut or not any(scores.values())))


async def _side_by_side(
    query: QueryContext, passes: list[_Running], after: Outcome[list[_Pass]] | None = None
) -> Outcome[list[_Pass]]:
    """Run passes in shared rounds, and add their results to those that came before."""
    earlier, problems = after or Outcome(list[_Pass]())
    told: dict[_Running, Any] = dict.fromkeys(passes)  # Sending `None` starts a generator.
    results: dict[_Running, _Pass] = {}
    while True:
        asked = {}
        for running, judgments in told.items():
            try:
                asked[running] = running.send(judgments)
            except StopIteration as end:
                results[running] = end.value.value
                problems += end.value.problems
        if not asked:
            return Outcome([*earlier, *(results[running] for running in passes)], problems)
        answers = await query.scheduler.round([task for tasks in asked.values() for task in tasks])
        problems += answers.problems
        each = iter(answers.value)
        told = {running: list(islice(each, len(tasks))) for running, tasks in asked.items()}
