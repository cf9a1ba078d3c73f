"""What a user gave, as plain values. A study and a notebook call both come down to these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from evaluation.data.schemas import Schema
from evaluation.data.tables import Table, typed_table
from evaluation.engines.base import Engine, Stored
from evaluation.policies.spec import Exploration
from evaluation.ranking.builtins import Builtin
from evaluation.ranking.training import TimeSplit
from evaluation.results import Span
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


@dataclass(frozen=True)
class ColumnInput:
    """Columns of the log with the policy's chance of the logged item, list so far and list."""

    column: str
    prefix_column: str | None = None
    slate_column: str | None = None
    unlogged_mass: float | None = None


@dataclass(frozen=True)
class KeyedInput:
    """Probabilities, scores or ranks. With `exploration` they must be one of the last two.

    What a function returned is keyed by `LOGGED_ROW`. In `recommendations`, a rank counts before
    a score.
    """

    table: TableInput
    exploration: Exploration | None = None
    recommendations: bool = False


PolicyInput = KeyedInput | ColumnInput
# Production's ranker if the log shows one, and else the logged rows as they are.
AsProduction = Literal["production"]


@dataclass(frozen=True)
class ArmsInput:
    column: str
    policies: Mapping[str, PolicyInput] = field(default_factory=dict)


@dataclass(frozen=True)
class ControlInput:
    """At most one is given. With none, it depends on the log and the candidate."""

    policy: PolicyInput | AsProduction | None = None
    arm: str | None = None
    logged: bool = False


@dataclass(frozen=True)
class EventsInput:
    table: TableInput
    wait: timedelta


@dataclass(frozen=True)
class LogInput:
    """`keys` and `numbers` are other columns that tables are keyed by, or that policies read.

    `window` is its first moment and the first after it. Events are known up to `as_of` at most.
    `eligible` is a table, or a column of lists. `numbered` gives each row our own keys.
    `scores` are a logging policy that replaces the logged propensities.
    """

    table: TableInput
    metrics: Sequence[str] = ("reward",)
    features: Sequence[str] = ()
    segments: Sequence[str] = ()
    keys: Sequence[str] = ()
    numbers: Sequence[str] = ()
    required: Sequence[str] = ()
    ranges: Mapping[str, Span] = field(default_factory=dict)
    window: tuple[datetime | None, datetime] | None = None
    as_of: datetime | None = None
    events: Mapping[str, EventsInput] = field(default_factory=dict)
    max_bad_rows: float = 0.0
    share: Share | None = None
    numbered: bool = False
    estimates_propensities: bool = False
    logging_policy: PolicyInput | None = None
    scores: PolicyInput | None = None
    arms: ArmsInput | None = None
    eligible: TableInput | str | None = None
    control: ControlInput = ControlInput()
    position_bias: Sequence[float] | Literal["estimated"] | None = None


@dataclass(frozen=True)
class CandidateInput:
    """`lists` are by stage: "retrieved", "recommendations" or both."""

    policy: PolicyInput | AsProduction | None = None
    falls_back: bool = False
    predictions: TableInput | None = None
    trained_until: datetime | None = None
    lists: Mapping[str, TableInput] = field(default_factory=dict)


@dataclass(frozen=True)
class ItemsInput:
    table: TableInput
    features: Sequence[str] = ()
    category: str | None = None


# A model's lists by stage.
ListsInput = Mapping[str, TableInput | Builtin]


@dataclass(frozen=True)
class HoldoutInput:
    """Without `ratings`, the log's rewards are the ratings. Built-in lists are `depth` long."""

    ratings: TableInput | None
    baseline: ListsInput = field(default_factory=dict)
    relevant_from: float | None = None
    popularity_power: float | None = None
    split: TimeSplit | None = None
    training: TableInput | None = None
    segments: Sequence[str] = ()
    exclude_seen: bool = False
    share: Share | None = None
    depth: int = 10
