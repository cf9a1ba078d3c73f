"""An observed figure with its examples, and the scans that every kind of table needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from evaluation.checks.advice import fix_for_missing_columns, likely_columns
from evaluation.checks.check import Bounds, Check, Fault, Thresholds
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.errors import DataError, Unavailable

EXAMPLES = 5
# Far above any real reward or score, and low enough for sums of squares to stay finite.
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
    "Have production pick a random eligible item on a small share of requests, such as 5%, and "
    "log as `propensity` the probability that the item shown had in that position."
)
WRITE_TIMES = "Write times in ISO 8601, as in 2026-03-01T09:30:00+09:00, or as whole-number epochs"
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
    where the cause is known better.
    """

    check: Check
    value: float
    statement: str
    examples: tuple[str, ...] = ()
    noise: float = 0.0
    fix: str | None = None

    def bounds(self, thresholds: Thresholds) -> Bounds:
        """The values that pass the check."""
        bounds = self.check.bounds
        return bounds(thresholds, self.noise) if callable(bounds) else bounds

    def holds(self, thresholds: Thresholds) -> bool:
        """Whether the value passes the check."""
        return self.bounds(thresholds).contain(self.value)


# By the name of the suite that judges each.
Profiles = dict[str, list[Observation]]


def usable(profile: Iterable[Observation]) -> bool:
    return not any(isinstance(seen.check, Fault) and seen.value for seen in profile)


def all_usable(profiles: Profiles) -> bool:
    return all(map(usable, profiles.values()))


def refuse_faults(profile: Iterable[Observation]) -> None:
    for seen in profile:
        if not usable([seen]):
            examples = f" For example: {'; '.join(seen.examples)}." if seen.examples else ""
            raise DataError(f"{seen.statement}{examples} {seen.fix or ''}".rstrip())


def lacking(what: str, lack: Unavailable) -> Observation:
    """An input that a rule needs and that was not given."""
    return Observation(RULE_INPUTS, 1, f"{what} {lack.reason}")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def described(columns: Sequence[str], values: Sequence[object]) -> str:
    pairs = [f"{column} {value}" for column, value in zip(columns, values, strict=True)]
    return ", ".join(pairs) or "all rows"


def sample(table: Table, columns: Sequence[str], condition: str = "true") -> str:
    """A few distinct values, or the whole range of one whole-number column."""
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
    return " | ".join(described(columns, row) for row in rows)


def shape(table: Table) -> Iterator[Observation]:
    """Whether the table has its columns, and any rows."""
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
        fix=fix_for_missing_columns(table) if absent and not unlogged else None,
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
    """The rows that meet `condition`, with the first few values as they were written."""
    count, examples = table.count(condition), []
    if count:
        shown = (
            sql.as_written(column) if f"written {column}" in table.engine.types(table.view) else ""
        )
        examples = [
            f"{table.place(row)}: {column} is {(value or '').strip()[:60] or 'empty'}"
            for row, value in table.engine.rows(
                f"SELECT {ROW}, {shown or sql.column(column)}::VARCHAR FROM {table.view} "
                f"WHERE {condition} ORDER BY {ROW} LIMIT {EXAMPLES}"
            )
        ]
    statement = f"{table.title}: {column} {problem} in {counted(count, 'row')}."
    return Observation(check, count, statement, tuple(examples))


def not_finite(column: str) -> str:
    return f"NOT coalesce(abs({sql.column(column)}) <= {_LARGEST}, false)"


def not_a_chance(column: str) -> str:
    return f"NOT coalesce({sql.column(column)} > 0 AND {sql.column(column)} <= 1, false)"


def filled(table: Table, columns: Iterable[str]) -> Iterator[Observation]:
    for column in filter(table.has, columns):
        yield offending(NO_NULLS, table, column, f"{sql.column(column)} IS NULL", "is empty")


def numeric(table: Table, columns: Iterable[str]) -> Iterator[Observation]:
    for column in filter(table.has, columns):
        bad = not_finite(column)
        seen = offending(FINITE_NUMBERS, table, column, bad, "is empty or not a finite number")
        yield replace(seen, fix=_NUMBER_FIXES.get(column))


def chances(table: Table, columns: Iterable[str]) -> Iterator[Observation]:
    """Of something that did happen, so above 0."""
    for column in filter(table.has, columns):
        bad = not_a_chance(column)
        yield offending(PROPENSITY_RANGE, table, column, bad, "is not in (0, 1]")


def repeated(
    check: Check, table: Table, columns: Sequence[str], having: str = "true", cleared: bool = False
) -> Observation:
    """Rows that share `columns` with an earlier row, unless it is `cleared` that none does."""
    groups = (
        f"SELECT count(*) - 1 AS extra, min({ROW}) AS one, max({ROW}) AS other, "
        f"{sql.columns(columns)} FROM {table.view} "
        f"GROUP BY {sql.columns(columns)} HAVING count(*) > 1 AND {having}"
    )
    count = 0
    if not cleared and table.engine.may_repeat(table.view, sql.columns(columns)):
        count = int(table.engine.value(f"SELECT coalesce(sum(extra), 0) FROM ({groups})"))
    shown = table.engine.rows(f"{groups} ORDER BY one LIMIT {EXAMPLES}") if count else []
    return Observation(
        check,
        count,
        f"{table.title} has {counted(count, 'row')} with the same {' and '.join(columns)} "
        "as another.",
        tuple(
            f"{table.place(one)} and {table.place(other)}: {described(columns, values)}"
            for _, one, other, *values in shown
        ),
    )
