"""Run a query's rounds of calls under one deadline."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, TypeVar

from ..backends.base import Backend
from ..errors import BackendError, CircuitOpenError, DeadlineError, SetupError, UnavailableError
from ..runtime import caller_loop, per_process
from .call import Call
from .terms import Health, Task, Terms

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
        self._held: list[Call[Any]] = []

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
        admitted = self._admitted(tasks)
        calls: dict[int, Call[V]] = {}

        def start_each() -> Iterator[Call[V]]:
            for number in admitted:
                calls[number] = self._hold(tasks[number])
                yield calls[number]

        if admitted:
            self.rounds += 1
            await self._wait(start_each(), len(admitted), is_last)
            self._blame_outages(list(calls.values()))
        verdicts = {
            number: call.future.result() for number, call in calls.items() if call.succeeded
        }
        self.verdicts += len(verdicts)
        # Answered calls stay on offer until this query ends, for an equal query just behind it.
        self._release([call for call in self._held if not call.succeeded])
        self._held = [call for call in self._held if call.succeeded]
        return [verdicts.get(number) for number in range(len(tasks))]

    def close(self) -> None:
        self._release(self._held)
        self._held = []

    def _admitted(self, tasks: Sequence[Task[V]]) -> list[int]:
        admits = {
            backend: self._executor.health[backend].breaker.admits(self.remaining)
            for backend in {id(task.backend) for task in tasks}
        }
        if not all(admits.values()):
            self.fail(CircuitOpenError("the backend keeps failing, so calls are paused"))
        return [number for number, task in enumerate(tasks) if admits[id(task.backend)]]

    def _hold(self, task: Task[V]) -> Call[V]:
        """An equal call that is in flight on the same terms, or else a new one."""
        loop = caller_loop.get() if task.backend.uses_caller_loop else None
        caps = self.terms.meter.max_tokens, self.terms.meter.max_cost
        key = (task.key, loop, caps) if self._shares_calls else object()
        call = self._executor.in_flight.get(key)
        if call is None or (call.future.done() and not call.succeeded):
            health = self._executor.health_of(task.backend)
            call = Call(key, task, health, self._executor.slots, self.terms)
            self._executor.in_flight[key] = call
        call.holders += 1
        call.deadline = max(call.deadline, self.deadline)
        self._held.append(call)
        return call

    def _release(self, calls: list[Call[Any]]) -> None:
        in_flight = self._executor.in_flight
        for call in calls:
            call.holders -= 1
            if not call.holders:
                call.future.cancel()
                if in_flight.get(call.key) is call:
                    del in_flight[call.key]

    async def _wait(self, calls: Iterator[Call[V]], total: int, is_last: bool) -> None:
        """Starts calls only as others end: cancelling thousands would overrun the deadline."""
        finished: asyncio.Queue[Call[V]] = asyncio.Queue()

        def watch(call: Call[V]) -> None:
            call.future.add_done_callback(lambda _: finished.put_nowait(call))

        timeout, starting = asyncio.timeout_at(self.deadline), self._executor.max_concurrency + 1
        try:
            async with timeout:
                for waiting in reversed(range(total)):
                    for call in islice(calls, starting):
                        watch(call)
                    call, starting = await finished.get(), 1
                    if not call.succeeded:
                        self.fail(call.failure, proven=call.health.proven)
                    elif not is_last and waiting <= total / 2 and not timeout.expired():
                        self._leave_time_for_next_round(timeout, call.health.usual_seconds)
        except TimeoutError:
            if not timeout.expired():
                raise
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
            waits = [wait for call in own if (wait := _time_lost(call)) > 2 * health.usual_seconds]
            if waits and not any(call.succeeded for call in own):
                health.breaker.failed(max(waits))


def _time_lost(call: Call[Any]) -> float:
    """How long a call has gone unanswered; for ever, if the server said that it is down."""
    if not call.future.done():
        return time.monotonic() - call.sent_at if call.sent_at else 0
    return math.inf if not call.succeeded and isinstance(call.failure, UnavailableError) else 0
