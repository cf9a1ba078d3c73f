"""A policy in any form and any role is a mixture of parts: keyed tables, or columns of the log."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import NamedTuple
from zlib import crc32

from evaluation.data.joins import Joined, Joins, bit_packed, joins_of, left_join, sparse, together
from evaluation.data.positions import (
    by_slot,
    count_slots,
    has_lists,
    over_request,
    request_keys,
    slot_of,
)
from evaluation.data.schemas import NUMBERING
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.sql import ROW

# Where a list has the logged item. From `_ELSEWHERE` on, the codes count the slots.
_IN_PLACE, _NOWHERE, _ELSEWHERE = range(3)

# How far a logged propensity may lie from the logging policy's probability, relatively.
PROPENSITY_TOLERANCE = 0.005
# How far a candidate's weights may lie from its control's, for the two to be one policy.
SAME_POLICY_TOLERANCE = 0.001

# From the log and a part's probability of each item, its probability of each list so far.
Prefix = Callable[[Table, Joined], Joined]


class Pool(NamedTuple):
    """The scored items that a part draws from, and the bounds of any one's probability.

    Parts whose pools have the same `contents` draw from the same items under every key.
    """

    contents: Hashable
    least: float = 0.0
    most: float = 1.0


class Lists(NamedTuple):
    """Of up to `depth` items, none twice.

    For a log's row, they give the `slot` of its item and the `item` in its slot, or else NULL.
    """

    depth: int
    slot: Callable[[Table], Joined]
    item: Callable[[Table], Joined]


@dataclass(frozen=True)
class Part:
    """A way of choosing, used on `share` of the requests, times the log's `share_column` if any.

    It is a keyed `table` of probabilities, or else `logged`: SQL for that of the logged item. A
    table that is not keyed by position applies at every position. A ranker's is also given as
    `lists`, or else by `place` alone: the slot that it gives the logged item, or -1. Quicker than a
    join to the table are `look_up`, for the probability of a logged row, and `by_key`, for any.
    """

    table: Table | None = None
    logged: str = ""
    deterministic: bool = False
    prefix: Prefix | None = None
    share: float = 1.0
    share_column: str | None = None
    lists: Lists | None = None
    look_up: Callable[[Table], Joined] | None = None
    by_key: Callable[[Table], Joined] | None = None
    pool: Pool | None = None
    place: Joined | None = None

    def weighted(self, value: str, alias: str = "l") -> str:
        """SQL for a probability of this part as one of the whole policy."""
        factors = [value] if self.share == 1 else [sql.number(self.share), value]
        if self.share_column:
            factors.append(f"{alias}.{sql.column(self.share_column)}")
        return " * ".join(factors)

    def items_for(self, rows: Table) -> tuple[Joined, str]:
        """Each item that it may show in a row's place, or NULL, and SQL for its probability."""
        if self.lists:
            return self.lists.item(rows), self.weighted("1::DOUBLE")
        assert self.table, "A column tells nothing of the items that were not shown."
        on = sql.join_on(self.table.keys, ("l", rows), ("p", self.table))
        item = Joined("p.item_id", Joins((f"JOIN {self.table.view} p ON {on}",)))
        return item, self.weighted(probability_in(self.table, "p"))


@dataclass(frozen=True)
class Policy:
    """A mixture of `parts`. With none, it is the logged rows as they are: of one `arm`, or all.

    `answered` is SQL that is false on rows where the policy leaves the choice to production.
    `ranker` is what it shows when it does not explore, if that is fixed. `slate` is SQL for its
    probability of the whole list. A policy that is `reused` has its costly joins kept.
    `unanswered` is the share of the log's rows for which it has no choice, and no fallback.
    `unlogged_mass` is the user's word on the most that it puts where production hardly goes.
    One that is estimated on some arms alone has `arm_weight`: SQL for how many rows of the log
    each row stands for, which is 0 in the other arms.
    """

    parts: tuple[Part, ...] = ()
    answered: str | None = None
    ranker: "Policy | None" = None
    slate: str | None = None
    reused: bool = False
    unanswered: float = 0.0
    unlogged_mass: float | None = None
    name: str = "the policy"
    arm: str | None = None
    arm_weight: str | None = None

    @property
    def deterministic(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].deterministic

    @property
    def tables(self) -> list[Table]:
        """Empty unless it can tell its probability of any item, and not only of the logged one."""
        tables = [part.table for part in self.parts if part.table]
        return tables if len(tables) == len(self.parts) else []

    @property
    def is_logged_ranker(self) -> bool:
        """Whether it is production's ranker as each row reports it, which the log must support."""
        return self.deterministic and self.parts[0].place is not None

    @property
    def keys(self) -> list[str]:
        """The log's columns that its probabilities depend on."""
        keys = [key for table in self.tables for key in table.keys]
        return list(dict.fromkeys([*keys, *filter(None, (p.share_column for p in self.parts))]))

    def with_parts(self, change: Callable[[Part, Table], Part]) -> "Policy":
        parts = (change(part, part.table) for part in self.parts if part.table)
        return Policy(tuple(parts), self.answered, reused=self.reused, unanswered=self.unanswered)

    def as_one_table(self) -> Table | None:
        """None if its parts have different keys, since joining them would multiply their rows."""
        tables = self.tables
        if len(tables) <= 1 or any(list(table.keys) != self.keys for table in tables):
            return tables[0] if len(tables) == 1 else None
        columns = [*self.keys, "item_id"]
        labels = ", ".join(f"{sql.column(c)}::VARCHAR AS {sql.column(c)}" for c in columns)
        rows = " UNION ALL ".join(
            f"SELECT {labels}, {part.weighted(probability_in(table, 'p'))} AS own "
            f"FROM {table.view} p"
            for part, table in zip(self.parts, tables, strict=True)
        )
        query = f"SELECT {sql.columns(columns)}, sum(own) AS probability FROM ({rows}) GROUP BY ALL"
        types = {**dict.fromkeys(columns, "VARCHAR"), "probability": "DOUBLE"}
        return tables[0].derived(query, types, self.keys)


def of_table(table: Table) -> Part:
    fixed = not (table.has("probability") and table.count("probability NOT IN (0, 1)"))
    return Part(table, deterministic=fixed, prefix=fixed_prefix if fixed else None)


def probability_in(table: Table, alias: str) -> str:
    """SQL for a table row's probability. A table without the column is deterministic."""
    if table.has("probability"):
        return f"{alias}.probability"
    return f"CAST({alias}.{ROW} IS NOT NULL AS DOUBLE)"


def has_key(logs: Table, table: Table) -> str:
    """SQL that is true where `table` has rows for the key of log row `l`."""
    on = sql.join_on(table.keys, ("l", logs), ("k", table))
    return f"EXISTS (FROM {table.view} k WHERE {on})"


def logged_keys(logs: Table, keys: Sequence[str]) -> str:
    """SQL for each distinct key in the log, with its number of rows as `abgate_count`."""
    columns = f"{sql.columns(keys)}, " if keys else ""
    count = f"sum({row_weight(logs)}) AS abgate_count"
    query = f"SELECT {columns}{count} FROM {logs.view} GROUP BY ALL"
    # Stored if that is far smaller than the log, since each policy with these keys asks for it.
    return logs.engine.store(query) if "position" not in keys and has_lists(logs) else f"({query})"


def probability(logs: Table, policy: Policy) -> Joined:
    """The policy's probability of each row's item at its position."""
    return _mixed(policy, [_matched(logs, policy, part) for part in policy.parts])


def prefix_probability(logs: Table, policy: Policy) -> Joined | None:
    """The policy's probability of each row's list so far, if all its parts can tell it."""
    if not all(part.prefix for part in policy.parts):
        return None
    found = [p.prefix(logs, _matched(logs, policy, p)) for p in policy.parts if p.prefix]
    return _mixed(policy, found)


def with_value(logs: Table, name: str, value: Joined) -> Table:
    return logs.with_columns({name: value.value}, join=str(value.joins))


def fixed_prefix(logs: Table, item: Joined) -> Joined:
    """1 down to the first item that has no probability. Grouping is far quicker than a window."""
    keys, slot = request_keys(logs), slot_of(logs, "l.position")
    named = "".join(f"l.{key} AS abgate_{key}, " for key in keys)
    breaks = logs.engine.store(f"""
        SELECT {named}min({slot}) AS first_miss FROM {logs.view} l {item.joins}
        WHERE {item.value} = 0 GROUP BY ALL""")
    if (found := together(logs.engine, [breaks])) is None:
        return Joined("1::DOUBLE")
    on = " AND ".join(f"l.{key} IS NOT DISTINCT FROM {found}.abgate_{key}" for key in keys)
    return Joined(f"coalesce({slot} < {found}.first_miss, true)::DOUBLE", left_join(found, on))


def shuffled_prefix(logs: Table, item: Joined) -> Joined:
    """Of a list that is drawn uniformly, in turn from the items that are left."""
    left = f"(1 / nullif({item.value}, 0) - {slot_of(logs, 'l.position')})"
    step = f"CASE WHEN {left} > 0.5 THEN -ln({left}) ELSE -1e6 END"
    return Joined(f"exp(sum({step}) {over_request(logs, so_far=True)})", item.joins)


def equal_prefix(items: int, logs: Table, item: Joined) -> Joined:
    """The same, where every key has as many `items`."""
    steps = [1 / (items - slot) if slot < items else 0 for slot in range(count_slots(logs))]
    by_length, unbroken = accumulate(steps, mul), fixed_prefix(logs, item)
    return Joined(f"({by_slot(logs, by_length, 'l.position')} * {unbroken.value})", unbroken.joins)


def _mixed(policy: Policy, probabilities: Sequence[Joined]) -> Joined:
    terms = (
        part.weighted(each.value) for part, each in zip(policy.parts, probabilities, strict=True)
    )
    return Joined(f"({' + '.join(terms)})", joins_of(probabilities))


def _matched(logs: Table, policy: Policy, part: Part) -> Joined:
    if part.place:
        return Joined(f"({part.place.value} = {slot_of(logs, 'l.position')})::DOUBLE")
    if (table := part.table) is None:
        return Joined(part.logged)
    if part.by_key:
        return part.by_key(logs)
    if policy.reused and part.lists:
        code = _whereabouts(logs, part.lists)
        return Joined(f"({code.value} = {_IN_PLACE})::DOUBLE", code.joins)
    if policy.reused and part.look_up and _is_long(logs, table):
        return part.look_up(logs)
    if policy.reused and _is_long(logs, table):
        return sparse(logs, _joined(logs, table))
    return _joined(logs, table)


def _joined(logs: Table, table: Table) -> Joined:
    # Named after what is joined, so that a query makes each join once, whoever asks for it.
    alias = f"{table.view}_{crc32(repr(table.keys).encode())}"
    on = sql.join_on((*table.keys, "item_id"), ("l", logs), (alias, table))
    join = left_join(f"{table.view} {alias}", on)
    return Joined(f"coalesce({probability_in(table, alias)}, 0)::DOUBLE", join)


def _is_long(logs: Table, table: Table) -> bool:
    return bool({"request_id", *NUMBERING} & {*table.keys}) or table.count() >= logs.count()


def at_every_slot(rows: Table, logs: Table, policy: Policy) -> Table:
    """Each of the rows once for every slot, with the policy's `probability` of its item there.

    `position` is then that slot's, and `abgate_slot` the one where the item was shown.
    """
    moved = rows.derived(
        f"SELECT r.* EXCLUDE (position), {slot_of(logs, 'r.position')} AS abgate_slot, s.position "
        f"FROM {rows.view} r CROSS JOIN {logs.distinct('position')} s",
        rows.types,
    )
    probabilities = []
    for part in policy.parts:
        if place := part.place or (part.lists and place_in(logs, part.lists, "l.abgate_slot")):
            is_here = f"({place.value} = {slot_of(logs, 'l.position')})::DOUBLE"
            probabilities.append(Joined(is_here, place.joins))
        elif part.table and "position" in part.table.keys:
            probabilities.append(_joined(moved, part.table))
        else:
            probabilities.append(_matched(logs, policy, part))
    return with_value(moved, "probability", _mixed(policy, probabilities))


def place_in(logs: Table, lists: Lists, slot: str | None = None) -> Joined:
    """The logged item's slot in the lists. Below 0 if it has none.

    `slot` is SQL for the slot where it was logged, if the row has been moved from there.
    """
    code, slot = _whereabouts(logs, lists), slot or slot_of(logs, "l.position")
    return Joined(f"coalesce(nullif({code.value}, {_IN_PLACE}) - {_ELSEWHERE}, {slot})", code.joins)


def _whereabouts(logs: Table, lists: Lists) -> Joined:
    """A code for the logged item's slot in the lists. In production's own, mostly `_IN_PLACE`."""
    listed = lists.slot(logs)
    code = f"""CASE WHEN {listed.value} = {slot_of(logs, "l.position")} THEN {_IN_PLACE}
        ELSE coalesce({listed.value} + {_ELSEWHERE}, {_NOWHERE}) END"""
    return bit_packed(logs, Joined(code, listed.joins), lists.depth - 1 + _ELSEWHERE)
