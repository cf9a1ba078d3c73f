"""The sections for offline metrics: ratings, items, built-in lists and the metrics' options."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from evaluation.data.source import Source
from evaluation.ranking.names import parse_unrated
from evaluation.sections import Moment, Name, Section, must_be


class Offline(Section):
    """Which offline metrics to compute, and how ratings count in them.

    With no `unrated`, a verdict must hold under each treatment that suits the data. With no
    `exclude_seen`, seen items stay in the lists, and withhold a verdict that they could explain.
    """

    metrics: list[Name] | None = None
    unrated: str | dict[str, float] | None = None
    relevant_from: float | None = None
    popularity_power: float | None = Field(None, gt=0, le=2)
    exclude_seen: bool | None = None
    leaks_ruled_out: bool = False

    def check(self) -> None:
        parse_unrated(self.unrated)


class Items(Source):
    features: list[Name] = Field(default_factory=list)
    category: Name | None = None


class RatingsSplit(Section):
    """Which ratings are held out: those from the moment `at` on, each user's `last` few, or a
    `random` share. The last are the latest, or those with the highest number in the column `by`.
    """

    at: Moment | None = None
    last: (
        Annotated[int, Field(ge=1, le=1_000_000), must_be("a whole number from 1 to a million")]
        | None
    ) = None
    by: Name | None = None
    random: float | None = Field(None, gt=0, lt=1)

    def check(self) -> None:
        if len([each for each in (self.at, self.last, self.random) if each]) != 1:
            raise ValueError(
                "Give either `at`, a time, `last`, a number of rows for each user, or `random`, "
                "a share such as 0.2."
            )
        if self.by and not self.last:
            raise ValueError("`by` says which rows are a user's `last`, so it needs `last`.")

    @property
    def order(self) -> list[str]:
        """The column that puts the rows in order. A random split has none."""
        return [] if self.random else [self.by or "timestamp"]


class Ratings(Source):
    split: RatingsSplit | None = None
    segments: list[Name] = Field(default_factory=list)
    min_propensity: float | None = Field(None, gt=0, le=1)
    randomly_assigned: bool = False

    def own_columns(self) -> list[str]:
        """List the columns that the study names, beyond the standard ones."""
        return [*self.segments, *([self.split.by] if self.split and self.split.by else [])]


class LogRatings(Section):
    """Use the log's own rewards as ratings."""

    origin: Literal["logs"] = Field(alias="from")
    min_propensity: float | None = Field(None, gt=0, le=1)


class BuiltinLists(Section):
    builtin: Literal["popular", "random"]


def _marked_by(key: str, kind: type[Section]) -> Discriminator:
    def form(given: Any) -> str:
        marked = isinstance(given, kind) or (isinstance(given, dict) and key in given)
        return "(marked)" if marked else "(table)"

    return Discriminator(form)


RatingsSpec = Annotated[
    Annotated[Ratings, Tag("(table)")] | Annotated[LogRatings, Tag("(marked)")],
    _marked_by("from", LogRatings),
]
ListsSpec = Annotated[
    Annotated[Source, Tag("(table)")] | Annotated[BuiltinLists, Tag("(marked)")],
    _marked_by("builtin", BuiltinLists),
]
