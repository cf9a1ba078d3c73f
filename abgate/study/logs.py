"""The section that describes the log."""

import glob
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, PositiveFloat, Tag

from abgate.study.base import Name, Section
from abgate.study.formats import FORMATS
from abgate.study.policies import PolicySpec, ScorePolicy
from abgate.study.tables import Source, Window


class Events(Source):
    """Clicks or purchases, credited to an impression up to `within_hours` before them."""

    within_hours: float = Field(gt=0, le=24 * 365)

    @property
    def wait(self) -> timedelta:
        return timedelta(hours=self.within_hours)


class Arms(Section):
    """`policies` are by the value that `column` has in each arm."""

    column: Name
    policies: dict[Name, PolicySpec] = Field(default_factory=dict)

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given


class ListColumn(Section):
    column: Name

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given


def _eligible_form(given: Any) -> str:
    """A word is a column, unless it looks like a path."""
    if isinstance(given, str):
        suffixes = {suffix for each in FORMATS.values() for suffix in each.suffixes}
        is_path = (
            "/" in given
            or glob.has_magic(given)
            or suffixes & set(PurePosixPath(given.lower()).suffixes)
        )
        return "(table)" if is_path else "(column)"
    is_column = isinstance(given, ListColumn) or (isinstance(given, dict) and "column" in given)
    return "(column)" if is_column else "(table)"


Eligible = Annotated[
    Annotated[Source, Tag("(table)")] | Annotated[ListColumn, Tag("(column)")],
    Discriminator(_eligible_form),
]


class Logs(Source):
    events: dict[Name, Events] = Field(default_factory=dict)
    scores: ScorePolicy | None = None
    eligible: Eligible | None = None
    arms: Arms | None = None
    position_bias: (
        Literal["estimated"] | Annotated[list[PositiveFloat], Field(min_length=1)] | None
    ) = None
    features: list[Name] = Field(default_factory=list)
    segments: list[Name] = Field(default_factory=list)
    ranges: dict[Name, tuple[float, float]] = Field(default_factory=dict)
    window: Window | None = None
    propensities: Literal["logged", "estimated"] = "logged"

    def check(self) -> None:
        super().check()
        for metric, (low, high) in self.ranges.items():
            if low >= high:
                raise ValueError(f"The range of {metric} must be [least, most], the least first.")
