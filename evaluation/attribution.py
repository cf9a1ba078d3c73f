"""Credits clicks or purchases, from a table of their own, to the impressions before them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from evaluation.tables import ROW, Table, name, same


def matching_columns(events: Table) -> list[str]:
    return [*events.keys, *["item_id"] * events.has("item_id")]


def attribute(logs: Table, events: Table, metric: str, wait: timedelta) -> Table:
    """Add `metric` to the log. An event goes to the last matching impression within `wait`.

    With a `value` column the events' values are summed. Without, any event makes the metric 1.
    """
    amount = f"sum(e.{name('value')})" if events.has("value") else "1"
    credited = f"""
        SELECT l.{ROW}, {amount}::DOUBLE AS amount FROM {events.view} e
        ASOF JOIN {logs.view} l ON {same(matching_columns(events), ("e", events), ("l", logs))}
            AND e.timestamp >= l.timestamp
        WHERE e.timestamp <= l.timestamp + to_microseconds({wait // timedelta(microseconds=1)})
        GROUP BY l.{ROW}"""
    view = logs.engine.view(f"""
        SELECT l.*, coalesce(c.amount, 0) AS {name(metric)}
        FROM {logs.view} l LEFT JOIN {logs.engine.store(credited)} c USING ({ROW})""")
    return replace(logs, view=view, types={**logs.types, metric: "DOUBLE"})


def last_event(events: Table) -> datetime:
    """The table is known to be complete only this far."""
    moment: datetime = events.engine.value(f"SELECT max(timestamp) FROM {events.view}")
    return moment.replace(tzinfo=UTC)
