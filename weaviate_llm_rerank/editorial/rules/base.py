"""What a rule is."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ...errors import ConfigError, describe

Weight = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Rule(BaseModel):
    """Give a subclass a `type`, by which files name it, a `weight` and an `effect`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    property: str = Field(min_length=1)
    """A name or dotted path. It is not sent to the model unless `properties` has it too."""

    place: ClassVar[Literal["first", "last"] | None] = None
    """Where any document that it affects goes, whatever the model says."""
    reads_dates: ClassVar[bool] = False

    if not TYPE_CHECKING:  # Type checkers keep the signature that pydantic derives.

        def __init__(self, **fields):
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise ConfigError(describe(error, type(self).model_fields)) from None

    def effect(self, document: object, now: datetime) -> float:
        """Above 0 lifts the document. A rule's effects span at most its weight."""
        raise NotImplementedError

    def check(self, documents: Sequence[object]) -> None:
        """Raise `ConfigError` if the rule cannot work on this pool."""
