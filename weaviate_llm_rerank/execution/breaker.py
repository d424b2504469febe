"""A circuit breaker, so that an outage costs no waiting."""

import time
from dataclasses import dataclass


@dataclass
class Breaker:
    """Opens after `threshold` failures in a row, then lets one probe through each `pause`."""

    threshold: int = 5
    pause: float = 5.0
    _failures: int = 0
    _next_probe: float = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= self.threshold and time.monotonic() < self._next_probe

    def admits(self) -> bool:
        if self.is_open:
            return False
        self._next_probe = time.monotonic() + self.pause
        return True

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self) -> None:
        self._failures += 1
        if self._failures == self.threshold:
            self._next_probe = time.monotonic() + self.pause
