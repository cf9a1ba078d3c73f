"""The sections of an offline study: its ratings, and the lists of its models."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from abgate.study.base import Name, Section
from abgate.study.tables import Moment, Source


class RatingsSplit(Section):
    """What is held out: the rows from the moment `at` on, or each user's `last` few."""

    at: Moment | None = None
    last: int | None = Field(None, ge=1, le=1_000_000)

    def check(self) -> None:
        if bool(self.at) == bool(self.last):
            raise ValueError("Give either `at`, a time, or `last`, a number of rows for each user.")


class Ratings(Source):
    split: RatingsSplit | None = None
    segments: list[Name] = Field(default_factory=list)


class LogRatings(Section):
    """The log's own rewards, as ratings."""

    origin: Literal["logs"] = Field(alias="from")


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
