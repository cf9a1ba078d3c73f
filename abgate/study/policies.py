"""The forms that a policy may take, whatever its role."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from abgate.study.base import Line, Name, Section
from abgate.study.tables import Moment, Source


class Exploring(Section):
    """How scores become lists, as `evaluation.explore` makes them."""

    epsilon: float = Field(0, ge=0, le=1)
    temperature: float | None = Field(None, gt=0)
    shortlist: int | None = Field(None, ge=1)


class ScorePolicy(Source, Exploring):
    """With `weights`, a score is a Plackett-Luce weight, whose logarithm is what counts."""

    weights: bool = False


class ColumnPolicy(Section):
    """The log holds the policy's probability of the logged item."""

    column: Name
    prefix_column: Name | None = None
    slate_column: Name | None = None
    unlogged_mass: float | None = Field(None, ge=0, le=1)

    def columns_used(self) -> list[str]:
        return list(filter(None, (self.column, self.prefix_column, self.slate_column)))


class CallablePolicy(Exploring):
    """A function that scores the logged requests when the study runs."""

    callable: Line
    artifact: Line | None = None
    trained_until: Moment | None = None

    def check(self) -> None:
        module, _, function = self.callable.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), function)):
            raise ValueError(f"{self.callable!r} must be written like package.module:function.")


class BuiltinPolicy(Section):
    """Production's ranker if the log shows one, and else the logged rows as they are."""

    builtin: Literal["production"]


_MARKS = {"builtin": "builtin", "column": "column", "callable": "callable"} | dict.fromkeys(
    [*Exploring.model_fields, "weights"], "score"
)


def _form(given: Any) -> str:
    keys = type(given).model_fields if isinstance(given, Section) else given
    named = [form for key, form in _MARKS.items() if isinstance(keys, dict) and key in keys]
    return f"({named[0] if named else 'table'})"


PolicySpec = Annotated[
    Annotated[Source, Tag("(table)")]
    | Annotated[ScorePolicy, Tag("(score)")]
    | Annotated[ColumnPolicy, Tag("(column)")]
    | Annotated[CallablePolicy, Tag("(callable)")]
    | Annotated[BuiltinPolicy, Tag("(builtin)")],
    Discriminator(_form),
]
