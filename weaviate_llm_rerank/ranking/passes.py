"""A *pass* is one run of a strategy with one prompt. Several passes can share their rounds."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ..backends.base import Backend
from ..errors import BadReplyError
from ..judgments import Judgment, Window, irrelevant_after, mean_relevance
from ..outcome import Outcome, Problem, Problems
from ..plan import Role
from ..prompts.judging_tasks import FirstTokenTask, PointwiseTask, RankTask, ScorerTask
from ..prompts.profiles import SCORER
from ..prompts.scored_task import ScoredTask
from ..prompts.tasks import PromptInputs, PromptSpec, Task
from ..query import QueryContext
from ..strategies.base import Ranked, Rounds


@dataclass(frozen=True)
class Pass:
    ranked: Ranked
    relevance: Mapping[int, float]
    """From the first round. A later one changes only the order."""
    irrelevant: frozenset[int]
    is_answered: bool
    is_scored: bool
    """Every reply of the first round gave scores."""
    repaired: bool
    problems: Problems

    @property
    def top(self) -> list[int]:
        return self.ranked.order[: self.ranked.ranked_depth]


Running = Generator[list[tuple[Backend, Task[Judgment]]], Sequence[Judgment | None], Pass]


def start(
    query: QueryContext, inputs: PromptInputs, role: Role, rounds: Rounds[Ranked], *, by_score: bool
) -> Running:
    """Turns a strategy's windows into tasks, and notes what their judgments say of relevance."""
    kind, spec = _kind_of_task(role.spec, by_score=by_score), role.spec
    relevance, irrelevant, is_scored = dict[int, float](), frozenset[int](), False
    problems, given = list[Problem](), list[Judgment]()
    try:
        windows = next(rounds)
        while True:
            judgments = yield [(role.backend, kind(inputs, spec, window)) for window in windows]
            if by_score and _has_one_score(judgments, can_cut=bool(spec.cut)):
                error = BadReplyError("the model gave every passage the same score")
                problems.append(query.scheduler.failure(error))
                judgments = [None] * len(windows)
            if role.spec.scores:
                _check_steadiness(query, role, relevance, windows, judgments)
            if not is_scored:
                irrelevant = irrelevant_after(irrelevant, windows, judgments)
            if not given and (answered := list(filter(None, judgments))):
                relevance = mean_relevance(answered)
                is_scored = all(judgment.relevance for judgment in answered)
                spec = _for_later_rounds(spec, is_scored=is_scored and all(judgments))
            if role.spec.cut or role.spec.instructions:
                weak = {p for p, value in relevance.items() if value < spec.threshold}
                irrelevant = irrelevant.difference(relevance) | weak
            given += filter(None, judgments)
            windows = rounds.send(judgments)
    except StopIteration as end:
        repaired = any(judgment.repaired for judgment in given)
        return Pass(
            end.value, relevance, irrelevant, bool(given), is_scored, repaired, tuple(problems)
        )


def _kind_of_task(spec: PromptSpec, *, by_score: bool) -> type[Task[Judgment]]:
    if by_score:
        return ScorerTask if spec.profile == SCORER else PointwiseTask
    if spec.profile.first_token:
        return FirstTokenTask
    return ScoredTask if spec.profile.gives_scores else RankTask


def _for_later_rounds(spec: PromptSpec, *, is_scored: bool) -> PromptSpec:
    """A final gives an order, which is shorter and no worse. Only fit needs scores again."""
    if not is_scored:
        return replace(spec, scores=False)
    return spec if spec.instructions else replace(spec, scores=False, cut=None)


def _check_steadiness(
    query: QueryContext,
    role: Role,
    earlier: Mapping[int, float],
    windows: Sequence[Window],
    judgments: Sequence[Judgment | None],
) -> None:
    """Any passages that are read a second time show how far the first scores can be trusted."""
    steadiness, first = query.scheduler.learnt_of(role.backend).steadiness, dict(earlier)
    for window, judgment in zip(windows, judgments, strict=True):
        if judgment and (judgment.relevance or not role.spec.instructions):
            steadiness.compare(first, judgment, window.passages)
            first.update({p: value for p, value in judgment.relevance.items() if p not in first})


def _has_one_score(judgments: Sequence[Judgment | None], *, can_cut: bool) -> bool:
    """One score for different passages is no ranking, and hints that the model saw none of them."""
    given = [judgment for judgment in judgments if judgment]
    scores = [score for judgment in given for score in judgment.relevance.values()]
    if len(scores) < 2 or len(set(scores)) > 1:
        return False
    # Equal grades can still say that all is relevant, or that nothing is.
    return not (given[0].is_coarse and (can_cut or not any(scores)))


async def side_by_side(query: QueryContext, *passes: Running) -> Outcome[list[Pass]]:
    """Run passes in shared rounds."""
    told: dict[Running, Any] = dict.fromkeys(passes)  # Sending `None` starts a generator.
    results: dict[Running, Pass] = {}
    problems: Problems = ()
    while True:
        asked = {}
        for running, judgments in told.items():
            try:
                asked[running] = running.send(judgments)
            except StopIteration as end:
                results[running] = end.value
                problems += results[running].problems
        if not asked:
            return Outcome([results[running] for running in passes], problems)
        answers = await query.scheduler.round([task for tasks in asked.values() for task in tasks])
        problems += answers.problems
        each = iter(answers.value)
        told = {running: list(islice(each, len(tasks))) for running, tasks in asked.items()}
