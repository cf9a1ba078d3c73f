"""Sums per user, so that memory does not grow with rows and errors allow for repeat visits."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluation.data.schemas import NUMBERING
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.base import Arrays, as_arrays
from evaluation.engines.sql import ROW
from evaluation.stats.intervals import Array

# Beyond this many, clusters share buckets by hash. Merging independent clusters is harmless.
MAX_CLUSTERS = 65_536
_WORTH_A_RUN = 3


class Index:
    """The cluster of each row of a batch, or of each run of its rows.

    The rows of a list lie together and have one user, so they are summed first.
    """

    def __init__(self, hashes: NDArray[Any], find: Callable[[Any], Any], by: Sequence[Any]) -> None:
        differs = np.logical_or.reduce([each[1:] != each[:-1] for each in (hashes, *by)])
        self._starts: slice | NDArray[np.intp] = slice(None)
        if np.count_nonzero(differs) * _WORTH_A_RUN < len(differs):
            self._starts = np.r_[0, np.flatnonzero(differs) + 1]
        self.clusters: NDArray[np.intp] = find(self.of_runs(hashes)).astype(np.intp)
        self._rows = len(hashes)
        self._totals: dict[int, tuple[Any, Array]] = {}

    def of_runs(self, values: NDArray[Any]) -> NDArray[Any]:
        """For a column that it was made `by`."""
        return values[self._starts]

    def totals(self, values: Any) -> Array:
        """Several sums often have a term in common, which is then added up once."""
        if isinstance(self._starts, slice):
            return np.asarray(values, np.float64)
        if id(values) not in self._totals:
            by_row = np.broadcast_to(np.asarray(values, np.float64), self._rows)
            # Kept with its totals, so that no other array can take its id.
            self._totals[id(values)] = values, np.add.reduceat(by_row, self._starts)
        return self._totals[id(values)][1]


Indexed = Iterator[tuple[Index, Arrays]]
Summaries = dict[Any, Any]


def cluster_unit(logs: Table) -> str:
    """What is taken as independent: "user", "request" or "row"."""
    return "user" if logs.has("user_id") else "request" if logs.has("request_id") else "row"


def cluster_label(logs: Table) -> str | None:
    """SQL for a row's cluster. Rows with no id at all count as one, which is the safe side."""
    labels = {"user_id": "user_id::VARCHAR", "request_id": "'request ' || request_id"}
    parts = [label for column, label in labels.items() if logs.has(column)]
    return f"coalesce({', '.join(parts)}, 'without id')" if parts else None


def cluster_hash(logs: Table) -> str:
    """SQL for the hash of a row's label, or of its number if it has none."""
    hashed = f"hash({cluster_label(logs) or ROW})"
    if not (logs.has("user_id") and logs.engine.keeps_dictionaries):
        return hashed
    # The same value, in half the time.
    return f"CASE WHEN user_id IS NULL THEN {hashed} ELSE hash(user_id::VARCHAR) END"


def group_of(logs: Table, groups: int) -> str:
    """SQL for a row's group of clusters, from 0."""
    return f"({cluster_hash(logs)} % {groups})::BIGINT"


class Clusters:
    """Gives a log's rows, with the index of each row's cluster, to a function that sums them."""

    def __init__(self, logs: Table) -> None:
        self.logs, self._engine, self._sampled = logs, logs.engine, logs.has("sampling_weight")
        self._known: NDArray[np.uint64] | None = None
        if label := cluster_label(logs):
            self._hash = cluster_hash(logs)
            self._known = self._engine.once(
                ("clusters", logs.view, label), partial(_few_hashes, logs, label)
            )
        elif logs.count() <= MAX_CLUSTERS:
            self._hash = f"row_number() OVER (ORDER BY {ROW})"
        else:
            # By content and not by place, so that the order of the rows changes nothing.
            # A propensity may be computed, and its last digit then depends on that order too.
            given = {
                column: kind
                for column, kind in logs.types.items()
                if column not in ("propensity", *NUMBERING) and not column.startswith("abgate: ")
            }
            cells = (
                f"{sql.column(c)}::VARCHAR" if kind == "BIGINT" else sql.column(c)
                for c, kind in given.items()
            )
            content = f"hash({', '.join(cells)})"
            copy = f"row_number() OVER (PARTITION BY {content} ORDER BY propensity)"
            self._hash = f"hash({content} || '/' || {copy})"
        self.size = MAX_CLUSTERS if self._known is None else len(self._known)

    def summarise(
        self,
        view: str,
        columns: Mapping[str, str],
        function: Callable[[Indexed], Summaries],
        by: Sequence[str] = (),
    ) -> Summaries:
        """`function` gets batches of `columns` (name: SQL) from a view of the log.

        It may get any part of the rows, so each of its results must merge with another by `+`.
        A log that was sampled also gives "s", the number of impressions that each row stands for.
        `by` are the columns that it groups by.
        """
        columns = {**columns, **({"s": "sampling_weight"} if self._sampled else {})}
        # Two columns with the same SQL are read once.
        names = {expression: key for key, expression in columns.items()}
        selected = "".join(f", {expression} AS {key}" for expression, key in names.items())
        known, size = self._known, self.size

        def find(hashes: NDArray[np.uint64]) -> NDArray[Any]:
            return hashes % size if known is None else np.searchsorted(known, hashes)

        def indexed(batch: Any) -> tuple[Index, Arrays]:
            read = as_arrays(batch)
            arrays = {key: read[names[expression]] for key, expression in columns.items()}
            return Index(read["h"], find, [arrays[key] for key in by]), arrays

        return self._engine.reduce(
            f"SELECT {self._hash} AS h{selected} FROM {view}",
            lambda batches: function(map(indexed, batches)),
            lambda ours, theirs: {key: ours[key] + theirs[key] for key in ours},
        )


def _few_hashes(logs: Table, label: str) -> NDArray[np.uint64] | None:
    """The clusters' hashes in order, unless there are too many."""
    # The rough count only saves work: the exact one decides, so that engines agree.
    ids = f"{cluster_unit(logs)}_id"
    roughly = logs.engine.value(f"SELECT approx_count_distinct({ids}) FROM {logs.view}")
    if roughly > 4 * MAX_CLUSTERS:
        return None
    labels = f"SELECT DISTINCT {label} AS label FROM {logs.view} LIMIT {MAX_CLUSTERS + 1}"
    hashes = logs.engine.arrays(f"SELECT hash(label) AS h FROM ({labels})")["h"]
    return np.sort(hashes) if len(hashes) <= MAX_CLUSTERS else None


class Accumulator:
    """Named sums per cluster. With groups, a row's index is group * clusters + cluster."""

    def __init__(self, clusters: int, groups: int = 1) -> None:
        self._clusters, self._size = clusters, clusters * groups
        self._sums: dict[str, Array] = defaultdict(partial(np.zeros, self._size))

    def add(
        self, index: Index, terms: Mapping[str, Any], times: Array | None, groups: Any = None
    ) -> None:
        cells = index.clusters
        if groups is not None:
            cells = cells + index.of_runs(groups).astype(np.intp) * self._clusters
        for key, values in {"n": 1.0, **terms}.items():
            repeated = values if times is None else values * times
            np.add.at(self._sums[key], cells, index.totals(repeated))

    def __add__(self, other: "Accumulator") -> "Accumulator":
        both = Accumulator(self._clusters, self._size // self._clusters)
        for key, values in (*self._sums.items(), *other._sums.items()):
            both._sums[key] += values
        return both

    def sums(self, group: int = 0) -> dict[str, Array]:
        """The sums of the clusters that have rows."""
        part = slice(group * self._clusters, (group + 1) * self._clusters)
        used = np.flatnonzero(self._sums["n"][part] > 0)
        return {key: values[part][used] for key, values in self._sums.items()}
