"""The result of a check, and the checks that apply to every kind of table."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evaluation.checks.advice import (
    fix_for_inverse,
    fix_for_missing_columns,
    fix_for_times,
    likely_columns,
)
from evaluation.checks.check import Bounds, Check, Fault, Thresholds, Withheld
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.errors import DataError, Unavailable

EXAMPLES = 5
# Far above any real reward, and low enough for sums of squares to stay finite.
_LARGEST = 1e30
# The usual advice, to write 0, would put such a row first in its list, or make up a rating.
_NUMBER_FIXES = {
    "score": "Write a plain number in every row. To leave an item out, remove its row or give it "
    "the score -inf.",
    "rank": "Write a plain number in every row, and remove the rows of items that have no rank.",
    "rating": "Write a plain number in every row, and remove the pairs that have no rating.",
    "predicted_reward": "Write the model's prediction as a plain number in every row.",
}

EXPLORE = (
    "Have production pick other items than its best on a share of requests, and log as "
    "`propensity` the probability that the item shown had in that position. `explore` does both."
)
WRITE_TIMES = (
    "Give their `time_format` beside the table's `path`, or write times in ISO 8601, as in "
    "2026-03-01T09:30:00+09:00"
)
REQUIRED_COLUMNS = Fault(
    "required_columns", "Add the column, or map yours to it with `columns: {our_name: your_name}`."
)
PROPENSITY_LOGGED = Fault(
    "propensity_logged",
    f"If the log has it under another name, map it in `columns`. If not: {EXPLORE}",
)
RULE_INPUTS = Check("rule_inputs", "critical", "Supply what is missing, and run the study again.")
NOT_EMPTY = Fault("not_empty", "Check the export, and `logs.window` if the study has one.")
NO_NULLS = Fault(
    "no_nulls",
    "Fill in or remove those rows. NULL, \\N, NA, NaN and None count as empty, so rename a "
    "real id that is spelled so.",
)
FINITE_NUMBERS = Fault(
    "finite_numbers",
    "Write a plain number in every row: 0 for no reward, and no unit or thousands separator.",
)
PROPENSITY_RANGE = Fault(
    "propensity_range", "Log the probability, above 0 and at most 1, that the item shown had."
)
DUPLICATE_ROWS = Fault(
    "duplicate_rows",
    "Remove the copies: they overstate the evidence. If they are separate impressions, give "
    "each its own request_id or position.",
)
WINDOW_TIMES = Fault("window_times", f"{WRITE_TIMES}.")


@dataclass(frozen=True)
class Observation:
    """The value that a check measured, with a `statement` of it in words.

    `noise` is how far sampling alone could move the value. `fix` replaces the check's usual advice,
    where the cause is known better, and `withholds` the verdicts that it usually casts doubt on.
    """

    check: Check
    value: float
    statement: str
    examples: tuple[str, ...] = ()
    noise: float = 0.0
    fix: str | None = None
    withholds: Withheld | None = None

    def bounds(self, thresholds: Thresholds) -> Bounds:
        """The values that pass the check."""
        bounds = self.check.bounds
        return bounds(thresholds, self.noise) if callable(bounds) else bounds

    def holds(self, thresholds: Thresholds) -> bool:
        """Whether the value passes the check."""
        return self.bounds(thresholds).contain(self.value)


# Each profile by the name that its findings are filed under.
Profiles = dict[str, list[Observation]]


def usable(profile: Iterable[Observation]) -> bool:
    """Whether the profile has no fault, so that estimates can be computed from its table."""
    return not any(isinstance(seen.check, Fault) and seen.value for seen in profile)


def all_usable(profiles: Profiles) -> bool:
    return all(map(usable, profiles.values()))


def refuse_faults(profile: Iterable[Observation]) -> None:
    """Raise a DataError that describes the first fault, if there is one."""
    for seen in profile:
        if not usable([seen]):
            examples = f" For example: {'; '.join(seen.examples)}." if seen.examples else ""
            raise DataError(f"{seen.statement}{examples} {seen.fix or ''}".rstrip())


def lacking(what: str, lack: Unavailable) -> Observation:
    """Report that a rule of the study needs an input that was not given."""
    return Observation(RULE_INPUTS, 1, f"{what} {lack.reason}")


def counted(count: int, noun: str) -> str:
    """Write a count with its noun: "1 row", "1,200 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def describe_key(columns: Sequence[str], values: Sequence[object]) -> str:
    """Write a key for a message: "user_id 7, position 2"."""
    pairs = [f"{column} {value}" for column, value in zip(columns, values, strict=True)]
    return ", ".join(pairs) or "all rows"


def example_values(table: Table, columns: Sequence[str], condition: str = "true") -> str:
    """Describe a few distinct values, or the range of a single whole-number column."""
    if len(columns) == 1:
        whole = f"TRY_CAST({sql.column(columns[0])} AS BIGINT)"
        least, most, exact = table.engine.row(
            f"SELECT min({whole}), max({whole}), "
            f"bool_and(coalesce({whole}::VARCHAR = {sql.column(columns[0])}::VARCHAR, false)) "
            f"FROM {table.view} WHERE {condition}"
        )
        if exact:
            return f"{columns[0]} {least}" + (f" to {most}" if most != least else "")
    rows = table.engine.rows(
        f"SELECT DISTINCT {sql.columns(columns)} FROM {table.view} WHERE {condition} "
        "ORDER BY ALL LIMIT 3"
    )
    return " | ".join(describe_key(columns, row) for row in rows)


def first_rows(table: Table, columns: str, condition: str) -> list[tuple[Any, ...]]:
    """The first few rows that meet the condition, each as its place in its file and `columns`."""
    query = f"SELECT {ROW}, {columns} FROM {table.view} WHERE {condition} ORDER BY {ROW}"
    rows = table.engine.rows(f"{query} LIMIT {EXAMPLES}")
    return [(table.place(row), *values) for row, *values in rows]


def shape(table: Table) -> Iterator[Observation]:
    """Check that the table has its required columns, and any rows."""
    absent = " or ".join(map(repr, table.missing.values()))
    headers = ", ".join(table.headers[:20]) + (", …" if table.headers[20:] else "")
    unlogged = list(table.missing) == ["propensity"]
    yield Observation(
        PROPENSITY_LOGGED if unlogged else REQUIRED_COLUMNS,
        len(table.missing),
        f"{table.title} has no column {absent}. Its columns are: {headers}."
        if absent
        else f"{table.title} has the columns that it needs.",
        likely_columns(table),
        fix=fix_for_inverse(table)
        if unlogged
        else fix_for_missing_columns(table)
        if absent
        else None,
    )
    rows = table.count()
    statement = f"{table.title} has {counted(rows, 'row') if rows else 'no rows'} to use."
    if table.unmatched and not rows:
        statement += f" `where` left out {table.unmatched:,}: check its values."
    if table.origin and not rows:
        skipped = table.origin.stored.skipped.items()
        statement += "".join(f" Left out, {why}: {counted(n, 'line')}." for why, n in skipped)
    yield Observation(NOT_EMPTY, rows == 0, statement)


def offending(check: Check, table: Table, column: str, condition: str, problem: str) -> Observation:
    """Count the rows that meet `condition`, and quote the first few values as written."""
    count, examples = table.count(condition), []
    if count:
        kept = f"written {column}" in table.engine.types(table.view)
        cell = sql.as_written(column) if kept else sql.column(column)
        examples = [
            f"{place}: {column} is {(value or '').strip()[:60] or 'empty'}"
            for place, value in first_rows(table, f"{cell}::VARCHAR", condition)
        ]
    statement = f"{table.title}: {column} {problem} in {counted(count, 'row')}."
    return Observation(check, count, statement, tuple(examples))


def unreadable_times(check: Check, table: Table) -> Observation:
    problem = "is not a time such as 2026-01-31 09:30"
    seen = offending(check, table, "timestamp", "timestamp IS NULL", problem)
    advice = fix_for_times(table) if seen.value else None
    return replace(seen, fix=advice)


def not_finite(column: str) -> str:
    """SQL that is true where the column is empty, infinite or absurdly large."""
    # A score only ranks, so any size will do.
    largest = sql.number(sys.float_info.max if column == "score" else _LARGEST)
    return f"NOT coalesce(abs({sql.column(column)}) <= {largest}, false)"


def not_a_propensity(column: str) -> str:
    """SQL that is true where the column is not in (0, 1]."""
    return f"NOT coalesce({sql.column(column)} > 0 AND {sql.column(column)} <= 1, false)"


def empty_cells(table: Table, columns: Iterable[str]) -> Iterator[Observation]:
    """Count the NULLs in each of these columns that the table has."""
    for column in filter(table.has, columns):
        yield offending(NO_NULLS, table, column, f"{sql.column(column)} IS NULL", "is empty")


def bad_numbers(
    table: Table, columns: Iterable[str], proven: bool = False
) -> Iterator[Observation]:
    """Count the values that are not finite numbers, in each column that the table has.

    The scan for scores is skipped if it is `proven` that all are finite.
    """
    for column in filter(table.has, columns):
        # A score only orders items, so any size will do.
        bad_score = "false" if proven else "NOT coalesce(isfinite(score), false)"
        bad = bad_score if column == "score" else not_finite(column)
        seen = offending(FINITE_NUMBERS, table, column, bad, "is empty or not a finite number")
        yield replace(seen, fix=_NUMBER_FIXES.get(column))


def bad_propensities(table: Table, columns: Iterable[str]) -> Iterator[Observation]:
    """Count the values outside (0, 1], in each of these columns that the table has."""
    for column in filter(table.has, columns):
        bad = not_a_propensity(column)
        yield offending(PROPENSITY_RANGE, table, column, bad, "is not in (0, 1]")


def duplicates(
    check: Check, table: Table, columns: Sequence[str], having: str = "true", proven: bool = False
) -> Observation:
    """Count the rows that share `columns` with an earlier row.

    Only groups that meet `having` count. The scan is skipped if it is `proven` that none does.
    """
    groups = (
        f"SELECT count(*) - 1 AS extra, min({ROW}) AS one, max({ROW}) AS other, "
        f"{sql.columns(columns)} FROM {table.view} "
        f"GROUP BY {sql.columns(columns)} HAVING count(*) > 1 AND {having}"
    )
    count = 0
    if not proven and table.engine.may_repeat(table.view, sql.columns(columns)):
        count = int(table.engine.value(f"SELECT coalesce(sum(extra), 0) FROM ({groups})"))
    shown = table.engine.rows(f"{groups} ORDER BY one LIMIT {EXAMPLES}") if count else []
    return Observation(
        check,
        count,
        f"{table.title} has {counted(count, 'row')} with the same {' and '.join(columns)} "
        "as another.",
        tuple(
            f"{table.place(one)} and {table.place(other)}: {describe_key(columns, values)}"
            for _, one, other, *values in shown
        ),
    )
