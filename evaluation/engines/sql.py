"""Pieces of SQL. Users' names and values go into a query only through these."""

from collections.abc import Iterable, Mapping
from datetime import datetime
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
    """A value as text."""
    return "'" + str(value).replace("'", "''") + "'"


def number(value: float) -> str:
    """A float with every digit kept."""
    return f"{literal(float(value))}::DOUBLE"


def stored_name(name: str) -> str:
    """A study's own columns get a prefix, so as not to meet a query's aliases."""
    return name if name in _STANDARD_COLUMNS else f"own {name}"


def column(name: str) -> str:
    """A column of a typed table."""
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
    """Equal labels in two (alias, table) pairs, whatever their storage."""
    (left_alias, left_table), (right_alias, right_table) = left, right
    conditions = ["true"]
    for name in names:
        cast = "" if left_table.types[name] == right_table.types[name] else "::VARCHAR"
        conditions.append(f"{left_alias}.{column(name)}{cast} = {right_alias}.{column(name)}{cast}")
    return " AND ".join(conditions)


def moment(value: datetime) -> str:
    """A time, in UTC as every time in a table is."""
    return f"{literal(value.isoformat())}::TIMESTAMPTZ::TIMESTAMP"
