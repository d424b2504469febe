"""A *pass* is one run of a strategy with one prompt. Several passes can share their rounds."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from ..backends.base import Backend
from ..errors import BadReplyError
from ..judgments import Judgment, Window, irrelevant_after, mean_relevance
from ..llm.scoring import Scoring
from ..outcome import Outcome, Problems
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
    relevance: Mapping[int, float] = field(default_factory=dict)
    """Each passage's first reading. A later round changes only its place."""
    irrelevant: frozenset[int] = frozenset()
    is_answered: bool = False
    is_scored: bool = False
    """Every reply of the first round gave scores."""
    repaired: bool = False
    problems: Problems = ()

    @property
    def top(self) -> list[int]:
        return self.ranked.order[: self.ranked.ranked_depth]

    def after(
        self, windows: Sequence[Window], judgments: Sequence[Judgment | None], spec: PromptSpec
    ) -> "Pass":
        """What is known after one more round."""
        given = [judgment for judgment in judgments if judgment]
        relevance = {**mean_relevance(given), **self.relevance}
        irrelevant = self.irrelevant
        if not self.is_scored:  # After scores, a final is not asked what is relevant.
            irrelevant = irrelevant_after(irrelevant, windows, judgments)
        if spec.cut or spec.instructions:
            weak = {passage for passage, value in relevance.items() if value < spec.threshold}
            irrelevant = irrelevant.difference(relevance) | weak
        all_scored = bool(given) and all(judgment.relevance for judgment in given)
        return replace(
            self,
            relevance=relevance,
            irrelevant=irrelevant,
            is_answered=self.is_answered or bool(given),
            is_scored=self.is_scored if self.is_answered else all_scored,
            repaired=self.repaired or any(judgment.repaired for judgment in given),
        )


Running = Generator[list[tuple[Backend, Task[Judgment]]], Sequence[Judgment | None], Pass]


def start(
    query: QueryContext, inputs: PromptInputs, role: Role, rounds: Rounds[Ranked], *, by_score: bool
) -> Running:
    """Turns a strategy's windows into tasks, and notes what their judgments say of relevance."""
    kind, so_far = _kind_of_task(role.spec, by_score=by_score), Pass(Ranked([], 0))
    scoring = query.scheduler.learnt_of(role.backend).scoring
    try:
        windows = next(rounds)
        while True:
            spec = _spec_for(role.spec, windows, so_far)
            spec = replace(spec, keeps_to_scale=scoring.keeps_to_scale)
            judgments = yield [(role.backend, kind(inputs, spec, window)) for window in windows]
            if by_score and _has_one_score(judgments, can_cut=bool(spec.cut)):
                error = BadReplyError("the model gave every passage the same score")
                so_far = replace(so_far, problems=(query.scheduler.failure(error),))
                judgments = [None] * len(windows)
            if role.spec.scores:
                _check_steadiness(scoring, spec, so_far.relevance, windows, judgments)
            so_far = so_far.after(windows, judgments, role.spec)
            windows = rounds.send(judgments)
    except StopIteration as end:
        return replace(so_far, ranked=end.value)


def _kind_of_task(spec: PromptSpec, *, by_score: bool) -> type[Task[Judgment]]:
    if by_score:
        return ScorerTask if spec.profile == SCORER else PointwiseTask
    if spec.profile.first_token:
        return FirstTokenTask
    return ScoredTask if spec.profile.gives_scores else RankTask


def _spec_for(spec: PromptSpec, windows: Sequence[Window], so_far: Pass) -> PromptSpec:
    """A final gives an order, which is shorter and no worse, unless it has more to find out."""
    if not so_far.is_answered:
        return spec
    if not so_far.is_scored:
        return replace(spec, scores=False)
    are_known = all(p in so_far.relevance for window in windows for p in window.passages)
    return replace(spec, scores=False, cut=None) if are_known and not spec.instructions else spec


def _check_steadiness(
    scoring: Scoring,
    spec: PromptSpec,
    earlier: Mapping[int, float],
    windows: Sequence[Window],
    judgments: Sequence[Judgment | None],
) -> None:
    """Any passages that are read a second time show how far the first scores can be trusted."""
    first = dict(earlier)
    for window, judgment in zip(windows, judgments, strict=True):
        if judgment and (judgment.relevance or not spec.instructions):
            scoring.compare(first, judgment, window.passages)
            first.update({p: value for p, value in judgment.relevance.items() if p not in first})


def _has_one_score(judgments: Sequence[Judgment | None], *, can_cut: bool) -> bool:
    """One score for different passages is no ranking, and hints that the model saw none of them."""
    given = [judgment for judgment in judgments if judgment]
    scores = [score for judgment in given for score in judgment.merit.values()]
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
