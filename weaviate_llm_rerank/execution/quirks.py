"""What a reranker has learnt of a model from its replies, and who finds it out."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..errors import SetupError

if TYPE_CHECKING:
    from .terms import Task

_LIFETIME = 3600


@dataclass
class Learnt:
    refused: frozenset[str] = frozenset()
    """Parameters that the server does not take."""
    thinks: bool = False
    extra_output: dict[type, int] = field(default_factory=dict)
    """For each kind of task, the tokens that replies have needed beyond the bare answer."""
    logprob_misses: int = 0
    """Replies in a row whose first token was not one of the choices."""
    cut_at: int | None = None
    """The size to which the server silently cuts a longer prompt."""
    prompt_tokens: int | None = None
    """The most that it then takes whole, by our estimate."""


class Quirks:
    """Forgets after an hour, since the model behind a name can change."""

    def __init__(self) -> None:
        self._learnt = Learnt()
        self._expires = time.monotonic() + _LIFETIME
        self._probed: set[bool] = set()
        self._probes: dict[bool, asyncio.Future[SetupError | None]] = {}

    @property
    def learnt(self) -> Learnt:
        self._forget_when_old()
        return self._learnt

    def _forget_when_old(self) -> None:
        if time.monotonic() >= self._expires:
            if self._learnt != Learnt():
                self._probed.clear()
            self._learnt, self._expires = Learnt(), time.monotonic() + _LIFETIME

    @asynccontextmanager
    async def probing(self, task: "Task[Any]", patience: float) -> AsyncIterator[None]:
        """The first call to an unknown model runs alone. Others wait up to `patience` seconds."""
        if not task.backend.needs_probe:
            yield
            return
        # A call that wants log-probabilities sends other parameters, so it has its own probe.
        kind = task.wants_logprobs
        self._forget_when_old()
        probe = self._probes.get(kind)
        if kind not in self._probed and probe is None:
            self._probes[kind] = asyncio.get_running_loop().create_future()
        elif probe:
            await asyncio.wait([probe], timeout=patience)
            if probe.done() and (mistake := probe.result()):
                raise mistake
        is_probe, mistake = probe is None, None
        try:
            yield
            self._probed.add(kind)
        except SetupError as error:
            mistake = error
            raise
        finally:
            if (is_probe or kind in self._probed) and (waited_for := self._probes.pop(kind, None)):
                waited_for.set_result(mistake)
