"""Ways to divide a log's rows: by the values of a segment, and by day."""

from dataclasses import dataclass

from evaluation.data.tables import Table
from evaluation.engines import sql

MAX_GROUPS = 32
NO_TIME = "no time"
_OTHERS = "(others)"


@dataclass(frozen=True)
class Grouping:
    """`label` is SQL for a row's value. One that is not among the `values` joins the last."""

    title: str
    label: str
    values: tuple[str, ...]
    is_segment: bool

    @property
    def index(self) -> str:
        known = ", ".join(map(sql.literal, self.values))
        return f"coalesce(list_position([{known}], {self.label}), {len(self.values)}) - 1"


def by_segment(logs: Table, segment: str) -> Grouping:
    label = f"coalesce({sql.column(segment)}::VARCHAR, '(empty)')"
    largest = logs.engine.rows(
        f"SELECT {label} AS v FROM {logs.view} GROUP BY v "
        f"ORDER BY count(*) DESC, v LIMIT {MAX_GROUPS + 1}"
    )
    values = [value for (value,) in largest]
    if len(values) > MAX_GROUPS:
        values[MAX_GROUPS - 1 :] = [_OTHERS]
    return Grouping(segment, label, tuple(values), is_segment=True)


def by_period(logs: Table) -> Grouping | None:
    """By day, or by the first longer period that gives few enough groups."""
    for period in ("day", "week", "month", "year") if logs.has("timestamp") else ():
        label = f"coalesce(date_trunc('{period}', timestamp)::DATE::VARCHAR, '{NO_TIME}')"
        found = logs.engine.rows(
            f"SELECT DISTINCT {label} AS v FROM {logs.view} ORDER BY v LIMIT {MAX_GROUPS + 1}"
        )
        if len(values := tuple(value for (value,) in found)) <= MAX_GROUPS:
            return Grouping(period, label, values, is_segment=False) if values[1:] else None
    return None
