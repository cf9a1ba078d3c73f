"""Converts a stored file to the Parquet that steps read, once for each way of reading it."""

import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from abgate import home
from abgate.files import scratch_file
from abgate.sources import store
from abgate.sources.dsjson import looks_like_dsjson
from abgate.sources.frozen import SKIPPED, FrozenFile
from abgate.sources.jsonl import is_json_array
from abgate.sources.list_cells import refuse_unexploded
from abgate.sources.raw import Lines, RawFile, TableKind, refuse_too_wide
from abgate.sources.reshape import needs_reshaping, reshape
from abgate.study.formats import FORMATS
from evaluation.errors import DataError
from evaluation.settings import READING

# Raise it when conversion changes, so that Parquet from an older reading is not reused.
_READER_VERSION = 3


def tabulate(frozen: FrozenFile, file: RawFile, format_name: str, kind: TableKind) -> FrozenFile:
    """Return `frozen` with its Parquet and its counts, from the cache if it was read before."""
    settings = file.source.model_dump(include={*READING, "format", "encoding", "sheet", "columns"})
    reading = (frozen.sha256, format_name, kind.value, file.compression, file.landmarks, file.named)
    table = store.cached(
        (_READER_VERSION, file.title, reading, settings),
        lambda: _tabulated(frozen, file, format_name, kind),
    )
    made = ("stored", "format", "lines", "skipped", "rows", "empty_lists")
    return frozen.model_copy(update={field: getattr(table, field) for field in made})


def _tabulated(frozen: FrozenFile, file: RawFile, format_name: str, kind: TableKind) -> FrozenFile:
    if format_name == "json" and not is_json_array(file):
        format_name = "jsonl"
    # Personalizer names its logs .json, and as plain JSON their cost would pass for a reward.
    if format_name == "jsonl" and not file.source.format and looks_like_dsjson(file):
        format_name = "dsjson"
    if file.source.names and not FORMATS[format_name].has_header:
        raise DataError(f"{file.title} names its own columns, so leave out `names`.")
    file = replace(file, source=file.source.model_copy(update={"format": format_name}))
    with scratch_file(home.snapshots()) as flat, scratch_file(home.snapshots()) as reshaped:
        table, lines, empty_lists = file.path, Lines(), 0
        if FORMATS[format_name].converter:
            table, lines = flat, _converted(file, format_name, kind, flat)
        else:
            _read_every_page(file)
        schema, rows = _outline(table)
        if needs_reshaping(schema.names, file):
            table, empty_lists = reshaped, reshape(table, file, kind, reshaped)
            schema, rows = _outline(table)
        if kind is not TableKind.UNKNOWN:
            refuse_unexploded(table, schema, file)
        facts = {
            "format": format_name,
            "lines": dict(+lines),
            "skipped": sum(lines[each] for each in SKIPPED),
            "rows": rows,
            "empty_lists": empty_lists,
            "stored": frozen.stored if table == file.path else store.adopt(table),
        }
    return frozen.model_copy(update=facts)


def _outline(table: Path) -> tuple[Any, int]:
    """A Parquet file's schema and number of rows."""
    with pq.ParquetFile(table) as parquet:
        return parquet.schema_arrow, parquet.metadata.num_rows


def _converted(file: RawFile, format_name: str, kind: TableKind, target: Path) -> Lines:
    """Run the format's converter, and refuse the file if that does not account for every line."""
    form = FORMATS[format_name]
    converter = (kind is TableKind.LOGGING_POLICY and form.policy_converter) or form.converter
    counted = file.count_lines() if form.is_text else None
    lines: Lines = pkgutil.resolve_name(str(converter))(file, target)
    if counted not in (None, lines.total()):
        raise DataError(
            f"{file.title} has {counted:,} lines, but reading it accounts for {lines.total():,}. "
            "Save it again with one row on each line."
        )
    return lines


def _read_every_page(file: RawFile) -> None:
    """Check a whole Parquet file. Damage would otherwise show in a later query, or not at all."""
    try:
        # Reading ahead would hold the whole file in memory.
        with pq.ParquetFile(
            file.path, page_checksum_verification=True, pre_buffer=False
        ) as parquet:
            refuse_too_wide(len(parquet.schema_arrow), file.title)
            rows = sum(map(len, parquet.iter_batches(65_536, use_threads=False)))
            if rows != parquet.metadata.num_rows:
                raise OSError(f"it has {rows:,} of its {parquet.metadata.num_rows:,} rows")
            if not parquet.schema_arrow.names:
                raise OSError("it has no columns")
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        cause = " ".join(str(error).replace(str(file.path), file.title).split())
        raise DataError(f"{file.title} is not a whole Parquet file: {cause[:300]}") from None
