"""SQL that reads a stored column as a label or a number. Unreadable values become NULL."""

from collections.abc import Sequence

from evaluation.engines import sql

_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"}
_FLOATS = {"FLOAT", "DOUBLE"}

# A comma that cannot be a thousands separator: "0,25" and "12,5", but not "1,234".
DECIMAL_COMMA = r"[-+]?(0,\d+|(\d+|\d{1,3}(\.\d{3})+),(\d{1,2}|\d{4,})|\d+,\d+[eE][-+]?\d+)"
DECIMAL_POINT = r"[-+]?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))"
_COMMA_NUMBER = r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?"
_GROUPED_NUMBER = r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})"

# Not 12e45, which may be a hexadecimal id.
_SCIENTIFIC = r"-?\d(\.\d+[eE]\+?|[eE]\+)\d+"
# As Excel and printf's %g shorten a long number: 1.23457E+11.
_SHORTENED = r"\.\d{2,5}[eE]\+"

NULLS = ("", "NULL", "null", r"\N")
# A segment may be called NA or None, so these count only in ids.
_NOT_AVAILABLE = ("Null", "None", "NaN", "nan", "NA", "N/A", "n/a", "<NA>", "#N/A")


def trimmed(column: str) -> str:
    return f"trim(CAST({column} AS VARCHAR))"


def as_label(column: str, stored: str, is_id: bool = False) -> str:
    """7, 7.0 and "7" are one label; "007" is another. Integers stay so, since they join faster."""
    if stored in _INTEGERS:
        return f"CAST({column} AS BIGINT)"
    if stored in _FLOATS:
        return (
            f"CASE WHEN isnan({column}) THEN NULL WHEN {column} = trunc({column}) "
            f"THEN CAST(TRY_CAST({column} AS HUGEINT) AS VARCHAR) ELSE {trimmed(column)} END"
        )
    text, number = f"CAST({column} AS VARCHAR)", f"TRY_CAST({trimmed(column)} AS DOUBLE)"
    # macOS writes é as two code points, which must still be the same id.
    value = f"nfc_normalize({trimmed(column)})"
    whole = (
        f"WHEN contains({text}, 'e+') OR contains({text}, '.') THEN CASE "
        f"WHEN regexp_full_match({value}, '{_SCIENTIFIC}') AND {number} % 1 = 0 "
        f"AND abs({number}) < {2**53} "
        f"THEN CAST(TRY_CAST({number} AS HUGEINT) AS VARCHAR) "
        rf"ELSE regexp_replace({value}, '^(-?(0|[1-9]\d*))\.0+$', '\1') END"
    )
    nulls = ", ".join(map(sql.literal, NULLS + _NOT_AVAILABLE if is_id else NULLS))
    # Most ids start with a digit, which is quicker to see.
    empty = f"NOT ({text} >= '0' AND {text} < ':') AND list_contains([{nulls}], {trimmed(column)})"
    return f"CASE {whole} WHEN {empty} THEN NULL ELSE {value} END"


def rounded_id(column: str, stored: str, is_float32: str = "false") -> str | None:
    """SQL for an id as written, if it was a float too large to keep all its digits.

    None where no id can be. `is_float32` says so of rows that are now held as text.
    """
    text = trimmed(column)
    if stored in _FLOATS:
        exact_below = 2**24 if stored == "FLOAT" else 2**53
        return f"CASE WHEN abs({column}) >= {exact_below} AND NOT isnan({column}) THEN {text} END"
    if stored != "VARCHAR":
        return None
    size = f"abs(TRY_CAST({text} AS DOUBLE))"
    return (
        f"CASE WHEN contains({column}, '+') OR contains({column}, '.') THEN CASE "
        rf"WHEN NOT regexp_full_match({text}, '{_SCIENTIFIC}|-?\d+\.0+') THEN NULL "
        f"WHEN {size} >= {2**53} OR ({size} >= {2**24} AND {is_float32}) "
        f"OR ({size} >= 1e6 AND regexp_matches({text}, '{_SHORTENED}')) THEN {text} END END"
    )


def as_number(column: str, stored: str, decimal_comma: bool) -> str:
    if stored in _INTEGERS | _FLOATS | {"BOOLEAN"}:
        return f"CAST({column} AS DOUBLE)"
    value = trimmed(column)
    if decimal_comma and stored == "VARCHAR":
        digits = (
            f"WHEN regexp_full_match({value}, {sql.literal(_COMMA_NUMBER)}) "
            f"THEN TRY_CAST(replace(replace({value}, '.', ''), ',', '.') AS DOUBLE)"
        )
    else:
        digits = (
            f"WHEN TRY_CAST({column}::VARCHAR AS DOUBLE) IS NOT NULL "
            f"THEN TRY_CAST({column}::VARCHAR AS DOUBLE) "
            f"WHEN regexp_full_match({value}, {sql.literal(_GROUPED_NUMBER)}) "
            f"THEN TRY_CAST(replace({value}, ',', '') AS DOUBLE)"
        )
    return f"CASE {digits} ELSE CAST(TRY_CAST({value} AS BOOLEAN) AS DOUBLE) END"


def as_labels(column: str, stored: str) -> str:
    """A list, or text such as ["a", "b"] or a|b, as a list of labels."""
    cell = trimmed(column)
    items = (
        f"CAST({column} AS VARCHAR[])"
        if stored.endswith("]")
        else f"CASE WHEN starts_with({cell}, '[') THEN TRY_CAST({cell} AS VARCHAR[]) "
        f"ELSE regexp_split_to_array(nullif({cell}, ''), '[,;|]') END"
    )
    return f"list_transform({items}, lambda item: {as_label('item', 'VARCHAR', is_id=True)})"


def is_among(column: str, stored: str, values: Sequence[str]) -> str:
    """Labels are compared as ids are, and true and false in any case."""

    def folded(label: str) -> str:
        return f"CASE WHEN lower({label}) IN ('true', 'false') THEN lower({label}) ELSE {label} END"

    wanted = ", ".join(folded(as_label(sql.literal(value), "VARCHAR")) for value in values)
    cell = folded(f"CAST({as_label(column, stored)} AS VARCHAR)")
    return f"coalesce({cell} IN ({wanted}), false)"
