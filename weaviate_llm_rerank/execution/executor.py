"""Run a query's rounds of calls under one deadline."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeVar

from ..backends.base import Backend
from ..errors import BackendError, CircuitOpenError, DeadlineError, SetupError, UnavailableError
from ..runtime import caller_loop, per_process
from .call import Call, Health, Task, Terms

V = TypeVar("V")

OnError = Literal["auto", "fallback", "raise"]


class Executor:
    """What a reranker's queries share: the cap on calls, the calls in flight, backends' health."""

    def __init__(self, max_concurrency: int) -> None:
        self.max_concurrency = max_concurrency

    @per_process
    def slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.max_concurrency)

    @per_process
    def in_flight(self) -> dict[Hashable, Call[Any]]:
        return {}

    @per_process
    def health(self) -> defaultdict[int, Health]:
        return defaultdict(Health)

    def health_of(self, backend: Backend) -> Health:
        return self.health[id(backend)]


class Run:
    """One query's dealings with the models. Close it, so that its calls are cancelled."""

    def __init__(
        self,
        executor: Executor,
        terms: Terms,
        *,
        started: float,
        seconds: float,
        on_error: OnError,
        shares_calls: bool,
    ) -> None:
        self.terms = terms
        self.started = started
        self.seconds = seconds
        # Stop a little early, so that the answer is back by the deadline.
        self.deadline = started + seconds - min(0.025, seconds / 20)
        self.rounds = 0
        self.verdicts = 0
        self.failures: list[BackendError] = []
        self._executor = executor
        self._on_error = on_error
        self._shares_calls = shares_calls
        self._held: list[tuple[Hashable, Call[Any]]] = []

    @property
    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    def fail(self, error: BackendError, *, proven: bool = True) -> None:
        """Note a failure for the report, or raise it if `on_error` says so."""
        is_mistake = isinstance(error, SetupError) and not proven
        if self._on_error == "raise" or (self._on_error == "auto" and is_mistake):
            raise error
        self.failures.append(error)

    def out_of_time(self) -> None:
        self.fail(DeadlineError(f"out of time, with a deadline of {self.seconds:g} s"))

    async def round(self, tasks: Sequence[Task[V]], *, is_last: bool = True) -> list[V | None]:
        """Ask everything at once. A task that fails, or is too late, gets `None`."""
        if self.remaining <= 0:
            self.out_of_time()
            return [None] * len(tasks)
        admitted = {
            backend: self._executor.health[backend].breaker.admits()
            for backend in {id(task.backend) for task in tasks}
        }
        if not all(admitted.values()):
            self.fail(CircuitOpenError("the backend keeps failing, so calls are paused"))
        held = [self._hold(task) if admitted[id(task.backend)] else None for task in tasks]
        calls = [call for _, call in filter(None, held)]
        if calls:
            self.rounds += 1
            await self._wait(calls, is_last)
            self._blame_outages(calls)
        # Answered calls stay on offer until this query ends, for an equal query just behind it.
        for entry in filter(None, held):
            if not _succeeded(entry[1]):
                self._release(*entry)
        self._held = [entry for entry in self._held if _succeeded(entry[1])]
        self.verdicts += sum(map(_succeeded, calls))
        return [
            entry[1].future.result() if entry and _succeeded(entry[1]) else None for entry in held
        ]

    def close(self) -> None:
        for key, call in self._held:
            self._release(key, call)
        self._held.clear()

    def _hold(self, task: Task[V]) -> tuple[Hashable, Call[V]]:
        loop = caller_loop.get() if task.backend.uses_caller_loop else None
        key = (task.key, loop) if self._shares_calls else object()
        call = self._executor.in_flight.get(key)
        if call is None or (call.future.done() and not _succeeded(call)):
            health = self._executor.health_of(task.backend)
            call = Call(task, health, self._executor.slots, self.terms)
            self._executor.in_flight[key] = call
        call.holders += 1
        call.deadline = max(call.deadline, self.deadline)
        self._held.append((key, call))
        return key, call

    def _release(self, key: Hashable, call: Call[Any]) -> None:
        call.holders -= 1
        if not call.holders:
            call.future.cancel()
            if self._executor.in_flight.get(key) is call:
                del self._executor.in_flight[key]

    async def _wait(self, calls: list[Call[V]], is_last: bool) -> None:
        finished: asyncio.Queue[Call[V]] = asyncio.Queue()
        for call in calls:
            call.future.add_done_callback(lambda _, call=call: finished.put_nowait(call))  # type: ignore[misc]
        waiting, timeout = len(calls), asyncio.timeout_at(self.deadline)
        with suppress(TimeoutError):
            async with timeout:
                while waiting:
                    call = await finished.get()
                    waiting -= 1
                    if call.future.cancelled():
                        self.fail(BackendError("the backend cancelled the call"))
                    elif isinstance(error := call.future.exception(), BackendError):
                        self.fail(error, proven=call.health.proven)
                    elif error:
                        raise error
                    elif not is_last and waiting <= len(calls) / 2 and not timeout.expired():
                        self._leave_time_for_next_round(timeout, call.health.usual_seconds)
        if waiting:
            self.out_of_time()

    def _leave_time_for_next_round(self, timeout: asyncio.Timeout, usual: float) -> None:
        """One hung heat must not use up the time that the final needs."""
        needed = max(1.5 * usual, self.remaining / 5)
        if timeout.when() == self.deadline and self.remaining - needed > usual / 2:
            timeout.reschedule(self.deadline - needed)

    def _blame_outages(self, calls: list[Call[V]]) -> None:
        """A round counts once against a backend, and only if that answered none of it."""
        for health in {id(call.health): call.health for call in calls}.values():
            own = [call for call in calls if call.health is health and call.terms is self.terms]
            if not any(map(_succeeded, own)) and any(map(_suggests_outage, own)):
                health.breaker.failed()


def _succeeded(call: Call[Any]) -> bool:
    return call.future.done() and not call.future.cancelled() and not call.future.exception()


def _suggests_outage(call: Call[Any]) -> bool:
    if call.future.done():
        return not call.future.cancelled() and isinstance(call.future.exception(), UnavailableError)
    # One caller's tight deadline must not open the breaker for everyone.
    waited = time.monotonic() - call.sent_at if call.sent_at else 0
    return waited > 2 * call.health.usual_seconds
