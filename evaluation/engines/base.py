"""What the science needs of a table engine. Every query is written in DuckDB's SQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from numpy.typing import NDArray

BATCH_ROWS = 200_000

T = TypeVar("T")
R = TypeVar("R")
Arrays = dict[str, NDArray[Any]]


def as_arrays(batch: Any) -> Arrays:
    return {column: batch[column].to_numpy(zero_copy_only=False) for column in batch.schema.names}


class Stored(NamedTuple):
    """Rows under the user's own headers. `select` gives a view of expressions on them and ROW.

    `file_types` has each file's own Arrow types, by header in lower case. `skipped` counts, by
    reason, the lines that held no row.
    """

    types: Mapping[str, str]
    select: Callable[[str], str]
    file_types: Sequence[Mapping[str, str]] = ()
    skipped: Mapping[str, int] = {}


class Engine(ABC):
    """A function that is given to an engine may run on another machine, so it must pickle."""

    # Whether max(value, n) gives the n largest.
    has_top_n = False
    # Whether a function of one column alone is worked out once for each value in its dictionary.
    keeps_dictionaries = False
    # How many a function may use. An engine that gives each core its own part leaves it at 1.
    threads = 1

    def __init__(self) -> None:
        self._names = (f"t{index}" for index in count())
        self._answers: dict[str, list[tuple[Any, ...]]] = {}
        self._results: dict[Hashable, Any] = {}
        # The names of what takes room, in the order of making.
        self._held: list[str] = []
        self._views: dict[str, str] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def parquet(
        self, paths: Sequence[Path], by_file: Mapping[str, Sequence[str | None]] | None = None
    ) -> Stored:
        """The files as one table. `by_file` adds columns that have one value for each file."""

    @abstractmethod
    def define(self, sql: str) -> str:
        """Name a query without running it."""

    @abstractmethod
    def keep(self, sql: str) -> str:
        """Run a query, keep its rows, and return their name."""

    @abstractmethod
    def release(self, name: str) -> None:
        """Free the room that kept rows take. Their name still works, by running the query."""

    @abstractmethod
    def types(self, view: str) -> dict[str, str]: ...

    @abstractmethod
    def run(self, sql: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def stream(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """Rows in bounded memory. Any other query on this engine may end the stream."""

    @abstractmethod
    def arrays(self, sql: str) -> Arrays: ...

    @abstractmethod
    def reduce(
        self, sql: str, summarise: Callable[[Iterator[Any]], T], merge: Callable[[T, T], T]
    ) -> T:
        """Summarise the Arrow batches of each part of the rows, and merge the summaries."""

    @abstractmethod
    def transform(
        self, sql: str, function: Callable[[Iterator[Any]], Iterator[Any]], schema: Any
    ) -> str:
        """A view of the Arrow batches that `function` makes from those of the query."""

    @abstractmethod
    def shards(
        self, sql: str, by: str, prepare: Callable[[Arrays], T]
    ) -> Callable[[Callable[[T], Any]], list[Any]]:
        """A way to call a function on each part of the rows. Those equal in `by` stay together."""

    @abstractmethod
    def each(self, function: Callable[[T], R], items: Sequence[T], brief: bool = False) -> list[R]:
        """Side by side. Threads would only hinder each other at calls that are `brief`."""

    @abstractmethod
    def progress(self) -> tuple[int, float] | None:
        """The number of the running query, and the share of it done. For any thread to ask."""

    def may_repeat(self, view: str, columns: str) -> bool:
        """False only if no two rows agree on `columns`, for an engine that can tell quickly."""
        return True

    def all_pass(
        self, source: Stored, columns: Sequence[str], test: Callable[[str], str]
    ) -> Sequence[bool | None]:
        """For each column, whether all its values meet the SQL of `test`. None if it has none."""
        tested = source.select(", ".join(f"{test(c)} AS c{n}" for n, c in enumerate(columns)))
        everywhere = ", ".join(f"bool_and(c{n})" for n in range(len(columns)))
        return self.row(f"SELECT {everywhere} FROM {tested}")

    def slices(self, view: str) -> list[str]:
        """The rows of `view` as queries, each small enough to join without spilling to disk."""
        return [view]

    def view(self, sql: str) -> str:
        """The same query keeps its name, so that what was computed on it is not computed again."""
        if sql not in self._views:
            self._views[sql] = self.define(sql)
        return self._views[sql]

    def store(self, sql: str) -> str:
        """The name of the query's rows, which are computed only the first time."""
        return self.once(sql, lambda: self.keep(sql))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What `compute` gave when it was first called for this key."""
        if key not in self._results:
            self._results[key] = compute()
        result: T = self._results[key]
        return result

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is stored within it is released at its end."""
        results, held = dict(self._results), set(self._held)
        yield
        self._results = results
        for name in [name for name in reversed(self._held) if name not in held]:
            self.release(name)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """A small result. Tables never change, so a query that is asked again is not run again."""
        if sql not in self._answers:
            self._answers[sql] = self.run(sql)
        return self._answers[sql]

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def value(self, sql: str) -> Any:
        return self.row(sql)[0]
