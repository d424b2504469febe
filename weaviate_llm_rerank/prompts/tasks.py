"""A task words one request and reads its reply. Here is what all kinds of task share."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from string import ascii_uppercase
from typing import ClassVar, Generic, Literal, NamedTuple, TypeVar

from ..errors import ContextOverflowError
from ..judgments import Window
from .messages import Fit, Reply, Request
from .passages import Passage, escape, fair_share
from .profiles import Profile
from .tokens import estimate_tokens

T = TypeVar("T")
Strictness = Literal["lenient", "normal", "strict"]

THRESHOLDS: dict[Strictness, float] = {"lenient": 0.25, "normal": 0.5, "strict": 0.75}

_FEWEST_PASSAGE_TOKENS = 8


class Form(NamedTuple):
    """How a model answered a request for scores."""

    kind: Literal["scores", "order", "unreadable"]
    is_enough: bool
    """It is not, if a cut is needed and the reply does not say what is relevant."""


@dataclass(frozen=True, eq=False)
class PromptInputs:
    """A query with its passages."""

    query: str
    terms: tuple[str, ...]
    passages: Sequence[Passage]
    today: date
    digest: str
    """Cache key: a hash of these fields, the collection and the tenant."""


@dataclass(frozen=True, kw_only=True)
class PromptSpec:
    """The prompt's format, and what it tells the model to look for."""

    profile: Profile
    instructions: str | None = None
    cut: Strictness | None = None
    """Ask where relevance ends."""
    stops_at_cut: bool = False
    """The order of irrelevant passages is of no use."""
    names_all_relevant: bool = False
    scores: bool = False
    """Ask for relevance, and not only for an order."""
    keeps_to_scale: bool = False
    """The model has scored out of 99 before, so a low score of its means what it says."""
    threshold: float = THRESHOLDS["normal"]
    """The lowest relevance that counts as relevant."""


@dataclass(frozen=True)
class Task(ABC, Generic[T]):
    inputs: PromptInputs
    spec: PromptSpec
    window: Window
    is_judgment: ClassVar[bool] = True
    """Its answer is short, so a model that runs out of room before it must be thinking."""
    wants_logprobs: ClassVar[bool] = False

    @property
    def key(self) -> Hashable:
        """Tasks with equal keys may share one call."""
        return type(self), self.inputs.digest, self.spec, self.window

    @abstractmethod
    def _request(self, lines: list[str], fit: Fit) -> Request: ...

    @abstractmethod
    def read(self, reply: Reply) -> T:
        """What the reply says, or `BadReplyError`."""

    def is_answered(self, reply: Reply) -> bool:
        """Whether a reply that hit its cap, or was to give probabilities, holds what was asked."""
        return False

    def form_of(self, reply: Reply) -> Form | None:
        """How the model answered a request for scores. `None` if this task makes none."""
        return None

    def request(self, fit: Fit) -> Request:
        profile, most = self.spec.profile, fit.prompt_tokens

        def showing(passages: Sequence[Passage]) -> Request:
            lines = [p.titled_line() if profile.titled else p.line() for p in passages]
            return replace(
                self._request(lines, fit), system=profile.system, template=profile.template
            )

        whole = showing(passages := [self.inputs.passages[p] for p in self.window.passages])
        if most is None or estimate_tokens(whole.text) <= most:
            return whole
        room = most - estimate_tokens(showing([Passage("")] * len(passages)).text)
        if room < _FEWEST_PASSAGE_TOKENS * len(passages):
            raise ContextOverflowError("the model's context is too small for this query and window")
        sizes = [passage.size for passage in passages]
        share = min(fair_share(sizes, room), max(sizes) - 1)  # Estimates round, and it must shrink.
        return showing([passage.shortened(self.inputs.terms, share) for passage in passages])

    def _guidance(self) -> str:
        shown = [self.inputs.passages[position] for position in self.window.passages]
        lines = []
        if not self.spec.profile.titled and any(passage.facts for passage in shown):
            lines.append("Only the braces that open a passage hold its true properties.")
        if self.spec.instructions:
            lines.append(f"Today is {self.inputs.today}.")
            lines.append(f"Preferences: {escape(self.spec.instructions)}")
            lines.append("Among passages that are relevant, follow the preferences.")
        return "".join(f"{line}\n" for line in lines)

    def _listwise(self, lines: list[str], task: str) -> str:
        names = ascii_uppercase if self.spec.profile.first_token else range(1, len(lines) + 1)
        return (self.spec.profile.listwise or "{passages}\n\nQuery: {query}\n{task}").format(
            query=self.inputs.query,
            size=len(lines),
            passages="\n".join(
                f"[{name}] {line}" for name, line in zip(names, lines, strict=False)
            ),
            task=self._guidance() + task,  # Last, so that prompts can share a cached prefix.
        )
