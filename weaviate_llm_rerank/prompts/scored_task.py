"""Ask a chat model how relevant a window's best passages are, and read its scores."""

from dataclasses import replace

from ..errors import BadReplyError
from ..judgments import Judgment
from .judging_tasks import RankTask
from .messages import Fit, Reply, Request
from .read_ranking import read_ranking
from .read_scored import Scored, ScoredReading, as_order, read_scored
from .tasks import Form

_FLOOR = 30
"""Of passages that a capable model scored lower, NIST's judges found 1% relevant."""
_TOKENS_PER_FIGURE = 4
_FIT_WEIGHT = 2 / 3
"""With instructions, how much of a relevant passage's place its fit decides."""

_RELEVANCE_SCALE = (
    "90 and up is just what the query seeks, 60 a partial answer, 30 on the topic but no answer"
)
_FIT_SCALE = "90 and up suits them fully, 50 is neutral or unknown, 10 goes against them"


class ScoredTask(RankTask):
    """Where `spec.scores` is off, or the model cannot score, it asks for a plain order instead."""

    @property
    def _floor(self) -> int:
        return min(_FLOOR, int(100 * self.spec.threshold))

    @property
    def _most(self) -> int:
        """With instructions any relevant passage may come first, so all are named."""
        return self._size if self.spec.instructions else self._count

    def _request(self, lines: list[str], fit: Fit) -> Request:
        if not (self.spec.scores and fit.scores):
            return super()._request(lines, fit)
        most, figures = self._most, 2 if self.spec.instructions else 1
        which = "every passage that scores" if most == self._size else f"the top {most} that score"
        task = f"Score the passages from 0 to 99 for relevance: {_RELEVANCE_SCALE}. "
        if self.spec.instructions:
            task += (
                f"Leave the preferences out of that score, and give a second for fit to them: "
                f"{_FIT_SCALE}. "
            )
        form = "number:relevance:fit" if self.spec.instructions else "number:score"
        task += (
            f"Use the whole range. Reply only with {which} {self._floor} or more"
            f"{' for relevance' if self.spec.instructions else ''}, best first, as {form} with "
            "spaces between, or NONE."
        )
        entry = f"({'|'.join(map(str, range(1, self._size + 1)))})" + ":[1-9]?[0-9]" * figures
        return Request(
            prompt=self._listwise(lines, task),
            max_tokens=_TOKENS_PER_FIGURE * (1 + figures) * most + 3 + fit.extra_output,
            pattern=f" ?(NONE|{entry}( {entry}){{0,{most - 1}}})",
        )

    def is_answered(self, reply: Reply) -> bool:
        reading = self._reading(reply)
        if reading is None:
            return super().is_answered(reply)
        return reading.is_clean and len(reading.passages) >= self._most

    def form_of(self, reply: Reply) -> Form | None:
        if not self.spec.scores:
            return None
        if reading := self._reading(reply):
            return Form("scores", is_enough=_has_scores(reading) or not self.spec.cut)
        if order := read_ranking(reply.text, self._size, truncated=reply.truncated):
            return Form("order", is_enough=order.cut is not None or not self.spec.cut)
        return Form("unreadable", is_enough=False)

    def read(self, reply: Reply) -> Judgment:
        if not (reading := self._reading(reply)):
            return super().read(reply)
        judgment = self._judgment(reading, is_cut_off=reply.truncated)
        if self.spec.scores:
            return judgment
        # These passages have their relevance already, and only an order was asked for.
        return replace(judgment, relevance={}, merit={})

    def _reading(self, reply: Reply) -> ScoredReading | None:
        has_fit = bool(self.spec.instructions)
        reading = read_scored(reply.text, self._size, truncated=reply.truncated, has_fit=has_fit)
        if reading and self._may_be_other_scale(reading):
            return replace(reading, passages=as_order(reading.passages), is_clean=False)
        return reading

    def _may_be_other_scale(self, reading: ScoredReading) -> bool:
        """Scores that are all low may be junk's out of 99, or good passages' out of 10 or 20."""
        scores = {each.relevance or 0 for each in reading.passages}
        top, other_top = max(scores, default=0), 10 if reading.is_clean else 20
        if self.spec.keeps_to_scale or self._floor <= top or not 0 < top <= other_top:
            return False
        names_junk_too = len(reading.passages) >= self._most
        return not (names_junk_too and (top <= 5 or scores <= {0, 5, 10}))

    def _judgment(self, reading: ScoredReading, *, is_cut_off: bool) -> Judgment:
        named = {self.window.passages[each.number - 1]: each for each in reading.passages}
        if not _has_scores(reading):
            return Judgment(tuple(named), repaired=True)
        relevance = {p: s.relevance / 100 for p, s in named.items() if s.relevance is not None}
        merit = {p: value for p, each in named.items() if (value := self._merit(each)) is not None}
        is_whole = len(merit) == len(named)
        order = tuple(sorted(named, key=lambda p: -merit[p]) if is_whole else named)

        # A full reply says nothing of the others, except that they score no more than its last.
        is_full = is_cut_off or (self._most < self._size and reading.written >= self._most)
        weak = {passage for passage, score in relevance.items() if score < self.spec.threshold}
        rest_is_weak = not is_full or (bool(weak) and not self.spec.instructions)
        marks = bool(self.spec.cut or self.spec.instructions)
        if marks and is_cut_off and not rest_is_weak and len(named) < self._most:
            raise BadReplyError("the reply was cut off before it said what is relevant")
        if not is_full:
            left_out = dict.fromkeys(set(self.window.passages) - named.keys(), 0.0)
            relevance, merit = relevance | left_out, merit | left_out
        ends_here = marks and rest_is_weak and self.spec.threshold > 0
        return Judgment(
            order,
            relevance,
            merit if is_whole else {},
            relevant=frozenset(named.keys() - weak) if ends_here else None,
            repaired=not (reading.is_clean and is_whole)
            or (is_cut_off and len(named) < self._most),
        )

    def _merit(self, scored: Scored) -> float | None:
        if scored.relevance is None:
            return None
        if not self.spec.instructions:
            return scored.relevance / 100
        if scored.fit is None:
            return None
        # No fit lifts an irrelevant passage above a relevant one.
        is_relevant = scored.relevance / 100 >= self.spec.threshold
        return is_relevant + (_FIT_WEIGHT * scored.fit + (1 - _FIT_WEIGHT) * scored.relevance) / 100


def _has_scores(reading: ScoredReading) -> bool:
    return not reading.passages or any(each.relevance is not None for each in reading.passages)
