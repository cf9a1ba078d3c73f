"""SQL that reads a stored column as a time in UTC. What is doubtful becomes NULL."""

from evaluation.data.casts import trimmed
from evaluation.engines import sql

# A time outside these years is a typing error or a placeholder, such as 9999-12-31.
FIRST_YEAR, LAST_YEAR = 1950, 2099
_YEAR = r"(19[5-9]\d|20\d\d)"
# From 1990 to 2050. Beyond that, the digits are more likely a date such as YYMMDDhhmm.
_EPOCH_SECONDS = 631_152_000, 2_524_608_000
_COMPACT = _YEAR + r"[01]\d[0-3]\d((\d\d){0,3}(\.0+)?|\d{6}\.?\d{1,6})"
# Each of these names several zones.
_DOUBTFUL = r"\b[ABCI]ST\b|\(BC\)"
_OTHER_SPELLINGS = [
    day + clock + zone
    for day, clocks in {
        "%Y-%m-%d ": (
            "%H:%M:%S.%n",
            "%H:%M:%S",
            "%H:%M",
            "%I:%M:%S.%n %p",
            "%I:%M:%S %p",
            "%I:%M %p",
        ),
        "%Y%m%d ": ("%H%M%S.%n", "%H%M%S", "%H:%M:%S.%n", "%H:%M:%S"),
    }.items()
    for clock in clocks
    for zone in ("", "%z", " %z")
]


def as_time(column: str, stored: str) -> str:
    """From text with the year first, digits such as YYYYMMDDhhmmss, or an epoch in any unit."""
    if stored.startswith(("TIMESTAMP", "DATE")):
        moment = _in_utc(f"CAST({column} AS TIMESTAMPTZ)")
        inside = f"{moment} >= '{FIRST_YEAR}-01-01' AND {moment} < '{LAST_YEAR + 1}-01-01'"
        return f"CASE WHEN {inside} THEN {moment} END"
    value = trimmed(column)
    # The year must come first: 01/02/26 has three readings.
    return (
        f"CASE WHEN TRY_CAST({value} AS DOUBLE) IS NOT NULL "
        f"THEN coalesce({_compact(value)}, {_epoch(f'TRY_CAST({value} AS DOUBLE)')}) "
        rf"WHEN regexp_matches({value}, '^{_YEAR}(\D|\d{{4}}\D)') "
        f"AND NOT regexp_matches({value}, '{_DOUBTFUL}') THEN {_written(value)} END"
    )


def _in_utc(moment: str) -> str:
    return f"CAST({moment} AS TIMESTAMP)"


def _compact(value: str) -> str:
    digits = f"rpad(replace({value}, '.', ''), 20, '0')"
    return (
        f"CASE WHEN regexp_full_match({value}, '{_COMPACT}') "
        f"THEN try_strptime({digits}, '%Y%m%d%H%M%S%f') END"
    )


def _epoch(number: str) -> str:
    first, last = _EPOCH_SECONDS
    units = " ".join(
        f"WHEN {number} BETWEEN {first}e{zeros} AND {last}e{zeros} THEN {number} * 1e{6 - zeros}"
        for zeros in (0, 3, 6, 9)
    )
    return f"make_timestamp(CAST(CASE {units} END AS BIGINT))"


def _written(value: str) -> str:
    usual = value
    for pattern, replacement in (
        (r"^(\d{4})[/.](\d+)[/.]", r"\1-\2-"),
        (r"(\d)(T|_|, )(\d)", r"\1 \3"),
        (r"(:\d\d),(\d)", r"\1.\2"),
        (r"(\d)([+-]\d\d(:?\d\d)?)(\[.*\])$", r"\1\2"),
        (r"( [+-]\d{4}) [A-Z]+$", r"\1"),
        (r"(Z| UTC)$", ""),
    ):
        usual = f"regexp_replace({usual}, '{pattern}', '{replacement}')"
    spellings = ", ".join(map(sql.literal, _OTHER_SPELLINGS))
    return _in_utc(
        f"coalesce(TRY_CAST({value} AS TIMESTAMPTZ), TRY_CAST({usual} AS TIMESTAMPTZ), "
        f"try_strptime({usual}, [{spellings}]))"
    )
