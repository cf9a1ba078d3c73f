"""Checks tables that are keyed to the log: policies, scores, predictions and eligible items."""

from collections.abc import Iterator
from dataclasses import replace

from evaluation.checks.advice import fix_for_list_cells
from evaluation.checks.arrival import profile_arrival
from evaluation.checks.check import Check, Fault, Thresholds, enough_coverage
from evaluation.checks.grouped import SUM_TOLERANCE, Proven, prove
from evaluation.checks.leftovers import misspelt_items, unused_keys
from evaluation.checks.observations import (
    EXAMPLES,
    REQUIRED_COLUMNS,
    Observation,
    bad_numbers,
    counted,
    describe_key,
    duplicates,
    empty_cells,
    example_values,
    offending,
    usable,
)
from evaluation.data import casts
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.policies.policy import has_key, probability_in
from evaluation.policies.rankers import sizes_in_one_pass
from evaluation.policies.spec import Exploration
from evaluation.ranking.training import not_in

_RENUMBER = "Number the positions as the log does, and cover each one that it has."

KEYS_IN_LOG = Fault("keys_in_log", "Map the log's column in `logs.columns`, or set `keys`.")
DUPLICATE_ITEMS = Fault(
    "duplicate_items",
    "Keep one row for each. If a column of the log tells them apart, name it in `keys`. If "
    "they are several models' rows, choose one with `where`.",
)
PROBABILITY_RANGE = Fault("probability_range", "Give probabilities, not scores or percentages.")
SUMS_TO_ONE = Fault(
    "sums_to_one",
    "Make each key's probabilities sum to 1, and check `columns` and `keys`. For a ranker, "
    "give a `score` or `rank` column instead.",
)
SHARED_IDS = Fault("shared_ids", "Use the same ids in both tables. 007 is not 7.")
KEYS_COVERED = Fault(
    "keys_covered",
    "Use the log's ids and positions, and cover every logged key. If a candidate leaves "
    "some requests to production, say `fallback: production`.",
)
KEYS_ANSWERED = Check(
    "keys_answered",
    "critical",
    KEYS_COVERED.fix,
    enough_coverage,
)
FALLBACK_SHARE = Check(
    "fallback_share", "info", "The lift is over all traffic, these rows included."
)
ELIGIBLE_ITEMS = Fault(
    "eligible_items", 'List every item that could be shown, as in ["a", "b"] or a|b.'
)


def profile_policy(logs: Table, table: Table, falls_back: bool = False) -> list[Observation]:
    """Check that a table gives a probability distribution for each of the log's keys."""
    readable = usable([*profile_arrival(table), *key_columns(logs, table)])
    proven = prove(logs, table) if readable else Proven()
    profile = profile_keyed(logs, table, proven.sound)
    if usable(profile) and table.has("probability"):
        profile.append(_probability_range(table, "probability"))
    if usable(profile):
        profile += [_sums_to_one(table, proven.sound), shared_ids(table, logs, "item_id")]
        profile.append(covered_keys(logs, table, falls_back, proven.covers))
    return profile


def profile_predictions(logs: Table, predictions: Table) -> list[Observation]:
    profile = profile_keyed(logs, predictions)
    if usable(profile):
        profile += bad_numbers(predictions, ["predicted_reward"])
    return profile


def profile_scores(
    logs: Table, scores: Table, how: Exploration, falls_back: bool = False
) -> list[Observation]:
    """Check that a table gives finite scores or ranks for each of the log's keys."""
    readable = usable([*profile_arrival(scores), *key_columns(logs, scores)])
    sizes = sizes_in_one_pass(logs, scores, how) if readable else None
    profile = profile_keyed(logs, scores, proven=sizes is not None)
    if usable(profile):
        profile += bad_numbers(scores, ["score", "rank"], proven=sizes is not None)
        profile.append(shared_ids(scores, logs, "item_id"))
        profile.append(covered_keys(logs, sizes or scores, falls_back))
    return profile


def profile_eligible(logs: Table, eligible: Table) -> list[Observation]:
    """Check that every logged item is among the eligible items of its key."""
    profile = profile_keyed(logs, eligible)
    if usable(profile):
        profile.append(covered_keys(logs, eligible, falls_back=False))
    if usable(profile):
        outside = not_in(logs, eligible, [*eligible.keys, "item_id"])
        profile.append(offending(ELIGIBLE_ITEMS, outside, "item_id", "true", "is not eligible"))
    return profile


def profile_items(items: Table) -> list[Observation]:
    profile = profile_arrival(items)
    if usable(profile):
        twice = duplicates(DUPLICATE_ITEMS, items, ["item_id"])
        profile += [
            *empty_cells(items, ["item_id"]),
            replace(twice, fix="Keep one row for each item."),
        ]
    return profile


def shared_ids(table: Table, other: Table, column: str) -> Observation:
    """Check that two tables have some value of the column in common."""
    on = sql.join_on([column], ("a", table), ("b", other))

    def meet(ours: str, theirs: str) -> bool:
        return bool(
            table.engine.rows(f"SELECT 1 FROM {ours} a SEMI JOIN {theirs} b ON {on} LIMIT 1")
        )

    shared = meet(table.head().view, other.head().view) or meet(
        table.distinct(column), other.distinct(column)
    )
    return Observation(
        SHARED_IDS,
        not shared,
        f"{table.title} and {other.title} have {'some' if shared else 'no'} {column} in common.",
        () if shared else _both_sides(table, other, [column]),
        fix=_list_fix(table, other) if column == "item_id" and not shared else None,
    )


def _list_fix(*tables: Table) -> str | None:
    fixes = (f"{table.title}: {fix}" for table in tables if (fix := fix_for_list_cells(table)))
    return next((f"{fix} If not, use the same ids in both tables." for fix in fixes), None)


def _both_sides(table: Table, other: Table, columns: list[str]) -> tuple[str, ...]:
    return tuple(f"{side.title} has {example_values(side, columns)}" for side in (other, table))


def profile_keyed(logs: Table, table: Table, proven: bool = False) -> list[Observation]:
    """Check that a keyed table has one row for each key and item, unless that is `proven`."""
    profile = [*profile_arrival(table), *key_columns(logs, table)]
    if usable(profile):
        columns = [*table.keys, "item_id"]
        profile += empty_cells(table, columns)
        profile.append(duplicates(DUPLICATE_ITEMS, table, columns, proven=proven))
        profile += [*unused_keys(logs, table), *misspelt_items(logs, table)]
    return profile


def key_columns(logs: Table, table: Table) -> Iterator[Observation]:
    """Check that the log has every column that the table is keyed by."""
    absent = [key for key in table.keys if not logs.has(key)]
    keys = ", ".join(table.keys)
    statement = f"{table.title} is keyed by {keys}" if keys else f"{table.title} has no key"
    lack = f", but {logs.title} has no {' or '.join(absent)}" if absent else ""
    yield Observation(KEYS_IN_LOG, len(absent), f"{statement}{lack}.")


def _probability_range(table: Table, column: str, unless: str = "false") -> Observation:
    bad = (
        f"NOT ({unless} OR coalesce({sql.column(column)} BETWEEN 0 AND 1 + {SUM_TOLERANCE}, false))"
    )
    return offending(PROBABILITY_RANGE, table, column, bad, "is not in [0, 1]")


def profile_column(logs: Table, column: str, falls_back: bool) -> list[Observation]:
    """Check a column of the log that holds a policy's probability of the logged item."""
    if not logs.has(column):
        statement = f"{logs.title} has no column {column!r} for the policy's probability."
        return [Observation(REQUIRED_COLUMNS, 1, statement)]
    if not falls_back:
        return [_probability_range(logs, column)]
    spellings = ", ".join(map(sql.literal, casts.NULLS))
    blank = f"coalesce(trim({sql.as_written(column)}::VARCHAR) IN ({spellings}), true)"
    return [_probability_range(logs, column, blank), _fallback(logs, logs.count(blank))]


def _sums_to_one(table: Table, proven: bool) -> Observation:
    keys = f", {sql.columns(table.keys)}" if table.keys else ""
    wrong = (
        f"SELECT sum({probability_in(table, 'p')}) AS total, min({ROW}) AS one{keys} "
        f"FROM {table.view} p GROUP BY ALL HAVING abs(total - 1) > {SUM_TOLERANCE}"
    )
    count = 0 if proven else table.engine.value(f"SELECT count(*) FROM ({wrong})")
    shown = table.engine.rows(f"{wrong} ORDER BY one LIMIT {EXAMPLES}") if count else []
    problem = (
        "probabilities do not sum to 1"
        if table.has("probability")
        else "there is no probability column, yet more than one item,"
    )
    ignored = f" Columns not used: {', '.join(table.ignored)}." if count and table.ignored else ""
    return Observation(
        SUMS_TO_ONE,
        count,
        f"{table.title}: {problem} for {counted(count, 'key')}.{ignored}",
        tuple(
            f"{table.place(one)}: {describe_key(table.keys, key)} sums to {total:.6g}"
            for total, one, *key in shown
        ),
    )


def covered_keys(logs: Table, table: Table, falls_back: bool, proven: bool = False) -> Observation:
    """Count the logged rows whose key the table lacks. With a fallback, they are no fault."""
    lacking = f"FROM {logs.view} l WHERE NOT {has_key(logs, table)}"
    count = 0 if proven else logs.engine.value(f"SELECT count(*) {lacking}")
    # Positions counted from 0 on one side would still match in part, slot against wrong slot.
    shifted = count and "position" in table.keys and _first_position(logs) != _first_position(table)
    if falls_back and not shifted:
        return _fallback(logs, count)
    examples: tuple[str, ...] = ()
    if count:
        rows = logs.engine.rows(
            f"SELECT {ROW}, {sql.columns(table.keys)} {lacking} ORDER BY {ROW} LIMIT 3"
        )
        examples = tuple(side for key in table.keys for side in _both_sides(table, logs, [key]))
        examples += tuple(
            f"{logs.place(row)}: {describe_key(table.keys, key)}" for row, *key in rows
        )
    statement = f"{table.title} has no distribution for {counted(count, 'logged row')}."
    if shifted:
        statement += " {} but {}.".format(*_both_sides(table, logs, ["position"]))
    fix = _RENUMBER if shifted else None
    return Observation(KEYS_COVERED, count, statement, examples, fix=fix)


def tolerating_gaps(logs: Table, seen: Observation) -> Observation:
    """A few rows whose key a policy lacks are no fault. They count as unsupported mass."""
    if seen.check != KEYS_COVERED or seen.fix or not seen.value:
        return seen
    if (answered := 1 - seen.value / logs.count()) < Thresholds.min_coverage:
        return seen
    statement = f"{seen.statement} They count against whichever verdict is sought."
    return replace(seen, check=KEYS_ANSWERED, value=answered, statement=statement)


def _first_position(table: Table) -> int | None:
    first: int | None = table.engine.value(
        f"SELECT min(TRY_CAST(position AS BIGINT)) FROM {table.view}"
    )
    return first


def _fallback(logs: Table, rows: int) -> Observation:
    share = rows / logs.count()
    statement = f"The candidate falls back on production in {share:.1%} of the logged rows."
    return Observation(FALLBACK_SHARE, share, statement)
