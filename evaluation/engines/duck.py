"""The engine for one machine: DuckDB joins and counts, and streams the rest to numpy."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from evaluation.engines import sql
from evaluation.engines.base import BATCH_ROWS, Arrays, Engine, R, Stored, T, as_arrays
from evaluation.engines.sql import ROW, ROW_BITS
from evaluation.engines.threads import side_by_side

_HASHES_AT_ONCE = 64_000_000
_JOINED_AT_ONCE = 12_000_000
_BLOCK_BITS = 16
_HEAD_ROWS = 20_000
_MANY_FILES, _SMALL_FILE = 16, 500_000
# More would only wait for the interpreter.
_MOST_THREADS = 4
DEFAULT_MEMORY = "2GB"
_LIMITS = {"ABGATE_THREADS": "threads", "ABGATE_MEMORY": "memory_limit"}


def _mixed_type_columns(paths: Sequence[Path]) -> list[str]:
    """The columns whose type differs between files. A common type would round ids, or not exist."""
    kinds = defaultdict(set)
    for field in (field for path in paths for field in pq.read_schema(path)):
        if not (pa.types.is_null(field.type) or pa.types.is_nested(field.type)):
            kind = "integer" if pa.types.is_integer(field.type) else field.type
            kinds[field.name.lower()].add(kind)
    return [header for header, found in kinds.items() if len(found) > 1]


def _innermost(field: Any) -> tuple[str, Any]:
    """The path and the type of a column's values in a Parquet file."""
    if pa.types.is_list(field.type):
        return f"{field.name}.list.element", field.type.value_type
    return field.name, field.type


class DuckEngine(Engine):
    """One in-memory database that spills to a temporary folder and never uses the network."""

    has_top_n = keeps_dictionaries = True

    def __init__(self, threads: int | None = None) -> None:
        super().__init__()
        self._spill = TemporaryDirectory(prefix="abgate-")
        limits: dict[str, Any] = {"memory_limit": DEFAULT_MEMORY} | {
            setting: os.environ[variable]
            for variable, setting in _LIMITS.items()
            if os.environ.get(variable)
        }
        self._db = duckdb.connect(
            config={
                **limits,
                **({"threads": threads} if threads else {}),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": self._spill.name,
            }
        )
        # With a buffer of several batches, DuckDB works ahead while numpy takes one.
        self._db.execute("""
            SET TimeZone = 'UTC'; SET streaming_buffer_size = '64MB';
            SET perfect_ht_threshold = 20; SET parquet_metadata_cache = true;
            SET enable_progress_bar = true; SET enable_progress_bar_print = false""")
        self._queries, self._closing = 0, Lock()
        [(cores,)] = self.stream("SELECT current_setting('threads')")
        self.threads = min(cores, _MOST_THREADS)
        self._kept: dict[str, str] = {}

    def close(self) -> None:
        with self._closing:
            self._db.close()
        self._spill.cleanup()

    def frame(self, frame: object, view: str | None = None) -> Stored:
        """Register a pandas frame or an Arrow table, in place of any earlier one named `view`."""
        self._db.register(view := view or next(self._names), frame)
        return self._stored(view)

    def parquet(
        self, paths: Sequence[Path], by_file: Mapping[str, Sequence[str | None]] | None = None
    ) -> Stored:
        added = "".join(
            f", [{', '.join(map(sql.text_or_null, values))}][file_index::INT + 1]"
            f" AS {sql.identifier(key)}"
            for key, values in (by_file or {}).items()
        )
        row = f"(file_index::BIGINT << {ROW_BITS}) + " if len(paths) > 1 else ""
        row += "file_row_number + 1"
        files = sql.read_parquet([*paths, *self._as_text(_mixed_type_columns(paths))])
        query = f"SELECT *{added}, {row} AS {ROW} FROM {files}"
        if len(paths) >= _MANY_FILES and fmean(path.stat().st_size for path in paths) < _SMALL_FILE:
            # Otherwise every query would spend most of its time on opening files. A column that
            # cannot be read matters only if it is used.
            with suppress(duckdb.Error):
                return self._stored(self.store(query))
        return self._stored(self.view(query))

    def _as_text(self, headers: Sequence[str]) -> list[Path]:
        """Write an empty file, beside which DuckDB reads these columns of every file as text."""
        if not headers:
            return []
        file = Path(self._spill.name, sha256(repr(headers).encode()).hexdigest())
        pq.write_table(pa.schema((header, pa.string()) for header in headers).empty_table(), file)
        return [file]

    def _stored(self, view: str) -> Stored:
        types = {header: kind for header, kind in self.types(view).items() if header != ROW}
        return Stored(types, lambda selected: self.view(f"SELECT {selected} FROM {view}"))

    def define(self, query: str) -> str:
        view = next(self._names)
        self._db.execute(f"CREATE TEMP VIEW {view} AS {query}")
        return view

    def keep(self, query: str) -> str:
        table = next(self._names)
        self.run(f"CREATE TEMP TABLE {table} AS {query}")
        self._kept[table] = query
        self._held.append(table)
        return table

    def release(self, name: str) -> None:
        self._held.remove(name)
        self._db.execute(f"DROP TABLE {name}; CREATE TEMP VIEW {name} AS {self._kept.pop(name)}")

    def types(self, view: str) -> dict[str, str]:
        return {column: kind for column, kind, *_ in self.stream(f"DESCRIBE {view}")}

    def run(self, query: str) -> list[tuple[Any, ...]]:
        self._queries += 1
        return self._db.execute(query).fetchall()

    def stream(self, query: str) -> Iterator[tuple[Any, ...]]:
        return iter(self._db.execute(query).fetchone, None)

    def arrow(self, query: str, batch_rows: int | None = None) -> Any:
        """Stream a query's rows as Arrow batches. Any other query ends the stream."""
        self._queries += 1
        return self._db.sql(query).to_arrow_reader(batch_rows or BATCH_ROWS)

    def write_parquet(self, query: str, target: Path) -> None:
        self.run(f"COPY ({query}) TO {sql.literal(target)} (FORMAT parquet)")

    def arrays(self, query: str) -> Arrays:
        return as_arrays(self.arrow(query).read_all())

    def reduce(
        self, query: str, summarise: Callable[[Iterator[Any]], T], merge: Callable[[T, T], T]
    ) -> T:
        return summarise(self.arrow(query))

    def transform(
        self, query: str, function: Callable[[Iterator[Any]], Iterator[Any]], schema: Any
    ) -> str:
        file = Path(self._spill.name, next(self._names))
        # These encodings are quicker to write and to read than compression, and as small.
        kinds = dict(map(_innermost, schema))
        texts = [path for path, kind in kinds.items() if pa.types.is_string(kind)]
        deltas = {path: "DELTA_BINARY_PACKED" for path, kind in kinds.items() if kind == pa.int64()}
        flat = [path for path in kinds if path in schema.names]
        options = {"use_dictionary": texts, "column_encoding": deltas, "write_statistics": flat}
        with pq.ParquetWriter(file, schema, compression="none", **options) as writer:
            for batch in function(self.arrow(query)):
                writer.write_batch(batch)
        return self.view(f"FROM {sql.read_parquet([file])}")

    def shards(
        self, query: str, by: str, prepare: Callable[[Arrays], T]
    ) -> Callable[[Callable[[T], Any]], list[Any]]:
        whole = prepare(self.arrays(query))
        return lambda function: [function(whole)]

    def each(self, function: Callable[[T], R], items: Sequence[T], brief: bool = False) -> list[R]:
        if brief or len(items) <= 1:
            return list(map(function, items))
        return list(side_by_side(function, items, self.threads))

    def progress(self) -> tuple[int, float] | None:
        with self._closing, suppress(duckdb.ConnectionException):
            if (percent := self._db.query_progress()) >= 0:
                return self._queries, percent / 100
        return None

    def all_pass(
        self, source: Stored, columns: Sequence[str], test: Callable[[str], str]
    ) -> Sequence[bool | None]:
        # Ids that repeat are tested once each. For any others, that would take twice as long.
        def passes(column: str) -> Any:
            cells = f"FROM {source.select(f'{column} AS cell')}"
            head = f"SELECT count(DISTINCT cell) < 0.9 * count(*) FROM ({cells} LIMIT {_HEAD_ROWS})"
            values = f"SELECT DISTINCT cell {cells}" if self.value(head) else cells
            return self.value(f"SELECT bool_and({test('cell')}) FROM ({values})")

        return list(map(passes, columns))

    def slices(self, view: str) -> list[str]:
        # Rows stay in their order, so a join can skip most of a file that is in the same order.
        rows = self.value(f"SELECT count(*) FROM {view}")
        if rows <= _JOINED_AT_ONCE:
            return [view]
        starts = self.rows(f"""
            SELECT min(first) FROM (
                SELECT min({ROW}) AS first, sum(count(*)) OVER (ORDER BY first) - count(*) AS before
                FROM {view} GROUP BY {ROW} >> {_BLOCK_BITS})
            GROUP BY before // {_JOINED_AT_ONCE} ORDER BY 1""")
        edges = [*(start for (start,) in starts), 2**63 - 1]
        return [f"(FROM {view} WHERE {ROW} >= {a} AND {ROW} < {b})" for a, b in pairwise(edges)]

    def may_repeat(self, view: str, columns: str) -> bool:
        return self.once(("repeats", view, columns), lambda: self._hashes_repeat(view, columns))

    def _hashes_repeat(self, view: str, columns: str) -> bool:
        """Whether two rows hash alike on `columns`. Sorting hashes is faster than grouping."""
        rows = self.value(f"SELECT count(*) FROM {view}")
        passes = -(-rows // _HASHES_AT_ONCE)
        for part in range(passes):
            hashes, filled = np.empty(rows // passes * 5 // 4 + BATCH_ROWS, np.uint64), 0
            hashed = f"(SELECT hash({columns}) AS h FROM {view})"
            for batch in self.arrow(f"FROM {hashed} WHERE (h >> 20) % {passes} = {part}"):
                start, filled = filled, filled + len(batch)
                # A part overflows only if many rows have one hash.
                if filled > len(hashes):
                    return True
                hashes[start:filled] = batch["h"].to_numpy()
            hashes[:filled].sort()
            if (hashes[: max(filled - 1, 0)] == hashes[1:filled]).any():
                return True
        return False
