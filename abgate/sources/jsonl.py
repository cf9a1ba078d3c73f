"""Converts JSON objects to Parquet. A nested value stays JSON text, for `reshape` to look into."""

import re
import shutil
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from abgate.files import scratch_file
from abgate.sources.frozen import LineKind
from abgate.sources.raw import Lines, RawFile, column_names
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine
from evaluation.errors import DataError


def json_lines_to_parquet(file: RawFile, target: Path) -> Lines:
    """Write the file's objects to `target` as text columns, and count its lines."""
    blank = 0
    with scratch_file(target.parent) as text:
        with text.open("w", encoding="utf-8") as copy:
            for block in file.blocks():
                filled = list(filter(str.strip, block.split("\n")))
                copy.write("\n".join([*filled, ""]))
                blank += block.count("\n") - len(filled)
        objects_to_parquet(text, file.title, target)
    return Lines({LineKind.DATA: pq.read_metadata(target).num_rows, LineKind.BLANK: blank})


def json_array_to_parquet(file: RawFile, target: Path) -> Lines:
    """Write an array's objects to `target`. It may be one line of any length."""
    with scratch_file(target.parent) as text:
        with file.text() as stream, text.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(stream, copy)
        objects_to_parquet(text, file.title, target, "array")
    return Lines()


def is_json_array(file: RawFile) -> bool:
    with file.text() as stream:
        return bool(re.match(r"\s*\[\s*[{\]]", stream.read(4096)))


def objects_to_parquet(
    text: Path, title: str, target: Path, layout: str = "newline_delimited"
) -> None:
    """Write an uncompressed UTF-8 file of JSON objects to `target`, with a column for each key."""
    source = f"{sql.path(text)}, format = '{layout}', hive_partitioning = false"
    try:
        with DuckEngine() as engine:
            keys = engine.rows(
                f"SELECT DISTINCT unnest(json_keys(json)) FROM read_json_objects({source}) "
                "ORDER BY ALL"
            )
            names = [key for (key,) in keys if key] or ["unnamed 1"]
            column_names(names, title)
            columns = ", ".join(f"{sql.literal(name)}: 'VARCHAR'" for name in names)
            rows = f"FROM read_json({source}, records = true, columns = {{{columns}}})"
            engine.write_parquet(rows, target)
    except (duckdb.InvalidInputException, duckdb.ParserException, UnicodeError) as error:
        cause = str(error).splitlines()[0].replace(str(text), title)
        wanted = (
            "one array of JSON objects" if layout == "array" else "one JSON object on each line"
        )
        raise DataError(f"{title} must have {wanted}. {cause[:300]}") from None
