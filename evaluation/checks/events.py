"""The profile of a table of clicks or purchases."""

from dataclasses import replace

from evaluation.checks.amounts import unmapped_amounts
from evaluation.checks.arrival import profile_arrival
from evaluation.checks.check import Bounds, Check, Fault
from evaluation.checks.observations import (
    DUPLICATE_ROWS,
    REQUIRED_COLUMNS,
    WINDOW_TIMES,
    Observation,
    filled,
    numeric,
    offending,
    repeated,
    usable,
)
from evaluation.checks.policy import key_columns, shared_ids
from evaluation.data.attribution import matching_columns
from evaluation.data.tables import Table
from evaluation.engines import sql

_REPEATS_FIX = (
    "Remove the rows that were delivered twice. If they are separate purchases, add them up into "
    "one row."
)

AMBIGUOUS_EVENTS = Fault(
    "ambiguous_events",
    "Give the events the request_id, and the item_id or position, that they were on. Remove "
    "rows of the log only if they are copies.",
)
EVENTS_MATCHED = Check(
    "events_matched",
    "warning",
    "Check that both tables use the same ids and clock.",
    Bounds(least=0.5),
)


def profile_events(logs: Table, events: Table, metric: str) -> list[Observation]:
    matched = bool({"request_id", "user_id"} & set(events.keys))
    statement = f"{events.title} has {'a' if matched else 'no'} request_id or user_id to match by."
    profile = [*profile_arrival(events), *key_columns(logs, events)]
    profile.append(Observation(REQUIRED_COLUMNS, not matched, statement))
    if not usable(profile):
        return profile
    columns = matching_columns(events)
    profile += [
        *filled(events, columns),
        *numeric(events, ["value"]),
        offending(WINDOW_TIMES, events, "timestamp", "timestamp IS NULL", "is not a time"),
        *(shared_ids(events, logs, column) for column in columns),
    ]
    if events.has("value"):
        twice = repeated(DUPLICATE_ROWS, events, [*columns, "timestamp", "value"])
        profile.append(replace(twice, fix=_REPEATS_FIX))
    profile += unmapped_amounts(events, metric)
    if usable(profile):
        # Two impressions at one instant, as in a list, leave no way to tell which earned the event.
        profile.append(
            repeated(
                AMBIGUOUS_EVENTS,
                logs,
                [*columns, "timestamp"],
                having="timestamp IS NOT NULL AND "
                + " AND ".join(f"{sql.column(c)} IS NOT NULL" for c in columns),
            )
        )
        share = _share_before_any_impression(logs, events, columns)
        statement = f"{share:.1%} of the rows in {events.title} follow no matching impression."
        profile.append(Observation(EVENTS_MATCHED, 1 - share, statement))
    return profile


def _share_before_any_impression(logs: Table, events: Table, columns: list[str]) -> float:
    """Only the first impression counts. Pairing all would square the rows of a shared guest id."""
    firsts = f"""
        SELECT {sql.columns(columns)}, min(timestamp) AS opened FROM {logs.view} GROUP BY ALL"""
    on = sql.join_on(columns, ("e", events), ("l", logs))
    return float(
        events.engine.value(f"""
            SELECT avg(coalesce(l.opened > e.timestamp, true)::DOUBLE)
            FROM {events.view} e LEFT JOIN ({firsts}) l ON {on}""")
    )
