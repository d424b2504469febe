"""Rules that match a property's value."""

from datetime import date, datetime
from functools import cached_property
from typing import Literal
from uuid import UUID

from ...values import as_moment, values_at
from .base import Rule, Weight

_Value = str | bool | int | float | UUID | datetime | date


class _Match(Rule):
    value: _Value | list[_Value]
    """Matches an equal value or list item. Give a list to match any of several."""

    @cached_property
    def _wanted(self) -> frozenset[object]:
        return frozenset(map(_comparable, values_at(self.value, "")))

    def effect(self, document: object, now: datetime) -> float:
        return not self._wanted.isdisjoint(map(_comparable, values_at(document, self.property)))

    def __str__(self) -> str:
        return f"{type(self).__name__.lower()} {self.property}={self.value}"


class Prefer(_Match):
    """Lift matching documents."""

    type: Literal["prefer"] = "prefer"
    weight: Weight = 1

    def effect(self, document: object, now: datetime) -> float:
        return self.weight * super().effect(document, now)


class Demote(_Match):
    """Lower matching documents."""

    type: Literal["demote"] = "demote"
    weight: Weight = 1

    def effect(self, document: object, now: datetime) -> float:
        return -self.weight * super().effect(document, now)


class Pin(_Match):
    """Put the pool's matching documents first, whatever the model says."""

    type: Literal["pin"] = "pin"
    place = "first"


class Bury(_Match):
    """Put the pool's matching documents last, whatever the model says."""

    type: Literal["bury"] = "bury"
    place = "last"


def _comparable(value: object) -> object:
    """Files hold text, so 5 matches "5" and true matches "True"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value)
    return as_moment(value) or (text.lower() if text.lower() in ("true", "false") else text)
