"""Reads and hashes values with DuckDB on Spark's executors, so that both engines agree."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine
from evaluation.engines.sql import ROW, ROW_BITS

PIECE_ROWS = 1_000_000
# Spark has no unsigned integers.
HASH_TYPE = pa.decimal128(20, 0)


class Piece(NamedTuple):
    """Whole row groups of one file, from row `start` and before row `stop`."""

    file: int
    path: Path
    start: int
    stop: int
    constants: Mapping[str, str | None]


def pieces_of(
    paths: Sequence[Path], by_file: Mapping[str, Sequence[str | None]]
) -> Iterator[Piece]:
    for index, path in enumerate(paths):
        constants = {key: values[index] for key, values in by_file.items()}
        footer, start, stop = pq.read_metadata(path), 0, 0
        for group in range(footer.num_row_groups):
            stop += footer.row_group(group).num_rows
            if stop - start >= PIECE_ROWS or group == footer.num_row_groups - 1:
                yield Piece(index, path, start, stop, constants)
                start = stop


def no_rows(types: Mapping[str, str]) -> str:
    columns = "".join(
        f"NULL::{kind} AS {sql.identifier(header)}, " for header, kind in types.items()
    )
    return f"(SELECT {columns}NULL::BIGINT AS {ROW} LIMIT 0)"


def read_piece(piece: Piece, types: Mapping[str, str], selected: str) -> Iterator[Any]:
    """Select from a piece under the `types` of all the files, whose columns may differ."""
    added = "".join(
        f", {sql.text_or_null(v)} AS {sql.identifier(key)}" for key, v in piece.constants.items()
    )
    yield from _local().arrow(f"""
        SELECT {selected} FROM ({no_rows(types)} UNION ALL BY NAME
            SELECT *{added}, {piece.file << ROW_BITS} + file_row_number + 1 AS {ROW}
            FROM {sql.read_parquet([piece.path])}
            WHERE file_row_number >= {piece.start} AND file_row_number < {piece.stop})""")


def hashes(*columns: pa.Array) -> pa.Array:
    names = [f"c{index}" for index in range(len(columns))]
    _hasher().frame(pa.table(columns, names), "hashed")
    found = _hasher().arrow(f"SELECT hash({', '.join(names)}) FROM hashed").read_all()
    return found[0].combine_chunks().cast(HASH_TYPE)


@cache
def _local() -> DuckEngine:
    return DuckEngine(threads=1)


@cache
def _hasher() -> DuckEngine:
    """A second engine, since another query on `_local` would end its stream."""
    return DuckEngine(threads=1)
