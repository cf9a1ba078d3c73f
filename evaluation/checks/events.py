"""Checks a table of events, such as clicks or purchases, that is joined to the log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from evaluation.checks.advice import setting
from evaluation.checks.arrival import profile_arrival
from evaluation.checks.check import Check, Fault, Leftover
from evaluation.checks.leftovers import labels_in, loosely, reach
from evaluation.checks.observations import (
    DUPLICATE_ROWS,
    EXAMPLES,
    REQUIRED_COLUMNS,
    WINDOW_TIMES,
    Observation,
    bad_numbers,
    counted,
    duplicates,
    empty_cells,
    first_rows,
    unreadable_times,
    usable,
)
from evaluation.checks.policy import key_columns, shared_ids
from evaluation.data import casts
from evaluation.data.attribution import interval, main_key, matching_columns
from evaluation.data.schemas import PAIR, plain
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.settings.logs import Events

_REPEATS_FIX = (
    "Remove the rows that were delivered twice. If they are separate purchases, add them up into "
    "one row."
)

AMBIGUOUS_EVENTS = Fault(
    "ambiguous_events",
    "Give the events the request_id, and the item_id or position, that they were on. Remove "
    "rows of the log only if they are copies.",
)
EVENTS_MATCHED = Leftover("events_matched", "Give both tables the same ids and clock.")
REPEATED_EVENTS = Leftover("repeated_events", "Keep the first row of each, and remove the others.")
ROWS_WITH_EVENTS = Leftover(
    "rows_with_events",
    "Export the events for all of the log, or begin `logs.window` where they do. Remove rows that "
    "have no id to match by.",
)
_FATES = {
    "credited": "credited",
    "outside": "for rows or times that are not judged",
    "organic": "organic",
    "late": "later than `within_hours`",
    "early": "before their impression",
    "unknown": "with ids that no impression has",
    "misspelt": "with ids that the log spells in another way",
}
_ORDER_ID = re.compile(
    "(order|transaction|txn|event|purchase|conversion|checkout|receipt|invoice)(id|no|number|key)"
    "|^(id|uuid|order|transaction)$"
)
# Chance does not leave so many events in a row out.
_UNMISSABLE = 10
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
    columns, key = matching_columns(events), main_key(events)
    keyed = events.where(f"{key} IS NOT NULL")
    profile += [
        *empty_cells(keyed, [column for column in columns if column not in (key, "user_id")]),
        *bad_numbers(keyed, ["value"]),
        unreadable_times(WINDOW_TIMES, events),
        *(shared_ids(events, logs, column) for column in columns),
    ]
    if events.has("value"):
        twice = duplicates(DUPLICATE_ROWS, keyed, [*columns, "timestamp", "value"])
        profile.append(replace(twice, fix=_REPEATS_FIX))
    profile += _unmapped_amounts(events, metric)
    if usable(profile):
        # Two impressions at one instant, as in a list, leave no way to tell which earned the event.
        known = f"timestamp IS NOT NULL AND {key} IS NOT NULL"
        profile.append(duplicates(AMBIGUOUS_EVENTS, logs, [*columns, "timestamp"], having=known))
    return profile


def reconcile(whole: Table, judged: Table, events: Table, given: Events) -> list[Observation]:
    """Account for the `matched` events, and for the `judged` rows that could have earned none."""
    events = _by_fate(whole, judged, events, given.wait)
    credited = events.where("fate = 'credited'")
    return [
        _unmatched_events(judged, events, given.ignore),
        *_repeated_events(judged, credited),
        *_rows_without_events(judged, events, credited.count(), given.wait),
    ]


def _by_fate(whole: Table, judged: Table, events: Table, wait: timedelta) -> Table:
    """Tell apart the events whose id is `misspelt`, and those `outside` what is judged."""
    key, times = main_key(events), "SELECT min(timestamp), max(timestamp) FROM"
    (opened, closed), (first, last) = (t.engine.row(f"{times} {t.view}") for t in (whole, judged))
    # Until `wait` has passed, an event may belong to an impression from before the log.
    since, until = max(opened + wait, first), min(closed, last + wait)
    misspelt = f"""
        SELECT e.{ROW} AS unknown_row FROM (SELECT * FROM {events.view} WHERE fate = 'unknown') e
        JOIN {whole.distinct(key)} l ON {loosely(f"e.{key}")} = {loosely(f"l.{key}")}
        GROUP BY e.{ROW} HAVING bool_and(e.{key}::VARCHAR != l.{key}::VARCHAR)"""
    mangled = f"SELECT unknown_row, 'misspelt' AS why FROM ({misspelt})"
    if key == "request_id" and all(t.has(c) for t in (judged, events) for c in PAIR):
        # One with no request is not organic if its user was just shown its item.
        mangled += f"""
            UNION ALL SELECT e.{ROW}, 'unknown' FROM {events.view} e SEMI JOIN {judged.view} l
            ON {sql.join_on(PAIR, ("e", events), ("l", judged))} AND e.request_id IS NULL
                AND e.timestamp BETWEEN l.timestamp AND l.timestamp + {interval(wait)}"""
    query = f"""
        SELECT e.* EXCLUDE (fate), CASE WHEN m.why IS NOT NULL THEN m.why
            WHEN e.fate = 'organic' OR l.{ROW} IS NOT NULL THEN e.fate
            WHEN e.fate = 'unknown'
                AND e.timestamp BETWEEN {sql.moment(since)} AND {sql.moment(until)} THEN e.fate
            ELSE 'outside' END AS fate
        FROM {events.view} e LEFT JOIN {judged.view} l ON l.{ROW} = e.partner
        LEFT JOIN ({mangled}) m ON m.unknown_row = e.{ROW}"""
    return replace(events, view=events.engine.store(query))


def _unmatched_events(logs: Table, events: Table, ignored: Sequence[str]) -> Observation:
    key = main_key(events)
    counts = dict(events.engine.rows(f"SELECT fate, count(*) FROM {events.view} GROUP BY fate"))
    # A user does much that no impression led to. An event that names a request is that request's.
    is_strict = key == "request_id" or "credited" not in counts
    suspects = ("late", "early", "unknown", "misspelt") if is_strict else ("early", "misspelt")
    doubtful = [fate for fate in suspects if fate in counts and fate not in ignored]
    listed = ", ".join(f"{counts[fate]:,} {why}" for fate, why in _FATES.items() if fate in counts)
    statement = f"{events.title} has {counted(events.count(), 'event')}: {listed}."
    if "credited" not in counts:
        statement += " None was credited."
    elif not doubtful:
        return Observation(EVENTS_MATCHED, 0, statement)
    among = f"fate IN ({', '.join(map(sql.literal, doubtful or counts))})"
    fix = EVENTS_MATCHED.fix + (" Or raise `within_hours`." if "late" in doubtful else "")
    if stated := [fate for fate in doubtful if fate != "misspelt"]:
        fix += (
            " If those events are rightly left out, add beside their `path`: "
            f"`ignore: [{', '.join([*ignored, *stated])}]`."
        )
    return Observation(
        EVENTS_MATCHED,
        reach(logs, _share(events.where(among), events.where("fate = 'credited'"))),
        statement,
        tuple(
            f"{place}: {key} {'empty' if value is None else value} at {time}, {_FATES[fate]}"
            for place, value, time, fate in first_rows(events, f"{key}, timestamp, fate", among)
        ),
        fix=fix,
    )


def _share(some: Table, credited: Table) -> float:
    """What some events are worth, as a share of those that were credited."""
    worth = f"abs({sql.column('value')})" if some.has("value") else "1"
    part, total = (t.engine.value(f"SELECT sum({worth}) FROM {t.view}") for t in (some, credited))
    return float(part or 0) / float(total) if total else 1.0


def _repeated_events(logs: Table, credited: Table) -> Iterator[Observation]:
    """Find amounts that were sent again under one order's id, as when a page is reloaded."""
    if not credited.has("value"):
        return
    alike = sql.columns(filter(credited.has, ["item_id", "value"]))
    ids = (h for h in credited.ignored if h in credited.headers and _ORDER_ID.search(plain(h)))
    for header in ids:
        # The lines of one order may be alike too, but they have one time.
        numbered = f"""
            SELECT *, min(timestamp) OVER (PARTITION BY label, {alike}) AS first_sent
            FROM {credited.view} JOIN {labels_in(credited, header)} USING ({ROW})
            WHERE label IS NOT NULL"""
        again = credited.derived(numbered, credited.types).where("timestamp > first_sent")
        if count := again.count():
            yield Observation(
                REPEATED_EVENTS,
                reach(logs, _share(again, credited)),
                f"{credited.title} has {counted(count, 'row')} with the {header} and the value of "
                "an earlier one, so an order counts more than once.",
                tuple(f"{at}: {header} {each}" for at, each in first_rows(again, "label", "true")),
            )
            return


def _rows_without_events(
    logs: Table, events: Table, credited: int, wait: timedelta
) -> Iterator[Observation]:
    """Find impressions that have no request_id, or are from well before the events begin."""
    first = events.engine.value(f"SELECT min(timestamp) FROM {events.view}")
    tests = {f"from before {events.title} begins": f"timestamp < {sql.moment(first - wait)}"}
    if main_key(events) == "request_id":
        tests["with no request_id"] = "request_id IS NULL"
    for why, test in tests.items():
        share = (rows := logs.count(test)) / max(logs.count() - rows, 1)
        if share * credited > _UNMISSABLE:
            statement = f"{logs.title} has {counted(rows, 'row')} {why}, which can earn no event."
            examples = tuple(place for place, _ in first_rows(logs, "timestamp", test))
            yield Observation(ROWS_WITH_EVENTS, reach(logs, share), statement, examples)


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
