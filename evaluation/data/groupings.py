"""Ways to divide a log's rows: by the values of a segment, and by day."""

from collections.abc import Iterable
from dataclasses import dataclass

from evaluation.data.joins import Joined
from evaluation.data.tables import Table
from evaluation.engines import sql

MAX_GROUPS = 32
NO_TIME = "no time"
_OTHERS = "(others)"


@dataclass(frozen=True)
class Grouping:
    """`index` is SQL for the place of a row's value among the `values`, from 0."""

    title: str
    index: Joined
    values: tuple[str, ...]
    is_segment: bool


def _index(known: Iterable[str], value: str, groups: int) -> Joined:
    """A value that is not `known` joins the last group."""
    return Joined(f"coalesce(list_position([{', '.join(known)}], {value}), {groups}) - 1")


def by_segment(logs: Table, segment: str) -> Grouping:
    label = f"coalesce({sql.column(segment)}::VARCHAR, '(empty)')"
    largest = logs.engine.rows(
        f"SELECT {label} AS v FROM {logs.view} GROUP BY v "
        f"ORDER BY count(*) DESC, v LIMIT {MAX_GROUPS + 1}"
    )
    values = [value for (value,) in largest]
    if len(values) > MAX_GROUPS:
        values[MAX_GROUPS - 1 :] = [_OTHERS]
    index = _index(map(sql.literal, values), label, len(values))
    return Grouping(segment, index, tuple(values), is_segment=True)


def by_period(logs: Table) -> Grouping | None:
    """By day, or by the first longer period that gives few enough groups."""
    for period in ("day", "week", "month", "year") if logs.has("timestamp") else ():
        start = f"date_trunc('{period}', timestamp)::DATE"
        found = logs.engine.rows(f"""
            SELECT coalesce(start::VARCHAR, '{NO_TIME}') AS v
            FROM (SELECT DISTINCT {start} AS start FROM {logs.view})
            ORDER BY v LIMIT {MAX_GROUPS + 1}""")
        if len(values := tuple(value for (value,) in found)) <= MAX_GROUPS:
            # Dates compare far faster than their text.
            dates = (f"{sql.literal(value)}::DATE" for value in values if value != NO_TIME)
            index = _index(dates, start, len(values))
            return Grouping(period, index, values, is_segment=False) if values[1:] else None
    return None
