"""The interface of a table engine. Every query is written in DuckDB's SQL."""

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
    """Convert an Arrow batch or table to numpy arrays by column."""
    return {column: batch[column].to_numpy(zero_copy_only=False) for column in batch.schema.names}


class Stored(NamedTuple):
    """An input table as it was read, under the user's own headers.

    `select` gives a view of expressions on those and on ROW. `file_types` has each file's own Arrow
    types, by header in lower case. `skipped` counts, by reason, the lines that held no row.
    """

    types: Mapping[str, str]
    select: Callable[[str], str]
    file_types: Sequence[Mapping[str, str]] = ()
    skipped: Mapping[str, int] = {}


class Engine(ABC):
    """Runs SQL and numpy functions on tables, and caches the results.

    A function that is given to an engine may run on another machine, so it must pickle.
    """

    # Whether max(value, n) gives the n largest.
    has_top_n = False
    # Whether a function of one column alone is worked out once for each value in its dictionary.
    keeps_dictionaries = False
    # Threads that a function may use. An engine that gives each core its own part leaves it at 1.
    threads = 1

    def __init__(self) -> None:
        self._names = (f"t{index}" for index in count())
        self._answers: dict[str, list[tuple[Any, ...]]] = {}
        self._results: dict[Hashable, Any] = {}
        # The names of materialised queries, oldest first.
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
        """Open Parquet files as one table. `by_file` adds columns with one value for each file."""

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
        """Yield a query's rows in bounded memory. Any other query may end the stream."""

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
        """Map a query's Arrow batches through `function`, and return the result's name."""

    @abstractmethod
    def shards(
        self, sql: str, by: str, prepare: Callable[[Arrays], T]
    ) -> Callable[[Callable[[T], Any]], list[Any]]:
        """Partition a query's rows on `by`, and return a `map` over the prepared partitions."""

    @abstractmethod
    def each(self, function: Callable[[T], R], items: Sequence[T], brief: bool = False) -> list[R]:
        """Call `function` on the items in parallel. `brief` calls are not worth threads."""

    @abstractmethod
    def progress(self) -> tuple[int, float] | None:
        """The number of the running query, and the share of it done. Any thread may ask."""

    def may_repeat(self, view: str, columns: str) -> bool:
        """Whether two rows may agree on `columns`. True if the engine cannot tell quickly."""
        return True

    def all_pass(
        self, source: Stored, columns: Sequence[str], test: Callable[[str], str]
    ) -> Sequence[bool | None]:
        """For each column, whether all its values meet the SQL of `test`. None if it has none."""
        tested = source.select(", ".join(f"{test(c)} AS c{n}" for n, c in enumerate(columns)))
        everywhere = ", ".join(f"bool_and(c{n})" for n in range(len(columns)))
        return self.row(f"SELECT {everywhere} FROM {tested}")

    def slices(self, view: str) -> list[str]:
        """Split `view` into queries, each small enough to join without spilling to disk."""
        return [view]

    def view(self, sql: str) -> str:
        """Name a query without running it. The same query keeps its name, and so its cache."""
        if sql not in self._views:
            self._views[sql] = self.define(sql)
        return self._views[sql]

    def store(self, sql: str) -> str:
        """Materialise a query, once however often it is asked for, and return its name."""
        return self.once(sql, lambda: self.keep(sql))

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Call `compute` the first time that this key is given, and return its cached result."""
        if key not in self._results:
            self._results[key] = compute()
        result: T = self._results[key]
        return result

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Release, at the end of the block, everything that was stored or cached within it."""
        results, held = dict(self._results), set(self._held)
        yield
        self._results = results
        for name in [name for name in reversed(self._held) if name not in held]:
            self.release(name)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Return the rows of a query with a small result. They are cached: tables never change."""
        if sql not in self._answers:
            self._answers[sql] = self.run(sql)
        return self._answers[sql]

    def row(self, sql: str) -> tuple[Any, ...]:
        return self.rows(sql)[0]

    def value(self, sql: str) -> Any:
        return self.row(sql)[0]
