"""A store of files by content hash. A run reads only this, so its inputs cannot change under it."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from abgate import home
from abgate.files import publish, scratch_file
from abgate.run import FrozenFile
from abgate.sources import convert
from abgate.sources.paths import compression_of, find_files, format_of
from abgate.sources.trec import trec_to_parquet
from abgate.sources.versions import file_hash
from abgate.study.tables import Source
from evaluation.engine import Engine
from evaluation.errors import DataError
from evaluation.tables import ROW, ROW_BITS

# Raise it when conversion changes, so that Parquet from an older reading is not reused.
_READER_VERSION = 1
_CONVERTERS = {
    "csv": convert.delimited_to_parquet,
    "tsv": convert.delimited_to_parquet,
    "jsonl": convert.json_lines_to_parquet,
    "trec": trec_to_parquet,
}


def freeze_source(source: Source, folder: Path) -> list[FrozenFile]:
    files = find_files(source, folder)
    root = Path(os.path.commonpath([file.parent for file in files]))
    return [_freeze_table(file, str(file.relative_to(root)), source) for file in files]


def freeze_file(file: Path, title: str) -> FrozenFile:
    """Copy a file into the store, unless the store has its content already."""
    digest = file_hash(file)
    stored = home.snapshots() / digest
    if not stored.exists():
        with scratch_file(stored.parent) as scratch:
            shutil.copyfile(file, scratch)
            if file_hash(scratch) != digest:
                raise DataError(f"{file} changed while it was read. Run again when it is written.")
            publish(scratch, stored)
    return FrozenFile(name=title, sha256=digest, size=stored.stat().st_size, stored=digest)


def _freeze_table(file: Path, title: str, source: Source) -> FrozenFile:
    kind, frozen = format_of(file, source), freeze_file(file, title)
    original = home.snapshots() / frozen.stored
    if kind == "parquet":
        convert.check_parquet(original, title)
        return frozen
    landmark = source.columns.get("item_id", "item_id")
    reading = repr((_READER_VERSION, kind, source.encoding, compression_of(file), landmark))
    table = original.with_suffix(f".{hashlib.sha256(reading.encode()).hexdigest()[:12]}.parquet")
    if not table.exists():
        text_file = convert.TextFile(
            original, title, source.encoding, compression_of(file), landmark
        )
        with scratch_file(table.parent) as scratch:
            _CONVERTERS[kind](text_file, scratch)
            publish(scratch, table)
    return frozen.model_copy(update={"stored": table.name})


def frozen_view(engine: Engine, files: Sequence[FrozenFile]) -> str:
    """The files' rows under their own column names, with ROW."""
    paths = ", ".join(convert.path_literal(home.snapshots() / file.stored) for file in files)
    return engine.view(f"""
        SELECT *, (file_index::BIGINT << {ROW_BITS}) + file_row_number + 1 AS {ROW}
        FROM read_parquet([{paths}], union_by_name = true, hive_partitioning = false)""")
