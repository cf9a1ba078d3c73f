"""SQL that reads a stored column as a label or a number. Unreadable values become NULL."""

from collections.abc import Sequence

from evaluation.engines import sql

_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER"}
_FLOATS = {"FLOAT", "DOUBLE"}

# A comma that cannot be a thousands separator: "0,25" and "12,5", but not "1,234".
DECIMAL_COMMA = r"[-+]?(0,\d+|(\d+|\d{1,3}(\.\d{3})+),(\d{1,2}|\d{4,})|\d+,\d+[eE][-+]?\d+)"
DECIMAL_POINT = r"[-+]?(0\.\d+|\d+\.(\d{1,2}|\d{4,}))"
_THOUSANDS = "[. \u00a0\u202f]"
_COMMA_NUMBER = rf"[-+]?(\d+|[1-9]\d{{0,2}}({_THOUSANDS}\d{{3}})+)(,\d+)?([eE][-+]?\d+)?"
_GROUPED_NUMBER = r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})"

# Not 12e45, which may be a hexadecimal id.
_SCIENTIFIC = r"-?\d(\.\d+[eE]\+?|[eE]\+)\d+"
_COMMA_SCIENTIFIC = r"-?\d,\d+E\+\d+"
# R writes a round number so, with no loss.
_ROUND = r"-?\d(\.\d)?e\+0[0-8]"

NULLS = ("", "NULL", "null", r"\N")
# A segment may be called NA or None, so these count only in ids.
_NOT_AVAILABLE = ("Null", "None", "NaN", "nan", "NA", "N/A", "n/a", "<NA>", "#N/A")


def trimmed(column: str) -> str:
    return f"trim(CAST({column} AS VARCHAR))"


def as_label(column: str, stored: str, is_id: bool = False) -> str:
    """SQL that normalises a label: 7, 7.0 and "7" are one label, and "007" is another.

    Integers stay integers, since they join faster.
    """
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
    nulls = ", ".join(map(sql.literal, NULLS + _NOT_AVAILABLE if is_id else NULLS))
    # Most ids end in a digit, which is quicker to see.
    empty = f"NOT right({text}, 1) BETWEEN '0' AND '9' AND {trimmed(column)} IN ({nulls})"
    return rf"""CASE WHEN {_may_be_a_float(text)} THEN CASE
            WHEN regexp_full_match({value}, '{_SCIENTIFIC}') AND {number} % 1 = 0
                AND abs({number}) < {2**53} THEN CAST(TRY_CAST({number} AS HUGEINT) AS VARCHAR)
            ELSE regexp_replace({value}, '^(-?(0|[1-9]\d*))\.0+$', '\1') END
        WHEN {empty} THEN NULL ELSE {value} END"""


def is_tidy(text: str) -> str:
    """SQL that is true for text that `as_label` would leave as it is."""
    nulls = ", ".join(map(sql.literal, NULLS + _NOT_AVAILABLE))
    return rf"regexp_full_match({text}, '[\w:/=@-]+') AND {text} NOT IN ({nulls})"


def _may_be_a_float(text: str) -> str:
    return f"(contains({text}, '.') OR contains({text}, '+'))"


def rounded_id(column: str, stored: str, is_float32: str = "false") -> str | None:
    """SQL for an id as written, if it was a float that did not keep all its digits.

    None where no id can be. `is_float32` says so of rows that are now held as text.
    """
    text = trimmed(column)
    if stored in _FLOATS:
        exact_below = 2**24 if stored == "FLOAT" else 2**53
        return f"CASE WHEN abs({column}) >= {exact_below} AND NOT isnan({column}) THEN {text} END"
    if stored != "VARCHAR":
        return None
    size = f"abs(TRY_CAST({text} AS DOUBLE))"
    large = f"({size} >= {2**53} OR {size} >= {2**24} AND {is_float32})"
    # As spreadsheets and %g write 123456789012: 1.23457E+11. A float32 has up to 8 decimals.
    # Java's 1.2E7, with no +, is exact.
    decimals = rf"length(regexp_extract({text}, '\.(\d+)', 1))"
    inexact_from = f"CASE WHEN {decimals} IN (7, 8) THEN {2**24} ELSE pow(10, {decimals} + 1) END"
    shortened = (
        f"{size} >= greatest(1e6, {inexact_from}) AND contains({text}, '+') "
        f"AND NOT regexp_full_match({text}, '{_ROUND}')"
    )
    return rf"""CASE WHEN {_may_be_a_float(column)} THEN CASE
        WHEN regexp_full_match({text}, '-?\d+\.0+') AND {large} THEN {text}
        WHEN regexp_full_match({text}, '{_SCIENTIFIC}') AND ({large} OR {shortened}) THEN {text}
        WHEN regexp_full_match({text}, '{_COMMA_SCIENTIFIC}') THEN {text} END END"""


def as_number(column: str, stored: str, decimal_comma: bool) -> str:
    """SQL that reads a number, with any thousands separators, or true and false as 1 and 0."""
    if stored in _INTEGERS | _FLOATS | {"BOOLEAN"}:
        return f"CAST({column} AS DOUBLE)"
    value = trimmed(column)
    if decimal_comma and stored == "VARCHAR":
        digits = (
            f"WHEN regexp_full_match({value}, {sql.literal(_COMMA_NUMBER)}) "
            f"THEN TRY_CAST(replace(regexp_replace({value}, '{_THOUSANDS}', '', 'g'), ',', '.') "
            "AS DOUBLE)"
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
    """SQL that reads a list, or text such as ["a", "b"] or a|b, as a list of labels."""
    label = as_label("item", "VARCHAR", is_id=True)
    return f"list_transform({_items(column, stored)}, lambda item: {label})"


def rounded_in_list(column: str, stored: str) -> str:
    """SQL for one of a list's ids that did not keep all its digits."""
    rounded = rounded_id("item", "VARCHAR", str(stored.startswith("FLOAT")))
    return f"list_min(list_transform({_items(column, stored)}, lambda item: {rounded}))"


def _items(column: str, stored: str) -> str:
    cell = trimmed(column)
    if stored.endswith("]"):
        return f"CAST({column} AS VARCHAR[])"
    return (
        f"CASE WHEN starts_with({cell}, '[') THEN TRY_CAST({cell} AS VARCHAR[]) "
        f"ELSE regexp_split_to_array(nullif({cell}, ''), '[,;|]') END"
    )


def is_among(column: str, stored: str, values: Sequence[str]) -> str:
    """SQL that is true where the label is one of `values`. True and false match in any case."""

    def folded(label: str) -> str:
        return f"CASE WHEN lower({label}) IN ('true', 'false') THEN lower({label}) ELSE {label} END"

    wanted = ", ".join(folded(as_label(sql.literal(value), "VARCHAR")) for value in values)
    cell = folded(f"CAST({as_label(column, stored)} AS VARCHAR)")
    return f"coalesce({cell} IN ({wanted}), false)"
