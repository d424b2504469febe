"""Get one answer from a model: retry, hedge, and count what it cost."""

import asyncio
import logging
import time
from collections.abc import Hashable
from typing import Generic

import tenacity

from ..backends.base import Reply, Request
from ..errors import BackendError, BadReplyError, CutOffError, UnavailableError
from ..runtime import in_thread, on_caller_loop
from ..tokens import estimate_tokens
from . import telemetry
from .adapting import ask_until_suited
from .budget import Usage
from .terms import Exchange, Health, Task, Terms, V_co

logger = logging.getLogger("weaviate_llm_rerank")

_ATTEMPTS = 3
_LONG_REPLY = 5000
_backoff = tenacity.wait_exponential(multiplier=0.05) + tenacity.wait_random(0, 0.1)


class Call(Generic[V_co]):
    """A task on its way to a verdict. It starts at once, and several queries may wait for it."""

    def __init__(
        self,
        key: Hashable,
        task: Task[V_co],
        health: Health,
        slots: asyncio.Semaphore,
        terms: Terms,
    ) -> None:
        self.key = key
        self.task = task
        self.health = health
        self.terms = terms
        self.holders = 0
        self.deadline = 0.0
        self.sent_at: float | None = None
        self._slots = slots
        self.future = asyncio.create_task(self._answer())
        # Its holders may all have left by the time it fails.
        self.future.add_done_callback(lambda done: done.cancelled() or done.exception())

    @property
    def succeeded(self) -> bool:
        return self.future.done() and not self.future.cancelled() and not self.future.exception()

    @property
    def failure(self) -> BackendError:
        """Why a finished call has no verdict. Anything but a backend's failure is raised."""
        error = None if self.future.cancelled() else self.future.exception()
        if error is None:
            return BackendError("the backend cancelled the call")
        if not isinstance(error, BackendError):
            raise error
        return error

    async def _answer(self) -> V_co:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(UnavailableError),
            wait=_pause,
            stop=self._is_hopeless,
            before_sleep=tenacity.before_sleep_log(logger, logging.INFO),
            reraise=True,
        )
        # The slot is held through a back-off, so that a struggling server gets less work.
        quirks, patience = self.health.quirks, (self.deadline - time.monotonic()) / 3
        async with quirks.probing(self.task, patience), self._slots:
            try:
                reply: Reply = await retrying(
                    ask_until_suited, self.task, quirks, self._send_hedged
                )
            except BackendError:
                raise
            except Exception as error:
                raise BackendError(f"the backend raised {type(error).__name__}") from error
        if len(reply.text) > _LONG_REPLY:
            return await in_thread(self.task.read, reply)
        return self.task.read(reply)

    def _is_hopeless(self, state: tenacity.RetryCallState) -> bool:
        too_late = time.monotonic() + state.upcoming_sleep >= self.deadline
        return too_late or state.attempt_number >= _ATTEMPTS

    async def _send_hedged(self, request: Request, size: int) -> Reply:
        if self.terms.hedge is None:
            return await self._send(request, size)

        async def resend(delay: float) -> Reply:
            await asyncio.sleep(delay)
            async with self._slots:
                return await self._send(request, size)

        first = asyncio.create_task(self._send(request, size))
        second = asyncio.create_task(resend(self.terms.hedge))
        try:
            await asyncio.wait((first, second), return_when=asyncio.FIRST_COMPLETED)
            return await (second if second.done() and not second.exception() else first)
        finally:
            for attempt in (first, second):
                if not attempt.cancel() and not attempt.cancelled():
                    attempt.exception()  # Marks the loser's error as seen.

    async def _send(self, request: Request, size: int) -> Reply:
        meter, account = self.terms.meter, self.terms.account
        reserved, used = self._usage(Reply("", output_tokens=request.max_tokens), size), Usage()
        try:
            if account:
                await account.reserve(reserved)
            meter.check(reserved)
            # Providers bill a prompt that they have read, even if we stop waiting for it.
            used = self._usage(Reply("", output_tokens=0), size)
            entry = meter.open(used)
            try:
                reply = await self._complete(request)
                used = self._usage(reply, size)
            except CutOffError:
                reply, used = Reply("", truncated=True), reserved
            except BackendError as error:
                if error.billed:
                    used = self._usage(error.billed, size)
                elif not isinstance(error, BadReplyError):
                    used = Usage()
                raise
            finally:
                meter.correct(entry, used)
        finally:
            if account:
                account.settle(reserved, used)
        return reply

    async def _complete(self, request: Request) -> Reply:
        backend, started = self.task.backend, time.monotonic()
        self.sent_at = self.sent_at or started
        with telemetry.span("llm_rerank.call"):
            try:
                work = backend.complete(request)
                reply = await (on_caller_loop(work) if backend.uses_caller_loop else work)
            except BackendError as error:
                self._trace(Exchange(request, None, error, time.monotonic() - started))
                raise
        self.health.answered(time.monotonic() - started)
        self._trace(Exchange(request, reply, None, time.monotonic() - started))
        return reply

    def _trace(self, exchange: Exchange) -> None:
        if self.terms.trace:
            try:
                self.terms.trace(exchange)
            except Exception as error:
                logger.warning("the trace hook raised %s", type(error).__name__)

    def _usage(self, reply: Reply, size: int) -> Usage:
        read, written = reply.input_tokens or size, reply.output_tokens
        if written is None or (reply.text and not written):
            written = estimate_tokens(reply.text)
        price, cached = self.task.backend.price, (reply.cached_tokens, reply.cache_write_tokens)
        is_estimate = reply.input_tokens is None or reply.output_tokens is None
        return Usage(read, written, price.of(read, written, *cached) if price else 0.0, is_estimate)


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, UnavailableError) else None
    return max(asked or 0, 0) + _backoff(state)
