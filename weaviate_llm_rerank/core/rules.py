"""Editorial rules: what should not be left to a model."""

from collections.abc import Sequence
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ..errors import ConfigError, describe
from ..files.text import read_settings
from ..values import as_moment, values_at

_Value = str | bool | int | float | UUID | datetime | date
_Weight = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class _Rule(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    property: str = Field(min_length=1)
    """A name or dotted path. It is not sent to the model unless `properties` has it too."""

    if not TYPE_CHECKING:  # Type checkers keep the signature that pydantic derives.

        def __init__(self, **fields):
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise ConfigError(describe(error, type(self).model_fields)) from None


class Recency(_Rule):
    """Lift what is newer than the half-life, and lower what is older."""

    type: Literal["recency"] = "recency"
    half_life_days: _Weight
    weight: _Weight = 1

    def newest(self, document: object) -> datetime | None:
        return max(filter(None, map(as_moment, values_at(document, self.property))), default=None)

    def effect(self, document: object, now: datetime) -> float:
        if (moment := self.newest(document)) is None:
            return 0
        days = max(0, (now - moment).total_seconds() / 86400)
        return self.weight * (float(0.5 ** (days / self.half_life_days)) - 0.5)

    def __str__(self) -> str:
        return f"recency {self.property}"


class _Match(_Rule):
    value: _Value | list[_Value]
    """Matches an equal value or list item. Give a list to match any of several."""

    @cached_property
    def _wanted(self) -> frozenset[object]:
        return frozenset(map(_comparable, values_at(self.value, "")))

    def matches(self, document: object) -> bool:
        return not self._wanted.isdisjoint(map(_comparable, values_at(document, self.property)))

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {self.property}={self.value}"


class Prefer(_Match):
    """Lift matching documents."""

    type: Literal["prefer"] = "prefer"
    weight: _Weight = 1

    def effect(self, document: object, now: datetime) -> float:
        return self.weight * self.matches(document)


class Demote(_Match):
    """Lower matching documents."""

    type: Literal["demote"] = "demote"
    weight: _Weight = 1

    def effect(self, document: object, now: datetime) -> float:
        return -self.weight * self.matches(document)


class Pin(_Match):
    """Put the pool's matching documents first, whatever the model says."""

    type: Literal["pin"] = "pin"


class Bury(_Match):
    """Put the pool's matching documents last, whatever the model says."""

    type: Literal["bury"] = "bury"


Rule = Annotated[Recency | Prefer | Demote | Pin | Bury, Field(discriminator="type")]


def _comparable(value: object) -> object:
    """Files hold text, so 5 matches "5" and true matches "True"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value)
    return as_moment(value) or (text.lower() if text.lower() in ("true", "false") else text)


def load_rules(path: str | Path) -> Sequence[Rule]:
    """Read a list named `rules` from a TOML file, or that or a bare list from a JSON file."""
    content = read_settings(path)
    if isinstance(content, dict):
        if set(content) != {"rules"}:
            raise ConfigError(f"{path} must hold one list, named rules")
        content = content["rules"]
    try:
        return TypeAdapter(list[Rule]).validate_python(content)
    except ValidationError as error:
        raise ConfigError(f"{path}: rule {describe(error)}") from None
