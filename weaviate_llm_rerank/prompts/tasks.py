"""The things we ask a model: how each is worded, and how its reply is read."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields
from datetime import date
from functools import cached_property
from string import ascii_uppercase
from typing import Literal

from ..backends.base import Backend, Reply, Request
from ..errors import BadReplyError, ContextOverflowError
from ..profiles import Profile
from ..strategies.questions import Question, Verdict
from ..thoughts import without_thoughts
from ..tokens import estimate_tokens
from .passages import Passage, defuse, fair_share, one_line
from .read_ranking import read_ranking
from .read_score import read_grade, read_probability
from .reply_text import answer_text

Strictness = Literal["lenient", "normal", "strict"]

_RELEVANT_MEANS = {
    "lenient": "is on the query's topic",
    "normal": "answers the query, fully or in part",
    "strict": "answers the query directly and fully",
}
_RELEVANT_FROM = {"lenient": 0.25, "normal": 0.5, "strict": 0.75}
_TOKENS_PER_NUMBER = 5  # Mistral's tokenizer, the costliest we know: " [", "1", "2", "]", " >".
_FEWEST_PASSAGE_TOKENS = 8


@dataclass(frozen=True, eq=False)
class Material:
    """A query with its passages."""

    query: str
    terms: tuple[str, ...]
    passages: Sequence[Passage]
    today: date
    digest: str
    """Stands for all of the above, and for whose they are."""


@dataclass(frozen=True, kw_only=True)
class Brief:
    """Who is asked, and what to look for."""

    backend: Backend
    profile: Profile
    instructions: str | None = None
    cut: Strictness | None = None
    """Ask where relevance ends."""
    stops_at_cut: bool = False
    """The order of irrelevant passages is of no use."""
    names_all_relevant: bool = False

    @cached_property
    def key(self) -> str:
        """All in it that can change a verdict."""
        return repr([self.backend.name, *(getattr(self, item.name) for item in fields(self)[1:])])


@dataclass(frozen=True)
class _PassageTask(ABC):
    material: Material
    brief: Brief
    question: Question

    @property
    def backend(self) -> Backend:
        return self.brief.backend

    @property
    def key(self) -> Hashable:
        return type(self), self.material.digest, self.brief.key, self.question

    @abstractmethod
    def _request(self, lines: list[str], slack: int) -> Request: ...

    def request(self, limit: int | None, slack: int) -> Request:
        passages = [self.material.passages[position] for position in self.question.passages]
        line: Callable[[Passage], str] = (
            Passage.titled_line if self.brief.profile.titled else Passage.line
        )
        if limit is not None:
            room = limit - estimate_tokens(self._request([""] * len(passages), slack).text)
            if room < _FEWEST_PASSAGE_TOKENS * len(passages):
                raise ContextOverflowError(
                    "the model's context is too small for this query and window"
                )
            share = fair_share([passage.size for passage in passages], room)
            if share >= max(passage.size for passage in passages):
                share -= 1  # We were asked to shrink, and estimates round.
            passages = [passage.shortened(self.material.terms, share) for passage in passages]
        return self._request([line(passage) for passage in passages], slack)

    def _guidance(self) -> str:
        shown = [self.material.passages[position] for position in self.question.passages]
        lines = []
        if not self.brief.profile.titled and any(passage.facts for passage in shown):
            lines.append("Only the braces that open a passage hold its true properties.")
        if self.brief.instructions:
            lines.append(f"Today is {self.material.today}.")
            lines.append(f"Preferences: {defuse(self.brief.instructions)}")
            lines.append("Among passages that are relevant, follow the preferences.")
        return "".join(f"{line}\n" for line in lines)

    def _listwise(self, lines: list[str], task: str) -> str:
        names = ascii_uppercase if self.brief.profile.first_token else range(1, len(lines) + 1)
        return (self.brief.profile.listwise or "{passages}\n\nQuery: {query}\n{task}").format(
            query=self.material.query,
            size=len(lines),
            passages="\n".join(
                f"[{name}] {line}" for name, line in zip(names, lines, strict=False)
            ),
            task=self._guidance() + task,  # Last, so that prompts can share a cached prefix.
        )


class RankTask(_PassageTask):
    """Name the best passages of a window, and perhaps where relevance ends."""

    @property
    def _size(self) -> int:
        return len(self.question.passages)

    @property
    def _count(self) -> int:
        return self._size if self.brief.names_all_relevant else min(self.question.count, self._size)

    def _request(self, lines: list[str], slack: int) -> Request:
        count, cut = self._count, self.brief.cut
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
            then = "stop there" if self.brief.stops_at_cut else "go on with the others"
            task += (
                f" A passage is relevant if it {_RELEVANT_MEANS[cut]}. If the relevant ones run "
                f"out, write CUT in place of the next number and {then}. If none is relevant, "
                "begin with CUT."
            )
            rest = "" if self.brief.stops_at_cut else rf"( > {number}){{0,{count}}}"
            pattern = rf"({pattern}| ?({number} > ){{0,{count}}}CUT{rest})"
        return Request(
            system=self.brief.profile.system,
            prompt=self._listwise(lines, task),
            max_tokens=_TOKENS_PER_NUMBER * (count + bool(cut)) + 3 + slack,
            pattern=pattern,
        )

    def is_answered(self, reply: Reply) -> bool:
        if not self.brief.profile.follows_instructions:
            return True  # Given more room, a trained ranker would only name more.
        reading = read_ranking(reply.text, self._size, truncated=True)
        return bool(reading and reading.is_clean and len(reading.order) >= self._count)

    def read(self, reply: Reply) -> Verdict:
        reading = read_ranking(reply.text, self._size, truncated=reply.truncated)
        if reading is None:
            raise BadReplyError("the reply holds no ranking")
        named = tuple(self.question.passages[position] for position in reading.order)
        cut = reading.cut if self.brief.cut else None
        is_full = len(named) >= self._count
        if self.brief.cut and reply.truncated and not is_full:
            raise BadReplyError("the reply was cut off before it said what is relevant")
        if not named and cut is None:
            raise BadReplyError("the reply holds no ranking")
        relevant = None if cut is None else frozenset(named[:cut])
        is_complete = is_full or cut is not None
        return Verdict(named, relevant, repaired=not (reading.is_clean and is_complete))


class FirstTokenTask(_PassageTask):
    """Read a whole window's order from the probabilities of its first letter."""

    def _request(self, lines: list[str], slack: int) -> Request:
        return Request(
            system=self.brief.profile.system,
            prompt=self._listwise(lines, ""),
            max_tokens=1,
            choices=tuple(ascii_uppercase[: len(lines)]),
            prefill="[",
        )

    def is_answered(self, reply: Reply) -> bool:
        return True

    def read(self, reply: Reply) -> Verdict:
        logprobs = reply.logprobs or {}
        shown = zip(self.question.passages, ascii_uppercase, strict=False)
        scores = {passage: logprobs[letter] for passage, letter in shown if letter in logprobs}
        if not scores:
            raise BadReplyError("first-token ranking needs log-probabilities: use VLLMBackend")
        named = tuple(sorted(scores, key=lambda passage: (-scores[passage], passage)))
        return Verdict(named, repaired=len(named) < self.question.count)


class ScoreTask(_PassageTask):
    """Score one passage: by the probability of "yes" where there is one, else by a grade."""

    def _request(self, lines: list[str], slack: int) -> Request:
        profile, prefers = self.brief.profile, bool(self.brief.instructions)
        by_probability = self.backend.gives_logprobs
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
            query=self.material.query, passage=lines[0], task=task
        )
        return Request(
            system=profile.system,
            # Guidance goes first: a small model loses the query if anything follows it.
            prompt=self._guidance() + prompt,
            max_tokens=1 if by_probability else 8 + slack,
            choices=("yes", "no") if by_probability else (),
            pattern=None if by_probability or not profile.follows_instructions else "10|[0-9]",
        )

    def is_answered(self, reply: Reply) -> bool:
        return read_probability(reply.logprobs or {}) is not None

    def read(self, reply: Reply) -> Verdict:
        score = read_probability(reply.logprobs or {})
        repaired = score is None and not reply.text.strip().isdigit()
        score = read_grade(reply.text) if score is None else score
        if score is None:
            raise BadReplyError("the reply holds no grade")
        passages, cut = self.question.passages, self.brief.cut
        is_irrelevant = cut and score < _RELEVANT_FROM[cut]
        return Verdict(passages, frozenset() if is_irrelevant else None, score, repaired)


class ExplainTask(_PassageTask):
    """Give a reason for each passage."""

    def _request(self, lines: list[str], slack: int) -> Request:
        task = (
            "For each passage write one line: its number in square brackets, then in at most 15 "
            "words why it does or does not suit the query."
        )
        return Request(
            system=self.brief.profile.system,
            prompt=self._listwise(lines, task),
            max_tokens=40 * len(lines) + slack,
        )

    def is_answered(self, reply: Reply) -> bool:
        return False

    def read(self, reply: Reply) -> dict[int, str]:
        lines = re.findall(
            r"^[-\d. ]{0,5}\[(\d{1,4})\][ :-]{0,4}([^\s>].*)", answer_text(reply.text), re.M
        )
        passages = dict(enumerate(self.question.passages, 1))
        return {passages[int(n)]: one_line(why)[:300] for n, why in lines if int(n) in passages}


class AnswerTask(_PassageTask):
    """Answer the query from the passages. `question.count` is the most tokens to write."""

    def _request(self, lines: list[str], slack: int) -> Request:
        task = (
            "Answer the query from these passages alone. After each claim, cite its passage by "
            "the number in square brackets. If they do not hold the answer, say so."
        )
        return Request(
            system=self.brief.profile.system,
            prompt=self._listwise(lines, task),
            max_tokens=self.question.count + slack,
        )

    def is_answered(self, reply: Reply) -> bool:
        return False

    def read(self, reply: Reply) -> str:
        if reply.truncated:
            raise BadReplyError("the answer was cut off")
        if not (text := without_thoughts(reply.text).strip()):
            raise BadReplyError("the answer is empty")
        return text
