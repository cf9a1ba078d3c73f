"""Gives nested fields columns of their own, and the items of a list rows of their own."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import duckdb

from abgate.sources.raw import RawFile, TableKind, find_header
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine
from evaluation.errors import DataError, choices
from evaluation.settings import plain

_ROW, _PLACE = "abgate_source_row", "abgate_place"


class _Field(NamedTuple):
    """A nested field, which `keys` lead to from the column `root`."""

    root: str
    keys: list[str]


def needs_reshaping(headers: list[str], file: RawFile) -> bool:
    return bool(file.source.explode or _fields(file.named, headers))


def reshape(table: Path, file: RawFile, kind: TableKind, target: Path) -> int:
    """Write `table` to `target` with lists exploded and fields added. Count rows of empty lists."""
    try:
        with DuckEngine() as engine:
            rows = engine.view(
                f"SELECT *, file_row_number + 1 AS {_ROW} FROM {sql.read_parquet([table])}"
            )
            rows, empty = _with_fields(engine, rows, file.source.explode), 0
            # An empty file has no columns to explode.
            if file.source.explode and engine.value(f"SELECT count(*) FROM {rows}"):
                rows, empty = _exploded(engine, rows, file)
            rows = _with_fields(engine, rows, file.named)
            types = engine.types(rows)
            added = _implied(file, kind, types) if _PLACE in types else {}
            kept = [sql.identifier(header) for header in types if header not in (_ROW, _PLACE)]
            kept += [f"{value} AS {sql.identifier(header)}" for header, value in added.items()]
            engine.write_parquet(f"SELECT {', '.join(kept)} FROM {rows}", target)
    except (duckdb.DataError, duckdb.ProgrammingError) as error:
        cause = str(error).splitlines()[0][:300]
        raise DataError(f"The lists or fields of {file.title} cannot be read: {cause}") from None
    return empty


def _fields(names: Iterable[str], headers: list[str]) -> dict[str, _Field]:
    """Find the names that are paths into a column. The longest matching header is the root."""
    found = {}
    for name in (name for name in names if not find_header(name, headers)):
        keys = name.split(".")
        for end in range(1, len(keys)):
            if root := find_header(".".join(keys[:end]), headers):
                found[name] = _Field(root, keys[end:])
    return found


def _with_fields(engine: DuckEngine, rows: str, names: Iterable[str]) -> str:
    """Add a column for each nested field. One that no row has is left out, to show as missing."""
    types = engine.types(rows)
    values = {
        name: _value(field, types[field.root])
        for name, field in _fields(names, list(types)).items()
    }
    added = "".join(
        f", {value} AS {sql.identifier(name)}"
        for name, value in values.items()
        if engine.rows(f"SELECT 1 FROM {rows} WHERE {value} IS NOT NULL LIMIT 1")
    )
    return engine.view(f"SELECT *{added} FROM {rows}")


def _value(field: _Field, kind: str) -> str:
    """SQL for a field as text. A path through an array gives an array."""
    cell = sql.identifier(field.root)
    value = f"TRY_CAST({cell} AS JSON)" if kind == "VARCHAR" else f"to_json({cell})"
    for key in field.keys:
        pointer = sql.literal("/" + key.replace("~", "~0").replace("/", "~1"))
        each = f"list_transform(json_extract(node, '$[*]'), lambda e: json_extract(e, {pointer}))"
        value = (
            f"list_transform([{value}], lambda node: CASE WHEN json_type(node) = 'ARRAY' "
            f"THEN to_json({each}) ELSE json_extract(node, {pointer}) END)[1]"
        )
    return f"json_extract_string({value}, '$')"


def _exploded(engine: DuckEngine, rows: str, file: RawFile) -> tuple[str, int]:
    types = engine.types(rows)
    lists = {}
    for name in file.source.explode:
        if (header := find_header(name, types)) is None:
            valid = choices(name, [header for header in types if header != _ROW])
            raise DataError(f"{file.title} has no column {name!r} for `explode`. {valid}")
        lists[header] = _as_list(sql.identifier(header), types[header], file.source.list_separator)
        _require_lists(engine, rows, header, lists[header], file.title)
    replaced = ", ".join(f"{value} AS {sql.identifier(h)}" for h, value in lists.items())
    listed = engine.view(f"SELECT * REPLACE ({replaced}) FROM {rows}")
    cells = list(map(sql.identifier, lists))
    lengths = [f"coalesce(len({cell}), 0)" for cell in cells]
    uneven = " OR ".join(f"{length} != {lengths[0]}" for length in lengths)
    query = f"SELECT {_ROW}, {', '.join(lengths)} FROM {listed} WHERE {uneven} ORDER BY 1 LIMIT 1"
    for row, *found in engine.rows(query):
        counts = ", ".join(f"{header} has {n}" for header, n in zip(lists, found, strict=True))
        raise DataError(
            f"{file.title}, row {row:,}: the lists in `explode` need a value for each item, "
            f"but {counts}."
        )
    unnested = ", ".join(f"unnest({cell}) AS {cell}" for cell in cells)
    place = f"unnest(range(1, {lengths[0]} + 1)) AS {_PLACE}"
    return (
        engine.view(f"SELECT {place}, * REPLACE ({unnested}) FROM {listed}"),
        engine.value(f"SELECT count(*) FROM {listed} WHERE {lengths[0]} = 0"),
    )


def _as_list(cell: str, kind: str, separator: str | None) -> str:
    """SQL for a native list, a JSON array, one as Python prints it, or separated values."""
    if kind.endswith("]"):
        return cell
    text = f"nullif(trim({cell}::VARCHAR), '')"
    other = f"TRY_CAST({text} AS VARCHAR[])"
    if separator:
        inside = f"nullif(trim(regexp_replace({text}, '(?s)^\\[(.*)\\]$', '\\1')), '')"
        other = (
            f"regexp_split_to_array({inside}, '\\s+')"
            if separator == " "
            else f"string_split({inside}, {sql.literal(separator)})"
        )
        unquoted = r"""regexp_replace(trim(e), '^[''"](.*)[''"]$', '\1')"""
        other = f"list_transform({other}, lambda e: {unquoted})"
    return (
        f"CASE WHEN starts_with({text}, '[') AND json_valid({text}) "
        f"THEN json_extract_string(TRY_CAST({text} AS JSON), '$[*]') ELSE {other} END"
    )


def _require_lists(engine: DuckEngine, rows: str, header: str, as_list: str, title: str) -> None:
    text = f"trim({sql.identifier(header)}::VARCHAR)"
    for row, cell in engine.rows(f"""
        SELECT {_ROW}, {text} FROM {rows} WHERE ({as_list}) IS NULL AND {text} NOT IN ('', '[]')
        ORDER BY 1 LIMIT 1"""):
        raise DataError(
            f"{title}, row {row:,}: {header} is {cell[:60]!r}, which is no list such as [1, 2]. If "
            'it is one, say what parts its values, as in `list_separator: "|"`.'
        )


def _implied(file: RawFile, kind: TableKind, types: Mapping[str, str]) -> dict[str, str]:
    """SQL for the `rank`, `position` and `request_id` that lists imply, if the table lacks them."""
    source = file.source

    def header(ours: str) -> str | None:
        return find_header(source.columns.get(ours, ours), types)

    added, is_ordered = {}, any(map(header, ("probability", "score", "rank", "position")))
    if kind in (TableKind.LISTS, TableKind.LOGGING_POLICY) and not is_ordered:
        added = {"rank": _PLACE}
    if kind is TableKind.LOG:
        for ours in ("item_id", "reward", "propensity"):
            if (name := header(ours)) and not _is_exploded(name, source.explode):
                raise DataError(
                    f"{file.title}: {name} would be repeated for every item of a request. "
                    "It needs a list with a value for each item, and a place in `explode`."
                )
        request = f"{sql.literal(file.id_prefix)} || {_ROW}"
        added = {"position": _PLACE, "request_id": request}
    return {ours: v for ours, v in added.items() if not (header(ours) or ours in source.columns)}


def _is_exploded(header: str, explode: Iterable[str]) -> bool:
    return any(f"{plain(header)}.".startswith(f"{plain(name)}.") for name in explode)
