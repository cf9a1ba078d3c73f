"""Reads JSON lines. An object or an array stays JSON text, for `reshape` to look into."""

from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from abgate.files import scratch_file
from abgate.sources.frozen import BLANK, DATA
from abgate.sources.raw import Lines, RawFile, column_names
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine, path_literal
from evaluation.errors import DataError


def json_lines_to_parquet(file: RawFile, target: Path) -> Lines:
    with scratch_file(target.parent) as text:
        blank = file.copy_filled_lines(text)
        objects_to_parquet(text, file.title, target)
    return Lines({DATA: pq.read_metadata(target).num_rows, BLANK: blank})


def objects_to_parquet(text: Path, title: str, target: Path) -> None:
    """`text` is plain UTF-8."""
    source = f"{path_literal(text)}, format = 'newline_delimited', hive_partitioning = false"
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
            engine.run(f"COPY ({rows}) TO {sql.literal(target)} (FORMAT parquet)")
    except (duckdb.InvalidInputException, duckdb.ParserException, UnicodeError) as error:
        cause = str(error).splitlines()[0].replace(str(text), title)
        raise DataError(f"{title} must have one JSON object on each line. {cause[:300]}") from None
