"""The contract between the reranker and a model."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..profiles import CHAT, Profile


@dataclass(frozen=True, kw_only=True)
class Request:
    """One call to a model. Decode greedily; only `system` and `prompt` must be honoured."""

    system: str | None
    prompt: str
    max_tokens: int
    pattern: str | None = None
    """A regular expression that the reply should match."""
    choices: tuple[str, ...] = ()
    """First tokens whose log-probabilities are wanted."""
    prefill: str = ""
    """Text that the reply continues."""
    template: str | None = None
    """Takes the place of the model's chat template. Fields: `system` and `prompt`."""
    refused: frozenset[str] = frozenset()
    """What earlier `ParameterError`s from this backend said to leave out."""

    @property
    def raw_prompt(self) -> str | None:
        return self.template and self.template.format(system=self.system, prompt=self.prompt)

    @property
    def messages(self) -> list[dict[str, str]]:
        turns = [("system", self.system), ("user", self.prompt), ("assistant", self.prefill)]
        return [{"role": role, "content": content} for role, content in turns if content]

    @property
    def text(self) -> str:
        """The request as one string."""
        return f"{self.system}\n\n{self.prompt}" if self.system else self.prompt


@dataclass(frozen=True, kw_only=True)
class Fit:
    """How to word a request so that it suits its model."""

    prompt_tokens: int | None = None
    """The most that the prompt may take, by our estimate."""
    extra_output: int = 0
    """Tokens to allow beyond the bare answer, for a model that thinks or chats first."""
    logprobs: bool = False


@dataclass(frozen=True)
class Reply:
    """A model's answer. Token counts that are left out get estimated."""

    text: str
    truncated: bool = False
    """The answer hit `max_tokens`."""
    logprobs: Mapping[str, float] | None = None
    """Log-probabilities of the likeliest first tokens, if `choices` were given."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    """All that is billed as output, thinking included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = field(default=None, repr=False)

    def of(self, input_tokens: int, output_tokens: int, cached: int = 0, written: int = 0) -> float:
        """`cached` and `written` are the input tokens read from and written to a prompt cache."""
        total = input_tokens * self.input + output_tokens * self.output
        for tokens, rate in ((cached, self.cached_input), (written, self.cache_write)):
            total += 0 if rate is None else tokens * (rate - self.input)
        return total / 1e6


class Backend(ABC):
    """Implement `complete`; the rest is optional. Raise a `BackendError` that names the cause."""

    profile: Profile = CHAT
    context: int | None = None
    """Tokens that prompt and reply may take together, if known."""
    price: Price | None = None
    gives_logprobs: bool = False
    thinks: bool = False
    """The model thinks before it answers, so each call gets room for that."""
    needs_probe: bool = False
    """The model's quirks are unknown, so the first call goes ahead of the others."""
    deadline: float = 30.0
    """The default for the `deadline` option."""
    max_concurrency: int = 64
    """The default for the reranker's cap on calls in flight."""
    uses_caller_loop: bool = True
    """Run on the loop that awaited the reranker, since async clients are bound to theirs."""

    @cached_property
    def name(self) -> str:
        """Backends of one name share cached verdicts, so by default no two have the same."""
        return uuid.uuid4().hex

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Make one call, with no retry."""

    async def count_tokens(self, request: Request) -> int | None:
        """The request's true size, if the backend can tell."""
        return None

    @property
    def served_context(self) -> int | None:
        """The context that the server has reported, which may be less than the model's own."""
        return None

    async def aclose(self) -> None:  # noqa: B027 - most backends hold nothing
        """Release connections."""
