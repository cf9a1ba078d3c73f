"""The profile of a table of clicks or purchases."""

from dataclasses import replace

from evaluation.checks.amounts import unmapped_amounts
from evaluation.checks.arrival import profile_arrival
from evaluation.checks.observations import (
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


def profile_events(logs: Table, events: Table, metric: str) -> list[Observation]:
    matched = bool({"request_id", "user_id"} & set(events.keys))
    statement = f"{events.title} has {'a' if matched else 'no'} request_id or user_id to match by."
    profile = [*profile_arrival(events), *key_columns(logs, events)]
    profile.append(Observation("required_columns", not matched, statement, fault=True))
    if not usable(profile):
        return profile
    columns = matching_columns(events)
    profile += [
        *filled(events, columns),
        *numeric(events, ["value"]),
        offending("window_times", events, "timestamp", "timestamp IS NULL", "is not a time"),
        *(shared_ids(events, logs, column) for column in columns),
    ]
    if events.has("value"):
        twice = repeated("duplicate_rows", events, [*columns, "timestamp", "value"])
        profile.append(replace(twice, fix=_REPEATS_FIX))
    profile += unmapped_amounts(events, metric)
    if usable(profile):
        # Two impressions at one instant, as in a list, leave no way to tell which earned the event.
        profile.append(
            repeated(
                "ambiguous_events",
                logs,
                [*columns, "timestamp"],
                having="timestamp IS NOT NULL AND "
                + " AND ".join(f"{sql.column(c)} IS NOT NULL" for c in columns),
            )
        )
        share = _share_before_any_impression(logs, events, columns)
        statement = f"{share:.1%} of the rows in {events.title} follow no matching impression."
        profile.append(Observation("events_matched", 1 - share, statement))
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
