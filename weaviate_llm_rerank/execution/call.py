"""Get one answer from a model: fit the prompt, retry, hedge, and count what it cost."""

import asyncio
import logging
import time
from collections.abc import Hashable
from typing import Generic

import tenacity

from ..backends.base import Backend, Reply, Request
from ..errors import (
    BackendError,
    BadReplyError,
    ContextOverflowError,
    ParameterError,
    UnavailableError,
)
from ..runtime import in_thread, on_caller_loop
from ..thoughts import without_thoughts
from ..tokens import estimate_tokens, fewest_tokens
from . import telemetry
from .budget import Usage
from .terms import Exchange, Health, Task, Terms, V_co

logger = logging.getLogger("weaviate_llm_rerank")

_ATTEMPTS = 3
_REWORDINGS = 8
_CHATTING_TOKENS = 512
_THINKING_TOKENS = 8192
_ESTIMATE_MARGIN = 1.15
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
        self._limit: int | None = None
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
        async with self._slots:
            try:
                reply: Reply = await retrying(self._ask_until_suited)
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

    async def _ask_until_suited(self) -> Reply:
        """Ask again for as long as the answer teaches us how to ask better."""
        backend, health = self.task.backend, self.health
        failure: BackendError = BadReplyError("the model's answer was cut off")
        slack, most_slack = health.slack, _THINKING_TOKENS
        for _ in range(_REWORDINGS):
            request, size = await self._fit(slack)
            try:
                reply = await self._send_hedged(request, size)
            except ParameterError as error:
                failure = error
                continue
            except ContextOverflowError as error:
                failure = error
                if slack > _CHATTING_TOKENS:  # The room for the reply may be what overflows.
                    slack = most_slack = slack // 4
                else:
                    self._shrink(request, 0.6)
                continue
            if request.choices:
                health.gave_choice = health.gave_choice or self.task.is_answered(reply)
                if health.gave_choice:
                    return reply
                backend.gives_logprobs = False
            elif (wanted := min(self._slack_wanted(reply), most_slack)) > slack:
                slack = wanted
            else:
                health.slack = slack or health.slack
                return reply
        raise failure

    def _slack_wanted(self, reply: Reply) -> int:
        """Only thought earns much room: a model that rambles would fill any."""
        if not reply.truncated or self.task.is_answered(reply):
            return 0
        return _CHATTING_TOKENS if without_thoughts(reply.text).strip() else _THINKING_TOKENS

    async def _fit(self, slack: int) -> tuple[Request, int]:
        """A request that leaves its reply room in the context, and its size."""
        backend = self.task.backend
        while True:
            known = _context_of(backend)
            request = self.task.request(self._limit, min(slack, known // 4) if known else slack)
            estimate = estimate_tokens(request.text)
            counted = await backend.count_tokens(request)
            context = _context_of(backend)
            if context != known:  # Counting has told us the context.
                continue
            size = counted or estimate * _ESTIMATE_MARGIN
            if not context or size + request.max_tokens <= context:
                return request, counted or estimate
            self._shrink(request, 0.98 * (context - request.max_tokens) / size)

    def _shrink(self, request: Request, factor: float) -> None:
        estimate = estimate_tokens(request.text)
        self._limit = int(min(estimate, self._limit or estimate) * factor)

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
        reserved, used = self._usage(size, request.max_tokens), Usage()
        try:
            if account:
                await account.reserve(reserved)
            meter.check(reserved)
            # Providers bill a prompt that they have read, even if we stop waiting for it.
            used = self._usage(size, 0, estimated=True)
            entry = meter.open(used)
            try:
                reply = await self._complete(request)
                used = self._usage(
                    reply.input_tokens or size,
                    reply.output_tokens or estimate_tokens(reply.text),
                    reply.cached_tokens,
                    estimated=reply.input_tokens is None or reply.output_tokens is None,
                )
            except BackendError as error:
                used = used if isinstance(error, BadReplyError) else Usage()
                raise
            finally:
                meter.correct(entry, used)
        finally:
            if account:
                account.settle(reserved, used)
        # Servers that cut prompts keep hundreds of tokens; a smaller count is a placeholder.
        if 512 <= (reply.input_tokens or 0) < fewest_tokens(request.text):
            raise ContextOverflowError("the server silently cut the prompt: set `context`")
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

    def _usage(self, read: int, written: int, cached: int = 0, *, estimated: bool = False) -> Usage:
        price = self.task.backend.price
        return Usage(read, written, price.of(read, written, cached) if price else 0.0, estimated)


def _context_of(backend: Backend) -> int | None:
    return min(filter(None, (backend.context, backend.profile.context)), default=None)


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    asked = error.retry_after if isinstance(error, UnavailableError) else None
    return max(asked or 0, 0) + _backoff(state)
