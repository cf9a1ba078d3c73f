"""Checks a table of events, such as clicks or purchases, that is joined to the log."""

import re
from collections.abc import Iterator
from dataclasses import replace

from evaluation.checks.advice import setting
from evaluation.checks.arrival import profile_arrival
from evaluation.checks.check import Bounds, Check, Fault
from evaluation.checks.observations import (
    DUPLICATE_ROWS,
    EXAMPLES,
    REQUIRED_COLUMNS,
    WINDOW_TIMES,
    Observation,
    bad_numbers,
    duplicates,
    empty_cells,
    offending,
    usable,
)
from evaluation.checks.policy import key_columns, shared_ids
from evaluation.data import casts
from evaluation.data.attribution import matching_columns
from evaluation.data.schemas import plain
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
_AMOUNT = re.compile(
    "revenue|amount|gmv|sales|spen[dt]|price|profit|margin|value|income|turnover|cost|quantity"
    "|duration|dwell|watchtime|seconds|minutes"
)
_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")

EVENT_VALUES = Check(
    "event_values", "critical", "Map the amount with `columns: {value: your_name}`."
)
UNUSED_AMOUNTS = Check(
    "unused_amounts", "info", "Map the amount with `columns: {value: your_name}`."
)


def profile_events(logs: Table, events: Table, metric: str) -> list[Observation]:
    """Check that the events are readable, and that each can be credited to one impression."""
    matched = bool({"request_id", "user_id"} & set(events.keys))
    statement = f"{events.title} has {'a' if matched else 'no'} request_id or user_id to match by."
    profile = [*profile_arrival(events), *key_columns(logs, events)]
    profile.append(Observation(REQUIRED_COLUMNS, not matched, statement))
    if not usable(profile):
        return profile
    columns = matching_columns(events)
    profile += [
        *empty_cells(events, columns),
        *bad_numbers(events, ["value"]),
        offending(WINDOW_TIMES, events, "timestamp", "timestamp IS NULL", "is not a time"),
        *(shared_ids(events, logs, column) for column in columns),
    ]
    if events.has("value"):
        twice = duplicates(DUPLICATE_ROWS, events, [*columns, "timestamp", "value"])
        profile.append(replace(twice, fix=_REPEATS_FIX))
    profile += _unmapped_amounts(events, metric)
    if usable(profile):
        # Two impressions at one instant, as in a list, leave no way to tell which earned the event.
        profile.append(
            duplicates(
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
    """The share of events that come before the first impression that matches them.

    Pairing each with every impression would square the rows of a shared guest id.
    """
    firsts = f"""
        SELECT {sql.columns(columns)}, min(timestamp) AS opened FROM {logs.view} GROUP BY ALL"""
    on = sql.join_on(columns, ("e", events), ("l", logs))
    return float(
        events.engine.value(f"""
            SELECT avg(coalesce(l.opened > e.timestamp, true)::DOUBLE)
            FROM {events.view} e LEFT JOIN ({firsts}) l ON {on}""")
    )


def _unmapped_amounts(events: Table, metric: str) -> Iterator[Observation]:
    """Report numeric columns that may be the events' amount, but are not mapped to `value`.

    It blocks if the metric is named like an amount, or like one of those columns.
    """
    if events.has("value") or not (headers := _unused_numbers(events)):
        return
    own = [header for header in headers if plain(header) == plain(metric)]
    named = own + [header for header in headers if _AMOUNT.search(plain(header))]
    headers = list(dict.fromkeys(named + headers))
    statement = (
        f"{events.title} has no `value`, so {metric} is 1 for any event. Its numbers in "
        f"{' and '.join(map(repr, headers[:EXAMPLES]))} are not used."
    )
    fix = f"To sum a column, map it as in {setting('columns', 'value', headers[0])}."
    if own or _AMOUNT.search(plain(metric)):
        fix += " If 0 or 1 is what you mean, give the metric a name such as `purchased`."
        yield Observation(EVENT_VALUES, 1, statement, fix=fix)
    else:
        yield Observation(UNUSED_AMOUNTS, 1, statement, fix=fix)


def _unused_numbers(events: Table) -> list[str]:
    """List the unused columns that hold numbers other than 1. "$5" counts in a price."""
    headers = [header for header in events.ignored if header and not _ID.search(header)]
    if not (events.origin and headers):
        return []
    stored, tests = events.origin.stored, []
    for n, header in enumerate(headers):
        cell = sql.identifier(header)
        number = casts.as_number(cell, stored.types[header], decimal_comma=False)
        digits = r"\d" if _AMOUNT.search(plain(header)) else r"^[\d., ]+$"
        tests.append(
            f"coalesce({number} != 1, regexp_matches({cell}::VARCHAR, '{digits}')) AS c{n}"
        )
    anywhere = ", ".join(f"bool_or(c{n})" for n in range(len(headers)))
    found = events.engine.row(f"SELECT {anywhere} FROM {stored.select(', '.join(tests))}")
    return [header for header, is_number in zip(headers, found, strict=True) if is_number]
