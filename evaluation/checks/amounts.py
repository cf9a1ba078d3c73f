"""Whether events have an amount that nobody mapped. Without one their metric is 0 or 1."""

import re
from collections.abc import Iterator

from evaluation.checks.advice import setting
from evaluation.checks.check import Check
from evaluation.checks.observations import EXAMPLES, Observation
from evaluation.data import casts
from evaluation.data.schemas import plain
from evaluation.data.tables import Table
from evaluation.engines import sql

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


def unmapped_amounts(events: Table, metric: str) -> Iterator[Observation]:
    """It blocks if the metric's name says that it is an amount, or is that of the column."""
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
    """A column of ones says no more than the rows do. $5 counts under a name such as price."""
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
