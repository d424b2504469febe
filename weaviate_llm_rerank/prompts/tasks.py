"""What every task shares: its material, its brief, and fitting passages into a prompt."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property
from string import ascii_uppercase
from typing import ClassVar, Literal

from ..backends.base import Backend, Fit, Request
from ..errors import ContextOverflowError
from ..profiles import Profile
from ..strategies.questions import Question
from ..tokens import estimate_tokens
from .passages import Passage, defuse, fair_share

Strictness = Literal["lenient", "normal", "strict"]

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
class PassageTask(ABC):
    material: Material
    brief: Brief
    question: Question
    is_judgment: ClassVar[bool] = True
    wants_logprobs: ClassVar[bool] = False

    @property
    def backend(self) -> Backend:
        return self.brief.backend

    @property
    def key(self) -> Hashable:
        return type(self), self.material.digest, self.brief.key, self.question

    @abstractmethod
    def _request(self, lines: list[str], fit: Fit) -> Request: ...

    def request(self, fit: Fit) -> Request:
        passages = [self.material.passages[position] for position in self.question.passages]
        line: Callable[[Passage], str] = (
            Passage.titled_line if self.brief.profile.titled else Passage.line
        )
        if fit.prompt_tokens is not None:
            room = fit.prompt_tokens - estimate_tokens(
                self._request([""] * len(passages), fit).text
            )
            if room < _FEWEST_PASSAGE_TOKENS * len(passages):
                raise ContextOverflowError(
                    "the model's context is too small for this query and window"
                )
            share = fair_share([passage.size for passage in passages], room)
            whole = self._request([line(passage) for passage in passages], fit)
            if (
                share >= max(p.size for p in passages)
                and estimate_tokens(whole.text) > fit.prompt_tokens
            ):
                share -= 1  # Estimates round, and the prompt has to shrink.
            passages = [passage.shortened(self.material.terms, share) for passage in passages]
        request = self._request([line(passage) for passage in passages], fit)
        return replace(request, template=self.brief.profile.template)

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
