"""Each finished query, written down at once, so that an interrupted run does not pay again."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from ..backends.base import Backend
from ..config import Config
from ..options import DEFAULTS, Options
from ..prompts.profiles import PROFILES
from ..report import DEGRADED_STATUSES
from ..stores.caching import digest

_NO_EFFECT = {"cache", "on_error", "candidates"}  # The pool itself is part of the key.
_LIMITS = {"deadline", "max_cost", "max_tokens"}
_REWORDED = (PROFILES["qwen3_reranker"], PROFILES["rank_vicuna"])
"""Version 1 entries of these models answer other prompts than today's."""


class Entry(BaseModel):
    version: Literal[1, 2] = 2
    key: str = ""
    order: list[str]
    relevance: list[float | None] = []
    """Of the first documents of `order`."""
    status: str = "skipped"
    reason: str | None = None
    seconds: float = 0
    tokens: int = 0
    cost: float | None = 0
    replaces: str | None = None
    """The key of the version 1 entry that this one was migrated from."""

    @property
    def is_degraded(self) -> bool:
        return self.status in DEGRADED_STATUSES


def causes_of(entries: Iterable[Entry]) -> str:
    """Why queries failed, in the order in which the causes first appeared."""
    reasons = (entry.reason or "" for entry in entries if entry.is_degraded)
    causes = dict.fromkeys(cause for reason in reasons for cause in reason.split("; "))
    return "; ".join(list(causes)[:3])


@dataclass(frozen=True)
class Setup:
    """All that decides a query's result, besides the query and its pool."""

    config: Config
    backends: Sequence[Backend]
    top_k: int | None
    given: Mapping[str, Any]
    in_force: Options

    def keys(self, query: str, ids: list[str], values: Sequence[object]) -> tuple[str, str]:
        """The entry's key, and the one that version 1 would have given it."""
        pool = list(zip(ids, values, strict=True))
        # Version 1 held each id once, so a pool with chunks must not match an entry of it.
        old_pool = dict(pool) if len(set(ids)) == len(ids) else pool
        return digest(self._identity, query, pool), digest(self._old_identity, query, old_pool)

    def could_have_given(self, entry: Entry) -> bool:
        """Version 1 did not record the limits. One that was never near cannot have mattered."""
        limits, sections = self.in_force, filter(None, (self.config.model, self.config.judge))
        is_capped = limits["max_cost"] is not None or limits["max_tokens"] != DEFAULTS["max_tokens"]
        return (
            entry.seconds < (limits["deadline"] or 0)
            and 2 * entry.tokens <= limits["max_tokens"]
            and (limits["max_cost"] is None or 2 * (entry.cost or 0) <= limits["max_cost"])
            # Room to think counts against a cap, however little of it is used.
            and not any(b.profile in _REWORDED or (is_capped and b.thinks) for b in self.backends)
            # Without a model's name, it ran another model than today's default.
            and not (self.backends and self.config.model.is_default)
            # It sent the calls for other providers to OpenAI's address.
            and all(s.base_url or s.provider in (None, "openai", "vllm", "local") for s in sections)
        )

    @cached_property
    def _identity(self) -> list[object]:
        in_force: Mapping[str, object] = self.in_force
        changed = [name for name, value in in_force.items() if value != DEFAULTS.get(name)]
        models = [(backend.name, backend.profile, backend.price) for backend in self.backends]
        servers = [each and each.provider for each in (self.config.model, self.config.judge)]
        return [models, servers, self.config.max_concurrency, self.top_k, self._settings(changed)]

    @cached_property
    def _old_identity(self) -> list[object]:
        settings = self._settings(self.given.keys() - _LIMITS)
        return [self.config.model, self.config.judge, self.top_k, settings]

    def _settings(self, names: Iterable[str]) -> dict[str, object]:
        """The options in a form that is the same in the next process."""
        values: Mapping[str, object] = self.in_force
        return {n: getattr(values[n], "name", values[n]) for n in sorted(set(names) - _NO_EFFECT)}


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, Entry] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValidationError):  # An interruption may have torn the last line.
                self._keep(Entry.model_validate_json(line))

    def get(self, key: str, old_key: str, setup: Setup) -> Entry | None:
        """Failures are tried again. A version 1 entry goes to the first set-up that it fits."""
        if entry := self._entries.get(key):
            return None if entry.is_degraded else entry
        old = self._entries.get(old_key)
        if not old or old.is_degraded or not setup.could_have_given(old):
            return None
        entry = old.model_copy(update={"version": 2, "key": key, "replaces": old.key})
        self.add(entry)
        return entry

    def add(self, entry: Entry) -> None:
        self._keep(entry)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{entry.model_dump_json()}")

    def _keep(self, entry: Entry) -> None:
        self._entries.pop(entry.replaces or "", None)
        self._entries[entry.key] = entry
