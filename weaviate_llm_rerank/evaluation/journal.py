"""Each finished query, written down at once, so that an interrupted run does not pay again."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ..core.report import DEGRADED_STATUSES


class Entry(BaseModel):
    version: Literal[1] = 1
    key: str = ""
    order: list[str]
    status: str = "skipped"
    seconds: float = 0
    tokens: int = 0
    cost: float | None = 0

    @property
    def is_degraded(self) -> bool:
        return self.status in DEGRADED_STATUSES


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, Entry] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValidationError):  # An interruption may have torn the last line.
                entry = Entry.model_validate_json(line)
                self._entries[entry.key] = entry

    def get(self, key: str) -> Entry | None:
        """Failures are tried again."""
        entry = self._entries.get(key)
        return None if entry is None or entry.is_degraded else entry

    def add(self, entry: Entry) -> None:
        self._entries[entry.key] = entry
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{entry.model_dump_json()}")
