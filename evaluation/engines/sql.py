"""Builds pieces of SQL. Users' names and values go into a query only through these."""

import glob
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

# One integer that holds a row's file (the high bits) and its number in that file.
ROW = "abgate_row"
ROW_BITS = 40

# Queries spell these out. Any other column is a study's own.
_STANDARD_COLUMNS = frozenset(
    (
        *(ROW, "request_id", "user_id", "item_id", "position", "timestamp", "reward"),
        *("propensity", "prefix_propensity", "slate_propensity", "category_propensity"),
        *("conditional_propensity", "sampling_weight", "probability", "predicted_reward"),
        *("rating", "score", "rank"),
    )
)


class Typed(Protocol):
    @property
    def types(self) -> Mapping[str, str]: ...


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: object) -> str:
    """Quote a value as a text literal."""
    return "'" + str(value).replace("'", "''") + "'"


def text_or_null(value: str | None) -> str:
    return "NULL::VARCHAR" if value is None else literal(value)


def path(file: Path) -> str:
    """Quote a path for DuckDB's readers, which take every path as a glob."""
    return literal(glob.escape(str(file)))


def read_parquet(files: Sequence[Path]) -> str:
    """SQL that reads Parquet files as one table, matching their columns by name."""
    listed = ", ".join(map(path, files))
    return f"read_parquet([{listed}], union_by_name = true, hive_partitioning = false)"


def number(value: float) -> str:
    """Write a float as a literal that keeps every digit."""
    return f"{literal(float(value))}::DOUBLE"


def pick(values: Iterable[float], index: str) -> str:
    """SQL for the number at `index`, counted from 0. It is 0 where the list has none."""
    # With an exponent a literal needs no cast, and planning is paid for by the length of a query.
    numbers = [f"{each:.17e}" if math.isfinite(each) else number(each) for each in (0, *values, 0)]
    place = f"greatest(least({index}, {len(numbers) - 2}), -1) + 2"
    return f"list_extract([{', '.join(numbers)}], {place})"


def stored_name(name: str) -> str:
    """A column's name in a typed table. A study's own get a prefix, to avoid queries' aliases."""
    return name if name in _STANDARD_COLUMNS else f"own {name}"


def column(name: str) -> str:
    """Quote the name of a typed table's column."""
    return identifier(stored_name(name))


def columns(names: Iterable[str], prefix: str = "") -> str:
    return ", ".join(prefix + column(name) for name in names)


def as_written(name: str) -> str:
    """The column that holds a number or a time as the file had it."""
    return identifier(f"written {name}")


def as_rounded(name: str) -> str:
    """The column that holds an id as the file had it, in the rows where digits were lost."""
    return identifier(f"rounded {name}")


def join_on(names: Iterable[str], left: tuple[str, Typed], right: tuple[str, Typed]) -> str:
    """The condition that joins two (alias, table) pairs on these columns, whatever their types."""
    (left_alias, left_table), (right_alias, right_table) = left, right
    conditions = ["true"]
    for name in names:
        cast = "" if left_table.types[name] == right_table.types[name] else "::VARCHAR"
        conditions.append(f"{left_alias}.{column(name)}{cast} = {right_alias}.{column(name)}{cast}")
    return " AND ".join(conditions)


def moment(value: datetime) -> str:
    """Write a time as a literal in UTC, as every time in a table is."""
    return f"{literal(value.isoformat())}::TIMESTAMPTZ::TIMESTAMP"
