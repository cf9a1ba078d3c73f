"""The profile of a table of clicks or purchases."""

import json
import re

from evaluation.data.attribution import matching_columns
from evaluation.data.schemas import plain
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.profiles.arrival import profile_arrival
from evaluation.profiles.observations import (
    Observation,
    filled,
    numeric,
    offending,
    repeated,
    usable,
)
from evaluation.profiles.policy import key_columns, shared_ids

_AMOUNTS = re.compile("revenue|amount|gmv|sales|spend|price|profit|margin|value|total|income")


def unmapped_amounts(metric: str, events: Table) -> list[Observation]:
    """Without `value` the metric is 0 or 1, which is no revenue."""
    if events.has("value"):
        return []
    named = [h for h in events.ignored if _AMOUNTS.search(plain(h)) or plain(h) == plain(metric)]
    is_amount = bool(_AMOUNTS.search(plain(metric)))
    headers = [h for h in named or events.ignored if not plain(h).endswith("id")]
    if not (headers and (named or is_amount)):
        return []
    statement = (
        f"{events.title} has no `value`, so {metric} is 1 for any event, and "
        f"{' and '.join(map(repr, headers[:5]))} is not used."
    )
    columns = json.dumps({"value": headers[0]}, ensure_ascii=False)
    fix = f"To sum it, set `columns: {columns}` beside the events' `path`."
    if not is_amount:
        return [Observation("unused_amounts", 1, statement, fix=fix)]
    fix += " If 0 or 1 is what you mean, give the metric a name such as `purchased`."
    return [Observation("event_values", 1, statement, fix=fix)]


def profile_events(logs: Table, events: Table) -> list[Observation]:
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
        profile.append(repeated("duplicate_rows", events, [*columns, "timestamp", "value"]))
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
        earlier = (
            f"{sql.join_on(columns, ('e', events), ('l', logs))} AND l.timestamp <= e.timestamp"
        )
        share = events.engine.value(
            f"SELECT avg((NOT EXISTS (FROM {logs.view} l WHERE {earlier}))::DOUBLE) "
            f"FROM {events.view} e"
        )
        statement = f"{share:.1%} of the rows in {events.title} follow no matching impression."
        profile.append(Observation("events_matched", 1 - share, statement))
    return profile
