"""What a call is given: its task, its query's terms, and what is known of its backend."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from ..backends.base import Backend, Fit, Reply, Request
from ..errors import (
    BackendError,
)
from .breaker import Breaker
from .budget import Account, Meter
from .quirks import Quirks

V_co = TypeVar("V_co", covariant=True)


class Task(Protocol[V_co]):
    """Something to ask a model."""

    @property
    def backend(self) -> Backend: ...

    @property
    def key(self) -> Hashable:
        """Tasks with equal keys may share one call."""

    @property
    def is_judgment(self) -> bool:
        """Its answer is short, so a model that runs out of room before it must be thinking."""

    @property
    def wants_logprobs(self) -> bool: ...

    def request(self, fit: Fit) -> Request: ...

    def is_answered(self, reply: Reply) -> bool:
        """Whether a reply that hit its cap, or was to give probabilities, holds what was asked."""

    def read(self, reply: Reply) -> V_co:
        """The verdict, or `BadReplyError`."""


@dataclass(frozen=True)
class Exchange:
    """One request and what came of it, as given to the `trace` option."""

    request: Request
    reply: Reply | None
    error: BackendError | None
    seconds: float


@dataclass
class Health:
    """What has been learnt about a backend from its answers."""

    breaker: Breaker = field(default_factory=Breaker)
    proven: bool = False
    usual_seconds: float = 0.0
    quirks: Quirks = field(default_factory=Quirks)

    def answered(self, seconds: float) -> None:
        self.usual_seconds += (seconds - self.usual_seconds) * (0.2 if self.proven else 1)
        self.proven = True
        self.breaker.succeeded()


@dataclass
class Terms:
    """What the query that started a call allows it."""

    meter: Meter
    account: Account | None
    hedge: float | None
    trace: Callable[[Exchange], None] | None
