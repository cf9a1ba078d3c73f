"""The item catalogue, which off-policy evaluation and offline metrics both read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from evaluation.checks.observations import Profiles
from evaluation.checks.policy import profile_items
from evaluation.data import schemas
from evaluation.data.tables import Table, TableInput


@dataclass(frozen=True)
class Items:
    table: Table | None = None
    category: str | None = None

    @classmethod
    def read(cls, given: TableInput, features: Sequence[str], category: str | None = None) -> Self:
        columns = [*features, *filter(None, [category])]
        return cls(given.read(schemas.ITEMS.plus(columns, required=columns)), category)

    def profiles(self) -> Profiles:
        return {"items": profile_items(self.table)} if self.table else {}
