"""Tells from a table's first rows whether each holds a list of items."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from abgate.sources.raw import RawFile, find_header
from evaluation.errors import DataError

SAMPLE_ROWS = 200
_NUMBERS = ("propensity", "reward", "probability", "score", "rank", "rating", "position")
_LIST = re.compile(r"""\[\s*(["'\d{-].*)?\]""", re.DOTALL)


def first_rows(table: Path, headers: Sequence[str] | None = None) -> list[dict[str, Any]]:
    """Read a Parquet file's first rows, without its columns of times."""
    with pq.ParquetFile(table, pre_buffer=False) as parquet:
        batches = islice(parquet.iter_batches(SAMPLE_ROWS, columns=headers, use_threads=False), 1)
        # Python has no type for some times, such as those after the year 9999.
        timeless = (b.drop_columns(_times(b.schema)) for b in batches)
        return [row for batch in timeless for row in batch.to_pylist()]


def _times(schema: Any) -> list[str]:
    return [field.name for field in schema if pa.types.is_temporal(field.type)]


def guess_lists(rows: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> dict[str, Any]:
    """Guess `explode` and `list_separator` from some rows. `columns` maps our names to headers."""
    cells = {ours: [row[h] for row in rows if row.get(h)] for ours, h in columns.items()}
    if not (items := cells.get("item_id")):
        return {}
    if all(map(_is_list, items)):
        lists = [ours for ours, some in cells.items() if some and all(map(_is_list, some))]
        return {"explode": [columns[ours] for ours in lists]}
    text = "".join(map(str, items))
    for mark in (mark for mark in "|;, " if mark in text):
        marks = {ours: [str(c).strip().count(mark) for c in some] for ours, some in cells.items()}
        alike = [ours for ours in _NUMBERS if marks.get(ours) == marks["item_id"]]
        # An item's own name may have a mark, and a number one comma, so a column must agree.
        if max(marks["item_id"]) > (mark == ",") and alike:
            return {"explode": [columns[c] for c in ("item_id", *alike)], "list_separator": mark}
    return {}


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list) or bool(isinstance(cell, str) and _LIST.fullmatch(cell))


def refuse_unexploded(table: Path, schema: Any, file: RawFile) -> None:
    """Refuse a table with lists of items and of numbers in its rows, and name the settings."""
    source, headers = file.source, schema.names
    found = {c: find_header(source.columns.get(c, c), headers) for c in ("item_id", *_NUMBERS)}
    columns = {ours: header for ours, header in found.items() if header}
    kinds = (field.type for field in schema if field.name == columns.get("item_id"))
    if all(map(pa.types.is_integer, kinds)):
        return
    settings = guess_lists(first_rows(table, list({*columns.values()})), columns)
    if len(settings.get("explode", ())) > 1:
        settings["explode"] = [*source.explode, *settings["explode"]]
        advice = " and ".join(
            f"`{key}: {json.dumps(value, ensure_ascii=False)}`" for key, value in settings.items()
        )
        raise DataError(
            f"{file.title} has a list of items in each row. Set {advice} beside its `path`."
        )
