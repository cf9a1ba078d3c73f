"""Tables that off-policy evaluation and offline metrics both read."""

from dataclasses import dataclass
from typing import Self

from evaluation.checks.observations import Profiles
from evaluation.checks.policy import profile_items
from evaluation.data import schemas
from evaluation.data.tables import Table
from evaluation.workflow.inputs import ItemsInput


@dataclass(frozen=True)
class Items:
    table: Table | None = None
    category: str | None = None

    @classmethod
    def of(cls, given: ItemsInput | None) -> Self:
        if given is None:
            return cls()
        columns = [*given.features, *filter(None, [given.category])]
        return cls(given.table.read(schemas.ITEMS.plus(columns, required=columns)), given.category)

    def profiles(self) -> Profiles:
        return {"items": profile_items(self.table)} if self.table else {}
