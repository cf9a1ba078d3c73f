"""The table engine: DuckDB joins and counts, and streams the rest to numpy in batches."""

import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import duckdb
import numpy as np
from numpy.typing import NDArray

BATCH_ROWS = 262_144
_HASHES_AT_ONCE = 64_000_000
DEFAULT_MEMORY = "2GB"
_LIMITS = {"ABGATE_THREADS": "threads", "ABGATE_MEMORY": "memory_limit"}


def quoted(identifier: str) -> str:
    """A column name, quoted for SQL."""
    return '"' + identifier.replace('"', '""') + '"'


def text(value: object) -> str:
    """A value as an SQL string literal."""
    return "'" + str(value).replace("'", "''") + "'"


def number(value: float) -> str:
    """A float as an SQL literal that keeps every digit."""
    return f"{text(float(value))}::DOUBLE"


class Engine:
    """One in-memory database that spills to a temporary folder and never uses the network."""

    def __init__(self) -> None:
        self._spill = TemporaryDirectory(prefix="abgate-")
        limits: dict[str, Any] = {"memory_limit": DEFAULT_MEMORY} | {
            setting: os.environ[variable]
            for variable, setting in _LIMITS.items()
            if os.environ.get(variable)
        }
        self._db = duckdb.connect(
            config={
                **limits,
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": self._spill.name,
            }
        )
        self._db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._names = (f"t{index}" for index in count())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()
        self._spill.cleanup()

    def register(self, frame: object) -> str:
        """Make a pandas frame or Arrow table queryable, and return its name."""
        view = next(self._names)
        self._db.register(view, frame)
        return view

    def view(self, sql: str) -> str:
        """Name a query without running it."""
        view = next(self._names)
        self._db.execute(f"CREATE TEMP VIEW {view} AS {sql}")
        return view

    def store(self, sql: str) -> str:
        """Run a query once, keep its rows, and return their name."""
        table = next(self._names)
        self._db.execute(f"CREATE TEMP TABLE {table} AS {sql}")
        return table

    def scratch_file(self) -> Path:
        """A path that is removed with the engine."""
        return Path(self._spill.name, next(self._names))

    def types(self, view: str) -> dict[str, str]:
        return {column: kind for column, kind, *_ in self.rows(f"DESCRIBE {view}")}

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._db.execute(sql).fetchall()

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def value(self, sql: str) -> Any:
        return self.row(sql)[0]

    def arrow(self, sql: str, batch_rows: int = BATCH_ROWS) -> Any:
        """The query as a stream of Arrow batches. Any other query on this engine ends it."""
        return self._db.sql(sql).to_arrow_reader(batch_rows)

    def batches(self, sql: str) -> Iterator[dict[str, NDArray[Any]]]:
        return map(_as_arrays, self.arrow(sql))

    def may_repeat(self, view: str, columns: str) -> bool:
        """False only if no two rows agree on `columns`. Sorting hashes is faster than grouping."""
        rows = self.value(f"SELECT count(*) FROM {view}")
        passes = -(-rows // _HASHES_AT_ONCE)
        for part in range(passes):
            hashes, filled = np.empty(rows // passes * 5 // 4 + BATCH_ROWS, np.uint64), 0
            hashed = f"(SELECT hash({columns}) AS h FROM {view})"
            for batch in self.batches(f"FROM {hashed} WHERE (h >> 20) % {passes} = {part}"):
                start, filled = filled, filled + len(batch["h"])
                # A part overflows only if many rows have one hash.
                if filled > len(hashes):
                    return True
                hashes[start:filled] = batch["h"]
            hashes[:filled].sort()
            if (hashes[: max(filled - 1, 0)] == hashes[1:filled]).any():
                return True
        return False

    def arrays(self, sql: str) -> dict[str, NDArray[Any]]:
        return _as_arrays(self.arrow(sql).read_all())


def _as_arrays(batch: Any) -> dict[str, NDArray[Any]]:
    return {column: batch[column].to_numpy(zero_copy_only=False) for column in batch.schema.names}
