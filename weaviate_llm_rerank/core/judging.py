"""Play a strategy against the models, once for relevance and once for the instructions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from ..errors import BadReplyError
from ..execution.executor import Run
from ..prompts.tasks import Brief, Material
from ..prompts.verdict_tasks import FirstTokenTask, RankTask, ScoreTask
from ..strategies import STRATEGIES
from ..strategies.questions import Outcome, Plan, Question, Rounds, Verdict
from .panel import Panel
from .standing import Segment

_LEADERS = 5


class _Track:
    """A strategy in progress, and what its verdicts have said about relevance."""

    def __init__(self, rounds: Rounds[Outcome], brief: Brief, *, one_by_one: bool) -> None:
        self.brief = brief
        self.questions: list[Question] = []
        self.outcome = Outcome([], 0)
        self.irrelevant: set[int] = set()
        self.repaired = False
        self.was_answered = False
        listwise = FirstTokenTask if brief.profile.first_token else RankTask
        self.kind: type[ScoreTask | FirstTokenTask | RankTask] = (
            ScoreTask if one_by_one else listwise
        )
        self._rounds = rounds
        self._advance(rounds.__next__)

    def tell(self, verdicts: Sequence[Verdict | None]) -> None:
        votes: Counter[int] = Counter()
        for question, verdict in zip(self.questions, verdicts, strict=True):
            if verdict is None:
                continue
            self.was_answered = True
            self.repaired |= verdict.repaired
            if verdict.relevant is None:
                votes.update(verdict.named)
            else:
                votes.update({p: 1 if p in verdict.relevant else -1 for p in question.passages})
        # The latest round decides, and a tie keeps the passage.
        self.irrelevant -= votes.keys()
        self.irrelevant |= {passage for passage, balance in votes.items() if balance < 0}
        self._advance(lambda: self._rounds.send(verdicts))

    def verdict_on(self, pool: list[int]) -> tuple[set[int], int | None]:
        """The irrelevant passages, and the number of relevant ones if their end was reached."""
        leading = set(self.outcome.order[: self.outcome.settled + 1])
        if leading.isdisjoint(self.irrelevant):
            return self.irrelevant, None
        # Relevance ends among the leaders, so whatever lost to them is irrelevant too.
        relevant = leading - self.irrelevant
        return set(pool) - relevant, len(relevant)

    def _advance(self, step: Callable[[], list[Question]]) -> None:
        try:
            self.questions = step()
        except StopIteration as finished:
            self.questions, self.outcome = [], finished.value


async def _play(run: Run, material: Material, tracks: Sequence[_Track]) -> None:
    """Tracks share their rounds, so a second one adds no waiting."""
    while playing := [track for track in tracks if track.questions]:
        tasks = [t.kind(material, t.brief, question) for t in playing for question in t.questions]
        is_last = all(task.question.is_last for task in tasks)
        verdicts = iter(await run.round(tasks, is_last=is_last))
        for track in playing:
            told = list(islice(verdicts, len(track.questions)))
            if _tells_nothing(material, track.brief, told):
                run.verdicts -= sum(map(bool, told))
                run.fail(BadReplyError("the model gave every passage the same score"))
                told = [None] * len(told)
            track.tell(told)


def _tells_nothing(material: Material, brief: Brief, verdicts: Sequence[Verdict | None]) -> bool:
    """One score for different passages is no ranking, and hints that the model saw none of them."""
    scored = [verdict for verdict in verdicts if verdict and verdict.score is not None]
    passages = {material.passages[verdict.named[0]] for verdict in scored}
    if len(passages) < 2 or len({verdict.score for verdict in scored}) > 1:
        return False
    # Equal grades can still say that all is relevant, or that nothing is.
    return not (scored[0].is_coarse and (brief.cut or scored[0].score == 0))


async def _review(
    run: Run, material: Material, brief: Brief, pool: list[int], window: int
) -> _Track:
    """Ask of the whole pool what is relevant, in one round."""
    size = window if brief.profile.listwise else 1

    def rounds() -> Rounds[Outcome]:
        yield [Question(tuple(pool[start : start + size])) for start in range(0, len(pool), size)]
        return Outcome(pool, len(pool))

    review = _Track(rounds(), brief, one_by_one=size == 1)
    await _play(run, material, [review])
    return review


async def judge_segment(
    run: Run, material: Material, panel: Panel, pool: list[int], plan: Plan
) -> Segment:
    def start(brief: Brief) -> _Track:
        rounds = STRATEGIES[panel.strategy](pool, replace(plan, finds_cut=bool(brief.cut)))
        return _Track(rounds, brief, one_by_one=panel.strategy == "pointwise")

    failures = len(run.failures)
    tracks = [start(brief) for brief in (panel.relevance, panel.preference) if brief]
    relevance, ranking = tracks[0], tracks[-1]  # One and the same, without instructions or guard.
    await _play(run, material, tracks)
    marking = relevance
    if panel.review and len(run.failures) == failures:
        marking = await _review(run, material, panel.review, pool, plan.window)

    irrelevant, cut = marking.verdict_on(pool)
    ranked = ranking.outcome.order[: ranking.outcome.settled]
    order = sorted(dict.fromkeys(ranked + relevance.outcome.order), key=irrelevant.__contains__)
    settled = len(ranked)
    if marking is not relevance and cut and cut > (kept := len(set(ranked) - irrelevant)):
        settled = max(1, kept)  # The review found relevant passages that are not yet ranked.
    leaders = [p for p in relevance.outcome.order if p not in irrelevant][:_LEADERS]
    if not (panel.is_guarded and relevance.was_answered):
        leaders = []
    elif leaders:  # No later segment may cut the passage that the guard has shown.
        settled = max(settled, order.index(leaders[0]) + 1)
    repaired = any(track.repaired for track in (*tracks, marking))
    return Segment(order=order, settled=settled, cut=cut, leaders=leaders, repaired=repaired)
