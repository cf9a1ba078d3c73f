"""SQL that reads a stored column as a time in UTC. An ambiguous value becomes NULL."""

from evaluation.data.casts import trimmed
from evaluation.engines import sql
from evaluation.engines.base import Engine, Stored

# A time outside these years is a typing error or a placeholder, such as 9999-12-31.
_FIRST_YEAR, _LAST_YEAR = 1950, 2099
_YEAR = r"(19[5-9]\d|20\d\d)"
# In seconds: 1990, late 2031 and 2100. From the second on, epochs begin as dates do: 2026030112.
_FIRST_EPOCH, _LATE_EPOCH, _LAST_EPOCH = 631_152_000, 1_950_000_000, 4_102_444_800
_COMPACT = _YEAR + r"\d{4}((\d\d){0,3}(\.0+)?|\d{6}\.?\d{1,6})"
# As a spreadsheet shortens an epoch, to the nearest few hours.
_SHORTENED = r"\d(\.\d{1,5})?E\+\d+"
# What a cast alone reads rightly, which is several times as fast.
_IN_UTC = _YEAR + r"(-\d\d?-|/\d\d?/)\d\d?([ T]\d\d?:\d\d(:\d\d(\.\d+)?(Z| UTC|\+00(:00)?)?)?)?"
_WITH_OFFSET = _YEAR + r"-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?[+-][01]\d(:?[0-5]\d)?"
# The year must come first: 01/02/26 has three readings.
_WRITTEN = (
    rf"(?i)^{_YEAR}[-/._ ](\d\d?)[-/._ ](\d\d?)"
    r"(?:(?:[T_-]|,? +)(\d\d?)(?::?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)?)?\s*([AP]M\b)?\s*"
    r"(?:(?:UTC|GMT)?([+-])([01]?\d)(?::?([0-5]\d))?(?::00| [A-Z]+| \(.*\))?|([A-Z][\w/+-]*))?"
    r"(?:\[[\w/+-]+\])?)?$"
)
_PARTS = "year month day hour minute second fraction half sign zone_hour zone_minute zone"
# The short names of time zones that have one meaning. CST, IST and BST each have several.
_OFFSETS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"JST": 9, "KST": 9, "HST": -10, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6},
    **{"PST": -8, "PDT": -7},
}


def times_in(engine: Engine, source: Stored, header: str) -> str:
    """Scan a column's formats, and return the cheapest SQL that reads its times."""
    column, stored = sql.identifier(header), source.types[header]
    if stored.startswith(("TIMESTAMP", "DATE", "FLOAT")):
        return as_time(column, stored)
    text, value = f"{column}::VARCHAR", trimmed(column)
    epoch = _epoch(column, _FIRST_EPOCH, _LATE_EPOCH)
    date = f"coalesce({_compact(value)}, try_strptime({value}, '%y%m%d%H%M'))"
    view = source.select(f"""CASE
        WHEN regexp_full_match({text}, '{_IN_UTC}') THEN 'plain'
        WHEN {epoch} IS NOT NULL AND NOT contains({text}, 'E') THEN 'epoch'
        WHEN {_epoch(column, _LATE_EPOCH, _LAST_EPOCH)} IS NULL THEN 'other'
        WHEN {date} IS NULL THEN 'late epoch' ELSE 'date' END AS form""")
    forms = dict(engine.rows(f"SELECT form, count(*) FROM {view} GROUP BY form"))
    if list(forms) == ["plain"]:
        return f"TRY_CAST({text} AS TIMESTAMP)"
    if list(forms) == ["epoch"]:
        return epoch
    # 2026030112 is an epoch in 2034 only if most numbers like it cannot be dates.
    return as_time(column, stored, forms.get("late epoch", 0) > forms.get("date", 0))


def as_time(column: str, stored: str, late_epochs: bool = False) -> str:
    """SQL that reads text with the year first, digits such as YYYYMMDDhhmmss, or an epoch."""
    if stored.startswith(("TIMESTAMP", "DATE")):
        inside = f"{column} >= '{_FIRST_YEAR}-01-01' AND {column} < '{_LAST_YEAR + 1}-01-01'"
        return f"CASE WHEN {inside} THEN {_in_utc(column)} END"
    if stored == "FLOAT":
        # Its seven digits hold neither an epoch nor a date.
        return "NULL::TIMESTAMP"
    text, value = f"{column}::VARCHAR", trimmed(column)
    epoch = _epoch(column, _FIRST_EPOCH, _LAST_EPOCH if late_epochs else _LATE_EPOCH)
    return f"""CASE
        WHEN regexp_full_match({text}, '{_IN_UTC}') THEN TRY_CAST({text} AS TIMESTAMP)
        WHEN regexp_full_match({text}, '{_WITH_OFFSET}')
            THEN {_in_utc(f"TRY_CAST({text} AS TIMESTAMPTZ)")}
        WHEN NOT regexp_full_match({value}, '{_SHORTENED}')
            THEN coalesce({epoch}, {_compact(value)}, {_written(value)}) END"""


def _in_utc(moment: str) -> str:
    # A cast would consult the calendar of a time zone for every row.
    return f"make_timestamp(epoch_us({moment}))"


def _compact(value: str) -> str:
    """SQL that reads digits such as YYYYMMDD or YYYYMMDDhhmmss."""
    digits = f"rpad(replace({value}, '.', ''), 20, '0')"
    return (
        f"CASE WHEN regexp_full_match({value}, '{_COMPACT}') "
        f"THEN try_strptime({digits}, '%Y%m%d%H%M%S%f') END"
    )


def _epoch(column: str, first: int, last: int) -> str:
    """SQL that reads an epoch in s, ms, µs or ns, between `first` and `last` seconds."""
    number = f"TRY_CAST({column}::VARCHAR AS DOUBLE)"
    units = " ".join(
        f"WHEN {number} BETWEEN {first}e{zeros} AND {last}e{zeros} THEN {number} * 1e{6 - zeros}"
        for zeros in (0, 3, 6, 9)
    )
    return f"make_timestamp(CAST(CASE {units} END AS BIGINT))"


def _written(value: str) -> str:
    """SQL that reads a written date by rebuilding it as ISO 8601, since a cast would guess."""
    dashed = rf"regexp_replace({value}, '^(\d{{4}})(\d\d)(\d\d)', '\1-\2-\3')"
    names = ", ".join(map(sql.literal, _PARTS.split()))
    number = "TRY_CAST(part.hour AS INT)"
    hour = f"""CASE WHEN part.half = '' THEN coalesce({number}, 0)
        WHEN {number} <= 12 THEN {number} % 12 + 12 * (upper(part.half) = 'PM')::INT END"""
    short = " ".join(f"WHEN '{name}' THEN '{hours:+03}'" for name, hours in _OFFSETS.items())
    zone = f"""CASE WHEN part.sign != ''
            THEN part.sign || lpad(part.zone_hour, 2, '0') || ':' || lpad(part.zone_minute, 2, '0')
        WHEN length(part.zone) > 4 THEN ' ' || part.zone
        ELSE CASE upper(part.zone) WHEN '' THEN '+00' {short} END END"""
    iso = f"""part.year || '-' || part.month || '-' || part.day || ' ' || ({hour})::VARCHAR
        || ':' || lpad(part.minute, 2, '0') || ':' || lpad(part.second, 2, '0')
        || '.' || part.fraction || '0' || ({zone})"""
    # A list of one gives the parts a name, so that the text is matched once.
    parts = f"[regexp_extract({dashed}, '{_WRITTEN}', [{names}])]"
    return _in_utc(f"TRY_CAST(list_transform({parts}, lambda part: {iso})[1] AS TIMESTAMPTZ)")
