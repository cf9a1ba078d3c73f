"""A policy in any form and any role is a mixture of parts: keyed tables, or columns of the log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from evaluation.data.positions import over_request, slot_of
from evaluation.data.schemas import NUMBERING
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.base import Engine
from evaluation.engines.sql import ROW

# A prime, so that it does not pick one slot of every list.
_SAMPLED_ONE_IN = 211


class Joined(NamedTuple):
    """SQL for a value of the log's row `l`, and the joins that it needs."""

    value: str
    joins: str = ""


# Gives a part's chance of each logged list so far, from the log, an alias, and its item's chance.
Prefix = Callable[[Table, str, str], Joined]


@dataclass(frozen=True)
class Part:
    """A way of choosing, used on `share` of the requests, times the log's `share_column` if any.

    It is a keyed `table` of chances, or else the SQL of the logged item's chance. A table that is
    not keyed by position applies at every position. Lists that `never_repeats` marks have an
    item in one position at most. With `look_up`, a logged row's chance is found in that way, and not by a join.
    """

    table: Table | None = None
    chance: str = ""
    deterministic: bool = False
    prefix: Prefix | None = None
    share: float = 1.0
    share_column: str | None = None
    never_repeats: bool = False
    look_up: Callable[[Table, str], Joined] | None = None

    def weighted(self, chance: str, alias: str = "l") -> str:
        """SQL for a chance of this part as one of the whole policy."""
        factors = [chance] if self.share == 1 else [sql.number(self.share), chance]
        if self.share_column:
            factors.append(f"{alias}.{sql.column(self.share_column)}")
        return " * ".join(factors)


@dataclass(frozen=True)
class Policy:
    """`answered` is SQL that is false on rows where the policy leaves the choice to production.

    `ranker` is what it shows when it does not explore, if that is fixed. `slate` is SQL for its
    chance of the whole list. A policy that is `reused` has its costly joins kept.
    `unlogged_mass` is the user's word on the most that it puts where production hardly goes.
    """

    parts: tuple[Part, ...]
    answered: str | None = None
    ranker: "Policy | None" = None
    slate: str | None = None
    reused: bool = False
    unlogged_mass: float | None = None

    @property
    def deterministic(self) -> bool:
        return len(self.parts) == 1 and self.parts[0].deterministic

    @property
    def tables(self) -> list[Table]:
        """Empty unless it can tell its chance of any item, and not only of the logged one."""
        tables = [part.table for part in self.parts if part.table]
        return tables if len(tables) == len(self.parts) else []

    @property
    def keys(self) -> list[str]:
        """The log's columns that its chances depend on."""
        keys = [key for table in self.tables for key in table.keys]
        return list(dict.fromkeys([*keys, *filter(None, (p.share_column for p in self.parts))]))

    def with_parts(self, change: Callable[[Part, Table], Part]) -> "Policy":
        parts = (change(part, part.table) for part in self.parts if part.table)
        return Policy(tuple(parts), self.answered, reused=self.reused)

    def as_one_table(self) -> Table | None:
        """None if its parts have different keys, since joining them would multiply their rows."""
        tables = self.tables
        if len(tables) <= 1 or any(list(table.keys) != self.keys for table in tables):
            return tables[0] if len(tables) == 1 else None
        columns = [*self.keys, "item_id"]
        labels = ", ".join(f"{sql.column(c)}::VARCHAR AS {sql.column(c)}" for c in columns)
        rows = " UNION ALL ".join(
            f"SELECT {labels}, {part.weighted(chance_in(table, 'p'))} AS chance FROM {table.view} p"
            for part, table in zip(self.parts, tables, strict=True)
        )
        query = (
            f"SELECT {sql.columns(columns)}, sum(chance) AS probability FROM ({rows}) GROUP BY ALL"
        )
        types = {**dict.fromkeys(columns, "VARCHAR"), "probability": "DOUBLE"}
        return tables[0].derived(query, types, self.keys)


def of_table(table: Table) -> Part:
    fixed = not (table.has("probability") and table.count("probability NOT IN (0, 1)"))
    return Part(table, deterministic=fixed, prefix=fixed_prefix if fixed else None)


def chance_in(table: Table, alias: str) -> str:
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
    return f"(SELECT {columns}{count} FROM {logs.view} GROUP BY ALL)"


def probability(logs: Table, policy: Policy, alias: str) -> Joined:
    """The policy's chance of each row's item at its position."""
    found = [_matched(logs, policy, n, alias) for n in range(len(policy.parts))]
    return _mixed(policy, found)


def prefix_probability(logs: Table, policy: Policy, alias: str) -> Joined | None:
    """The policy's chance of each row's list so far, if all its parts can tell it."""
    found = []
    for n, part in enumerate(policy.parts):
        if part.prefix is None:
            return None
        item = _matched(logs, policy, n, alias)
        prefix = part.prefix(logs, f"{alias}_prefix{n}", item.value)
        found.append(Joined(prefix.value, item.joins + prefix.joins))
    return _mixed(policy, found)


def with_value(logs: Table, name: str, value: Joined) -> Table:
    return logs.with_columns({name: value.value}, join=value.joins)


def fixed_prefix(logs: Table, _: str, chance: str) -> Joined:
    return Joined(f"min({chance}) {over_request(logs, so_far=True)}")


def shuffled_prefix(logs: Table, _: str, chance: str) -> Joined:
    """Of a list that is drawn uniformly, in turn from the items that are left."""
    left = f"(1 / nullif({chance}, 0) - {slot_of(logs, 'l.position')})"
    step = f"CASE WHEN {left} > 0.5 THEN -ln({left}) ELSE -1e6 END"
    return Joined(f"exp(sum({step}) {over_request(logs, so_far=True)})")


def _mixed(policy: Policy, chances: Sequence[Joined]) -> Joined:
    terms = (part.weighted(each.value) for part, each in zip(policy.parts, chances, strict=True))
    return Joined(f"({' + '.join(terms)})", "".join(each.joins for each in chances))


def _matched(logs: Table, policy: Policy, index: int, alias: str) -> Joined:
    part, alias = policy.parts[index], f"{alias}{index}"
    if (table := part.table) is None:
        return Joined(part.chance)
    if policy.reused and part.never_repeats:
        place = place_in(logs, table, alias)
        return Joined(f"({place.value} = {slot_of(logs, 'l.position')} + 1)::DOUBLE", place.joins)
    if not (policy.reused and _is_long(logs, table)):
        on = sql.join_on((*table.keys, "item_id"), ("l", logs), (alias, table))
        join = f" LEFT JOIN {table.view} {alias} ON {on}"
        return Joined(f"coalesce({chance_in(table, alias)}, 0)", join)
    if part.look_up:
        return part.look_up(logs, alias)
    return kept_match(logs, table, table.keys, chance_in(table, "p"), alias)


def _is_long(logs: Table, table: Table) -> bool:
    return bool({"request_id", *NUMBERING} & {*table.keys}) or table.count() >= logs.count()


def kept_match(logs: Table, table: Table, keys: Sequence[str], value: str, alias: str) -> Joined:
    """`value` of the row `p` that has the logged item under `keys`, or else 0. It is joined once.

    Only rows that lack the usual value are kept, since a ranker's chances are nearly all alike.
    """
    engine, on = logs.engine, sql.join_on((*keys, "item_id"), ("l", logs), ("p", table))
    found = f"SELECT l.{ROW} AS matched_row, coalesce({value}, 0)::DOUBLE AS matched FROM"

    def unusual_rows() -> tuple[str, str]:
        usual, kept = "", []
        for rows in engine.slices(logs.view):
            every = engine.keep(f"{found} {rows} l LEFT JOIN {table.view} p ON {on}")
            usual = usual or sql.number(_commonest(engine, every))
            kept.append(engine.keep(f"FROM {every} WHERE matched != {usual}"))
            engine.release(every)
        return usual, " UNION ALL ".join(f"SELECT * FROM {each}" for each in kept)

    usual, others = engine.once((found, logs.view, table.view, on), unusual_rows)
    join = f" LEFT JOIN ({others}) {alias} ON {alias}.matched_row = l.{ROW}"
    return Joined(f"coalesce({alias}.matched, {usual})", join)


def _commonest(engine: Engine, matches: str) -> float:
    """Judged on a sample, since any value would give the same chances."""
    found = engine.rows(f"""
        SELECT matched FROM {matches} WHERE matched_row % {_SAMPLED_ONE_IN} = 1
        GROUP BY matched ORDER BY count(*) DESC, matched LIMIT 1""")
    return float(found[0][0]) if found else 0.0


def at_every_slot(rows: Table, logs: Table, policy: Policy) -> Table:
    """Each of the rows once for every slot, with the policy's `probability` of its item there.

    `position` is then that slot's, and `abgate_slot` the one where the item was shown.
    """
    moved = rows.derived(
        f"SELECT r.* EXCLUDE (position), {slot_of(logs, 'r.position')} AS abgate_slot, s.position "
        f"FROM {rows.view} r CROSS JOIN {logs.distinct('position')} s",
        rows.types,
    )
    chances = []
    for n, part in enumerate(policy.parts):
        # What was kept for a logged row holds in any slot, unless it was joined by position.
        if part.table and "position" in part.table.keys and not part.never_repeats:
            chances.append(_matched(moved, replace(policy, reused=False), n, "p"))
        else:
            chances.append(_matched(logs, policy, n, "p"))
    return with_value(moved, "probability", _mixed(policy, chances))


def place_in(logs: Table, lists: Table, alias: str) -> Joined:
    """The logged item's place, from 1, in lists that never repeat an item. 0 if it has none."""
    keys = [key for key in lists.keys if key != "position"]
    return kept_match(logs, lists, keys, f"{slot_of(logs, 'p.position')} + 1", alias)
