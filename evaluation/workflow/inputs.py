"""A user's tables before they are read, and the settings that go with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from evaluation.data.schemas import Schema
from evaluation.data.tables import Table, typed_table
from evaluation.engines.base import Engine, Stored
from evaluation.ranking.builtins import Builtin
from evaluation.settings import Candidate, Offline, RatingsSplit, Source
from evaluation.workflow.shares import Share


@dataclass(frozen=True)
class TableInput:
    """A table under the user's own headers. Nothing is opened until it is read.

    Without `keys`, it is keyed by whichever standard ids and `segments` it has.
    """

    engine: Engine
    open: Callable[[], Stored]
    title: str
    files: Sequence[str]
    columns: Mapping[str, str] = field(default_factory=dict)
    keys: Sequence[str] | None = None
    segments: Sequence[str] = ()
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def read(self, schema: Schema) -> Table:
        return self.read_whole(schema).matching()

    def read_whole(self, schema: Schema) -> Table:
        return typed_table(
            self.engine,
            self.open(),
            schema,
            title=self.title,
            files=self.files,
            renames=self.columns,
            where=self.where,
        )

    def keyed(self, schema: Schema, logs: Table) -> Table:
        keys = self.keys or ()
        labels = [*keys, *self.segments]
        table = self.read(schema.plus(labels, required=keys, keys=labels))
        return table.keyed(logs, self.keys, self.segments)


# Finds a source's table, given its role, such as "logs", "events/click" or "candidates/0/policy".
TableFinder = Callable[[str, Source], TableInput]
# A model's lists by stage: "retrieved", "recommendations" or both.
ListsInput = Mapping[str, TableInput | Builtin]


@dataclass(frozen=True)
class CandidateInput:
    """A candidate's settings, and the `role` that begins the roles of its tables."""

    spec: Candidate
    role: str


@dataclass(frozen=True)
class HoldoutInput:
    """The inputs of offline metrics that all candidates share.

    Without `ratings`, the log's rewards are the ratings. Built-in lists are `depth` long.
    """

    ratings: TableInput | None
    baseline: ListsInput = field(default_factory=dict)
    options: Offline = field(default_factory=Offline)
    split: RatingsSplit | None = None
    training: TableInput | None = None
    segments: Sequence[str] = ()
    share: Share | None = None
    depth: int = 10
