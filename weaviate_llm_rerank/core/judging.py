"""Play a strategy against the models, once for relevance and once for the instructions."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ..backends.base import Backend
from ..errors import ConfigError
from ..execution.executor import Run
from ..profiles import CHAT
from ..prompts.tasks import Brief, FirstTokenTask, Material, RankTask, ScoreTask
from ..strategies import STRATEGIES
from ..strategies.questions import Outcome, Plan, Question, Rounds, Verdict
from .options import Options
from .standing import Segment

_LEADERS = 5
_FIRST_TOKEN_WINDOW = 20


@dataclass(frozen=True)
class Panel:
    """Who is asked what, given the options and what each model can do."""

    strategy: str
    relevance: Brief | None
    preference: Brief | None
    review: Brief | None
    """Finds the cut in a round of its own, where the ranking could not mark it."""
    writer: Brief
    """Whoever can follow a plain request."""

    @classmethod
    def seat(cls, backend: Backend, judge: Backend | None, options: Options) -> "Panel":
        profile = backend.profile
        strategy = options["strategy"] or ("tournament" if profile.listwise else "pointwise")
        if profile.first_token and options["window"] > _FIRST_TOKEN_WINDOW:
            raise ConfigError(f"a first-token model reads at most {_FIRST_TOKEN_WINDOW} passages")
        ranker = Brief(backend=backend, profile=profile)
        writer = _plain_brief(judge or backend)
        if strategy == "pointwise" and not profile.pointwise:
            ranker = _plain_brief(backend)
        elif strategy != "pointwise" and not profile.listwise:
            raise ConfigError(f"this model judges one passage at a time, so not by {strategy!r}")

        instructions, cut = (options["instructions"] or "").strip(), options["strictness"]
        if instructions and strategy != "pointwise" and not writer.profile.listwise:
            raise ConfigError(f"the judge cannot rank lists, which {strategy!r} needs")
        if options["explain"] and not writer.profile.listwise:
            raise ConfigError("this model cannot explain: give the reranker a chat model as judge=")

        guarded = options["guard"] > 0 and bool(instructions or options["rules"])
        can_mark = strategy == "pointwise" or (
            profile.follows_instructions and strategy != "pairwise"
        )
        if can_mark and (guarded or options["autocut"]):
            only_relevant = options["autocut"] and not options["min_results"]
            ranker = replace(
                ranker,
                cut=cut,
                stops_at_cut=bool(instructions) or only_relevant,
                names_all_relevant=bool(instructions),
            )
        reviewer = replace(writer, cut=cut, stops_at_cut=True, names_all_relevant=True)
        return cls(
            strategy,
            relevance=ranker if guarded or ranker.cut or not instructions else None,
            preference=replace(writer, instructions=instructions) if instructions else None,
            review=reviewer if options["autocut"] and not can_mark else None,
            writer=writer,
        )

    def identity(self) -> list[object]:
        """All that can change a verdict, for the cache's key."""
        briefs = (self.relevance, self.preference, self.review)
        return [self.strategy, *(b and {**vars(b), "backend": b.backend.name} for b in briefs)]


def _plain_brief(backend: Backend) -> Brief:
    profile = backend.profile
    if not profile.follows_instructions:
        profile = replace(CHAT, listwise=profile.listwise and CHAT.listwise)
    return Brief(backend=backend, profile=profile)


class _Track:
    """A strategy in progress, and what its verdicts have said about relevance."""

    def __init__(self, rounds: Rounds[Outcome], brief: Brief, *, one_by_one: bool) -> None:
        self.brief = brief
        self.questions: list[Question] = []
        self.outcome = Outcome([], 0)
        self.irrelevant: set[int] = set()
        self.repaired = False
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
            self.repaired |= verdict.repaired
            if verdict.relevant is None:
                votes.update(verdict.named)
            else:
                votes.update({p: 1 if p in verdict.relevant else -1 for p in question.passages})
        # The latest round decides, and a tie keeps the passage.
        self.irrelevant -= votes.keys()
        self.irrelevant |= {passage for passage, balance in votes.items() if balance < 0}
        self._advance(lambda: self._rounds.send(verdicts))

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
            track.tell(list(islice(verdicts, len(track.questions))))


def _review(order: list[int], size: int) -> Rounds[Outcome]:
    yield [Question(tuple(order[start : start + size])) for start in range(0, len(order), size)]
    return Outcome(order, len(order))


async def judge_segment(
    run: Run, material: Material, panel: Panel, pool: list[int], plan: Plan
) -> Segment:
    tracks = [
        _Track(
            STRATEGIES[panel.strategy](pool, replace(plan, finds_cut=bool(brief.cut))),
            brief,
            one_by_one=panel.strategy == "pointwise",
        )
        for brief in (panel.relevance, panel.preference)
        if brief
    ]
    failures = len(run.failures)
    await _play(run, material, tracks)
    relevance, settled = tracks[0], tracks[-1].outcome.settled
    order = list(dict.fromkeys(tracks[-1].outcome.order[:settled] + relevance.outcome.order))

    judged, irrelevant = (
        relevance.outcome.order[: relevance.outcome.settled + 1],
        relevance.irrelevant,
    )
    if panel.review and len(run.failures) == failures:
        judged = order[: max(settled + 1, plan.window)]
        one_by_one = not panel.review.profile.listwise
        rounds = _review(judged, 1 if one_by_one else plan.window)
        tracks.append(_Track(rounds, panel.review, one_by_one=one_by_one))
        await _play(run, material, tracks)
        irrelevant = tracks[-1].irrelevant

    cut = None
    if not irrelevant.isdisjoint(judged):
        # Relevance ends among the leaders, so whatever lost to them is irrelevant too.
        relevant = set(judged) - irrelevant
        irrelevant, cut = set(pool) - relevant, len(relevant)
    order.sort(key=irrelevant.__contains__)
    leaders = [p for p in relevance.outcome.order if p not in irrelevant][:_LEADERS]
    return Segment(
        order=order,
        settled=max(settled, cut or 0, order.index(leaders[0]) + 1 if leaders else 0),
        cut=cut,
        leaders=leaders,
        repaired=any(track.repaired for track in tracks),
    )
