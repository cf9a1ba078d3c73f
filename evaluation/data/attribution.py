"""Credits clicks or purchases, from a table of their own, to the impressions before them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW


def matching_columns(events: Table) -> list[str]:
    """The columns by which an event is matched to an impression."""
    return [*events.keys, *filter(events.has, ["item_id"])]


def attribute(logs: Table, events: Table, metric: str, wait: timedelta) -> Table:
    """Add `metric` to the log. An event goes to the last matching impression within `wait`.

    With a `value` column the events' values are summed. Without, any event makes the metric 1.
    """
    amount = "sum(worth)" if events.has("value") else "1"
    columns = matching_columns(events)
    keys = ", ".join(f"k{n}" for n in range(len(columns)))
    labels = ", ".join(f"{sql.column(column)}::VARCHAR AS k{n}" for n, column in enumerate(columns))
    known = " AND ".join(f"{sql.column(column)} IS NOT NULL" for column in [*columns, "timestamp"])
    value = sql.column("value") if events.has("value") else "NULL"
    # Impressions and events in one timeline, where each event sees the last impression so far.
    so_far = f"OVER (PARTITION BY {keys} ORDER BY timestamp, is_event ROWS UNBOUNDED PRECEDING)"
    credited = f"""
        SELECT earner AS {ROW}, {amount}::DOUBLE AS amount FROM (
            SELECT *, last_value({ROW} IGNORE NULLS) {so_far} AS earner,
                max(CASE WHEN NOT is_event THEN timestamp END) {so_far} AS shown
            FROM (
                SELECT {labels}, timestamp, false AS is_event, {ROW}, NULL::DOUBLE AS worth
                FROM {logs.view} WHERE {known}
                UNION ALL SELECT {labels}, timestamp, true, NULL, {value} FROM {events.view}))
        WHERE is_event
            AND timestamp <= shown + INTERVAL '{wait.total_seconds():.6f}' SECOND
        GROUP BY earner"""
    view = logs.engine.view(f"""
        SELECT l.*, coalesce(c.amount, 0) AS {sql.column(metric)}
        FROM {logs.view} l LEFT JOIN {logs.engine.store(credited)} c USING ({ROW})""")
    return replace(logs, view=view, types={**logs.types, metric: "DOUBLE"})


def last_event(events: Table) -> datetime:
    """The time of the last event, up to which the table is known to be complete."""
    moment: datetime = events.engine.value(f"SELECT max(timestamp) FROM {events.view}")
    return moment.replace(tzinfo=UTC)
