"""The forms in which a user describes a policy, in a study or in a notebook call.

A plain `Source` is a table of probabilities, or of a deterministic ranker's scores or ranks.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from evaluation.data.schemas import LOGGED_ROW
from evaluation.data.source import Source
from evaluation.sections import Line, Moment, Name, Section, must_be


class Exploration(Section):
    """How a ranker randomises its lists, as in `evaluation.explore`. By default it does not."""

    epsilon: float = Field(default=0, ge=0, le=1)
    temperature: float | None = Field(default=None, gt=0)
    shortlist: int | None = Field(default=None, ge=1)


class ScorePolicy(Source, Exploration):
    """A table of a ranker's scores or ranks. With `weights`, they are Plackett-Luce weights."""

    weights: bool = False


class ColumnPolicy(Section):
    """Log columns with the policy's probability of the logged item, list prefix and whole list."""

    column: Name
    prefix_column: Name | None = None
    slate_column: Name | None = None
    unlogged_mass: float | None = Field(None, ge=0, le=1)

    def columns_used(self) -> list[str]:
        return list(filter(None, (self.column, self.prefix_column, self.slate_column)))


class Lag(Section):
    """The midnight before the run's date, less `lag_days`. It suits a nightly model."""

    lag_days: int = Field(ge=0, le=36_500)


TrainedUntil = Annotated[
    Literal["never"] | Lag | Moment,
    must_be("a time such as 2026-03-01, `{lag_days: 1}` for a nightly model, or `never`"),
]


def training_end(stated: Iterable[TrainedUntil | None], as_of: datetime) -> datetime | None:
    """The latest time that a model is stated to have learnt from, for a run at `as_of`."""
    midnight = datetime.combine(as_of.astimezone(UTC), time(), UTC)
    times = (midnight - timedelta(t.lag_days) if isinstance(t, Lag) else t for t in stated)
    return max((each for each in times if isinstance(each, datetime)), default=None)


class CallablePolicy(Exploration):
    """A function that scores the logged requests when the study runs."""

    callable: Line
    artifact: Line | None = None
    trained_until: TrainedUntil | None = None

    @property
    def output(self) -> Source:
        """The table that the function returns, which has an answer for each logged row."""
        return Source(path=self.callable, keys=[LOGGED_ROW])

    def check(self) -> None:
        module, _, function = self.callable.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), function)):
            raise ValueError(f"{self.callable!r} must be written like package.module:function.")


class BuiltinPolicy(Section):
    """Production's ranker if the log shows one, and else the logged rows as they are."""

    builtin: Literal["production"]


_FORM_BY_KEY: dict[str, type[Section]] = {
    "builtin": BuiltinPolicy,
    "column": ColumnPolicy,
    "callable": CallablePolicy,
}


def form_of(given: object) -> type[Section]:
    """Return the class that validates these settings of a policy."""
    if isinstance(given, Section):
        return type(given)
    keys = set(given) if isinstance(given, dict) else set()
    for key, form in _FORM_BY_KEY.items():
        if key in keys and "path" not in keys:
            return form
    # An unknown key goes to ScorePolicy too, which can suggest `epsilon` for a typo.
    return Source if keys <= Source.model_fields.keys() else ScorePolicy


def _tag(given: Any) -> str:
    # Messages leave a step in brackets out of a key's path.
    return f"({form_of(given).__name__})"


PolicySpec = Annotated[
    Annotated[Source, Tag("(Source)")]
    | Annotated[ScorePolicy, Tag("(ScorePolicy)")]
    | Annotated[ColumnPolicy, Tag("(ColumnPolicy)")]
    | Annotated[CallablePolicy, Tag("(CallablePolicy)")]
    | Annotated[BuiltinPolicy, Tag("(BuiltinPolicy)")],
    Discriminator(_tag),
]
