"""The columns of each kind of table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

KEYS = ("request_id", "user_id", "position")


@dataclass(frozen=True)
class Schema:
    """Columns by how they are read. Those not in `required` are optional."""

    required: tuple[str, ...]
    labels: tuple[str, ...]
    numbers: tuple[str, ...]
    times: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.labels + self.numbers + self.times

    def plus(
        self, labels: Iterable[str] = (), numbers: Iterable[str] = (), required: Iterable[str] = ()
    ) -> Self:
        """This schema with a study's own columns added."""
        numbers = tuple(dict.fromkeys(c for c in numbers if c not in self.columns))
        labels = tuple(dict.fromkeys(c for c in labels if c not in self.columns + numbers))
        return replace(
            self,
            required=tuple(dict.fromkeys((*self.required, *required))),
            labels=self.labels + labels,
            numbers=self.numbers + numbers,
        )


LOGS = Schema(
    ("item_id", "reward", "propensity"),
    ("item_id", *KEYS),
    ("reward", "propensity"),
    ("timestamp",),
)
POLICY = Schema(("item_id",), ("item_id", *KEYS), ("probability",))
PREDICTIONS = Schema(("item_id", "predicted_reward"), ("item_id", *KEYS), ("predicted_reward",))
RATINGS = Schema(("user_id", "item_id"), ("user_id", "item_id"), ("rating", "propensity"))
RECOMMENDATIONS = Schema(("user_id", "item_id"), ("user_id", "item_id"), ("score", "rank"))
STANDARD_COLUMNS = frozenset(
    column
    for schema in (LOGS, POLICY, PREDICTIONS, RATINGS, RECOMMENDATIONS)
    for column in schema.columns
)


def plain(header: str) -> str:
    """A header without its case and separators, so that "Item ID" finds item_id."""
    return re.sub(r"[\s_-]+", "", header).casefold()
