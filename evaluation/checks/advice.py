"""Suggests the setting that a misread table needs, from its headers and first rows."""

import json
import re
from difflib import get_close_matches

from evaluation.data.casts import as_number
from evaluation.data.tables import Table
from evaluation.data.times import readings_of
from evaluation.engines import sql

NAME_THE_COLUMNS = (
    "If the file has no header, name its columns in order beside its `path`, as in "
    "`names: [user_id, item_id, rating, timestamp]`, and do not map them in `columns`."
)
INVERT = "1 / propensity, write 1 over it as the column `propensity`."
_INVERSE = re.compile("(?i)propensit|pscore|prob|inv|ip[sw]|importance")
_VW_LINE = re.compile(r"shared\b.*|(ccb|slates) shared\b.*|[^\s:]+:[^\s:]+:[\d.]+( \S*)?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def setting(name: str, key: str, value: str) -> str:
    """Write a setting as YAML. Values are quoted, since YAML would misread `no` and 007."""
    return f"`{name}: {json.dumps({key: value}, ensure_ascii=False)}`"


def headers_are_values(table: Table) -> list[str]:
    """The headers that are numbers, unless they only count the columns from 0, as pandas' do."""
    numbers = [header for header in table.headers if _NUMBER.fullmatch(header)]
    return [] if numbers == list(map(str, range(max(len(numbers), 2)))) else numbers


def likely_columns(table: Table) -> tuple[str, ...]:
    """Suggest, for each missing column, an unused header with a similar name."""
    return tuple(
        f"{header!r} may be your {ours}: set `columns: {{{ours}: {header}}}`"
        for ours, wanted in table.missing.items()
        for header in get_close_matches(wanted, table.ignored, n=1)
        if not (ours == "propensity" and _is_inverse(table, header))
    )


def fix_for_inverse(table: Table) -> str | None:
    """Say to invert a column that is named like the propensity, but holds its inverse."""
    for header in table.ignored:
        if _INVERSE.search(header) and _is_inverse(table, header):
            return f"{header!r} is never below 1. If it is {INVERT}"
    return None


def _is_inverse(table: Table, header: str) -> bool:
    if not (table.origin and header in table.headers):
        return False
    stored = table.origin.stored
    number = as_number(sql.identifier(header), stored.types[header], decimal_comma=False)
    view = stored.select(f"{number} AS number")
    return bool(table.engine.value(f"SELECT min(number) >= 1 AND max(number) > 1 FROM {view}"))


def fix_for_times(table: Table) -> str | None:
    """Name the formats to choose from, if an unread time has several."""
    written = sql.as_written("timestamp")
    value = table.engine.value(f"SELECT max({written}) FROM {table.view} WHERE timestamp IS NULL")
    if not (value and (formats := readings_of(value))):
        return None
    options = " or ".join(f'`time_format: "{each}"`' for each in formats)
    return (
        f"The column does not show in which order {value[:60]!r} has its day, month and year. "
        f"Beside the table's `path`, set {options}. Or write times in ISO 8601."
    )


def fix_for_missing_columns(table: Table) -> str | None:
    """Suggest a format, separator, header or nested path. None if a mapping is enough."""
    first = table.headers[0] if table.headers else ""
    if len(table.headers) <= 3 and _VW_LINE.fullmatch(first):
        return "It looks like Vowpal Wabbit's text format: set `format: vw` beside its `path`."
    if len(table.headers) == 1 and (found := re.search(r"::| ", first)):
        separator = f'Set `separator: "{found[0]}"` beside its `path`.'
        return f"{separator} {NAME_THE_COLUMNS}" if re.search(r"\b\d+\b", first) else separator
    if headers_are_values(table):
        return NAME_THE_COLUMNS
    if paths := _nested_fields(table):
        return (
            "Map a nested field by its path, as in `columns: {item_id: "
            f"{paths[0]}}}`. The fields are: {', '.join(paths[:20])}."
        )
    return None


def fix_for_list_cells(table: Table) -> str | None:
    """Suggest `explode` if the item_id cells look like lists."""
    if not (table.origin and table.types.get("item_id") == "VARCHAR"):
        return None
    first = f"SELECT item_id FROM {table.view} WHERE item_id IS NOT NULL LIMIT 100"
    cells = [cell for (cell,) in table.engine.rows(first)]
    explode = f"`explode: [{table.origin.headers.get('item_id')}]`"
    others = "Name there too any column that has a value for each item."
    if cells and all(cell.startswith("[") and cell.endswith("]") for cell in cells):
        return f"Its item_id holds lists: set {explode} beside its `path`. {others}"
    for separator in "|;, ":
        if sum(separator in cell for cell in cells) > len(cells) / 2:
            return (
                f"If each item_id is a list, as {cells[0][:60]!r} seems to be, set {explode} and "
                f'`list_separator: "{separator}"` beside its `path`. {others}'
            )
    return None


def _nested_fields(table: Table) -> list[str]:
    """List the paths of the nested fields in the unused columns of the first row."""
    if not (table.origin and table.ignored):
        return []
    stored, paths = table.origin.stored, []
    headers = [header for header in table.ignored if header in stored.types][:50]
    cells = (f"to_json({sql.identifier(h)})::VARCHAR AS c{n}" for n, h in enumerate(headers))
    for row in table.engine.rows(f"FROM {stored.select(', '.join(cells))} LIMIT 1"):
        for header, cell in zip(headers, row, strict=True):
            paths += paths_in(json.loads(cell or "null"), header)
    return [path for path in paths if path not in headers]


def paths_in(value: object, path: str, depth: int = 5) -> list[str]:
    """The path of each field in a value, which may be JSON text. Arrays are looked through."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return [path]
    if isinstance(value, list) and value and depth:
        return paths_in(value[0], path, depth - 1)
    if isinstance(value, dict) and depth:
        return [
            p for key, inner in value.items() for p in paths_in(inner, f"{path}.{key}", depth - 1)
        ]
    return [path]
