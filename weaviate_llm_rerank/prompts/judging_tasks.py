"""Tasks that judge passages: how each is worded, and how its reply is read."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

from ..errors import BadReplyError
from ..judgments import Judgment, by_score
from .messages import Fit, Reply, Request
from .read_grade import read_grade, read_probability
from .read_ranking import read_ranking
from .tasks import Task

_RELEVANT_MEANS = {
    "lenient": "is on the query's topic",
    "normal": "answers the query, fully or in part",
    "strict": "answers the query directly and fully",
}
_TOKENS_PER_NUMBER = 5  # Mistral's tokenizer, the costliest we know: " [", "1", "2", "]", " >".


class RankTask(Task[Judgment]):
    """Name the best passages of a window, and perhaps where relevance ends."""

    @property
    def _size(self) -> int:
        return len(self.window.passages)

    @property
    def _count(self) -> int:
        return self._size if self.spec.names_all_relevant else min(self.window.count, self._size)

    def _request(self, lines: list[str], fit: Fit) -> Request:
        count, cut = self._count, self.spec.cut
        which = (
            f"all {count} passages"
            if count == self._size
            else f"the top {count} of the {self._size} passages"
        )
        task = (
            f"Rank {which} by relevance to the query. Reply only with their numbers in square "
            'brackets, best first, joined by " > ".'
        )
        number = r"\[(" + "|".join(map(str, range(1, self._size + 1))) + r")\]"
        pattern = rf" ?{number}( > {number}){{{count - 1}}}"
        if cut:
            then = "stop there" if self.spec.stops_at_cut else "go on with the others"
            task += (
                f" A passage is relevant if it {_RELEVANT_MEANS[cut]}. If the relevant ones run "
                f"out, write CUT in place of the next number and {then}. If none is relevant, "
                "begin with CUT."
            )
            rest = "" if self.spec.stops_at_cut else rf"( > {number}){{0,{count}}}"
            pattern = rf"({pattern}| ?({number} > ){{0,{count}}}CUT{rest})"
        return Request(
            prompt=self._listwise(lines, task),
            max_tokens=_TOKENS_PER_NUMBER * (count + bool(cut)) + 3 + fit.extra_output,
            pattern=pattern,
        )

    def is_answered(self, reply: Reply) -> bool:
        if not self.spec.profile.follows_instructions:
            return True  # Given more room, a trained ranker would only name more.
        reading = read_ranking(reply.text, self._size, truncated=True)
        return bool(reading and reading.is_clean and len(reading.order) >= self._count)

    def read(self, reply: Reply) -> Judgment:
        reading = read_ranking(reply.text, self._size, truncated=reply.truncated)
        if reading is None:
            raise BadReplyError("the reply holds no ranking")
        named = tuple(self.window.passages[position] for position in reading.order)
        cut = reading.cut if self.spec.cut else None
        is_full = len(named) >= self._count
        if self.spec.cut and reply.truncated and not is_full:
            raise BadReplyError("the reply was cut off before it said what is relevant")
        if not named and cut is None:
            raise BadReplyError("the reply holds no ranking")
        relevant = None if cut is None else frozenset(named[:cut])
        is_complete = is_full or cut is not None
        return Judgment(named, relevant=relevant, repaired=not (reading.is_clean and is_complete))


class FirstTokenTask(Task[Judgment]):
    """Read a whole window's order from the probabilities of its first letter."""

    def _request(self, lines: list[str], fit: Fit) -> Request:
        return Request(
            prompt=self._listwise(lines, ""),
            max_tokens=1,
            choices=tuple(ascii_uppercase[: len(lines)]),
            prefill="[",
        )

    def is_answered(self, reply: Reply) -> bool:
        return True

    def read(self, reply: Reply) -> Judgment:
        logprobs = reply.logprobs or {}
        shown = zip(self.window.passages, ascii_uppercase, strict=False)
        scores = {passage: logprobs[letter] for passage, letter in shown if letter in logprobs}
        if not scores:
            raise BadReplyError("first-token ranking needs log-probabilities: use VLLMBackend")
        if len(scores) > 1 and len(set(scores.values())) == 1:
            raise BadReplyError("the model gave every passage the same score")
        named = tuple(sorted(scores, key=lambda passage: (-scores[passage], passage)))
        return Judgment(named, repaired=len(named) < self.window.count)


class PointwiseTask(Task[Judgment]):
    """Score one passage: by the probability of "yes" where there is one, else by a grade."""

    wants_logprobs = True

    def _request(self, lines: list[str], fit: Fit) -> Request:
        profile, prefers = self.spec.profile, bool(self.spec.instructions)
        by_probability = fit.logprobs
        if by_probability:
            also = " and suit the preferences" if prefers else ""
            task = f"Does the passage answer the query{also}? Answer yes or no."
        else:
            also = " and suits the preferences" if prefers else ""
            task = (
                f"Grade how well the passage answers the query{also}: 0 is unrelated, 3 on the "
                "topic, 6 a partial answer, 10 a full answer. Reply only with the number."
            )
        prompt = (profile.pointwise or "").format(
            query=self.inputs.query, passage=lines[0], task=task
        )
        return Request(
            # Guidance goes first: a small model loses the query if anything follows it.
            prompt=self._guidance() + prompt,
            max_tokens=1 if by_probability else 8 + fit.extra_output,
            choices=("yes", "no") if by_probability else (),
            pattern=None if by_probability or not profile.follows_instructions else "10|[0-9]",
        )

    def is_answered(self, reply: Reply) -> bool:
        return read_probability(reply.logprobs or {}) is not None

    def read(self, reply: Reply) -> Judgment:
        score = read_probability(reply.logprobs or {})
        is_coarse = score in (None, 0, 1)
        repaired = score is None and not reply.text.strip().isdigit()
        score = read_grade(reply.text) if score is None else score
        if score is None:
            raise BadReplyError("the reply holds no grade")
        judgment = _by_relevance(self, [score])
        return replace(judgment, repaired=repaired, is_coarse=is_coarse)


class ScorerTask(Task[Judgment]):
    """Have a scorer, such as a cross-encoder, score all of a window's passages."""

    def _request(self, lines: list[str], fit: Fit) -> Request:
        texts = tuple(self.inputs.passages[position].plain for position in self.window.passages)
        query = self.inputs.query
        return Request(prompt="\n".join([query, *texts]), max_tokens=0, query=query, passages=texts)

    def read(self, reply: Reply) -> Judgment:
        raw, relevance = zip(*reply.scores, strict=True)
        # The raw scores give the order, since the ends of the range from 0 to 1 are crowded.
        merit = dict(zip(self.window.passages, raw, strict=True))
        return replace(_by_relevance(self, relevance), merit=merit, is_coarse=not any(raw))


def _by_relevance(task: Task[Judgment], scores: Sequence[float]) -> Judgment:
    relevance = dict(zip(task.window.passages, scores, strict=True))
    relevant = frozenset(p for p, score in relevance.items() if score >= task.spec.threshold)
    order = tuple(by_score(task.window.passages, relevance))
    return Judgment(order, relevance, relevance, relevant if task.spec.cut else None)
