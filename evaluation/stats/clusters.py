"""Sums per user, so that memory does not grow with rows and errors allow for repeat visits.

The error is the leave-one-out jackknife's, with Student's t on (sum n)² / sum n² - 1 degrees of
freedom, n being each cluster's rows. Beyond 65,536, clusters are merged by hash. A cluster counts
for at most ten times the rows that its rewards, and one more, would stand for, so a crawler that
never clicks has no say in a lift.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluation.data.schemas import NUMBERING
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.base import Arrays, T, as_arrays
from evaluation.engines.sql import ROW
from evaluation.stats.intervals import Array

# Beyond this many, clusters share buckets by hash. Merging independent clusters is harmless.
MAX_CLUSTERS = 65_536
_WORTH_A_RUN = 3


class Batch:
    """Rows of a log as named arrays, with the cluster of each.

    The rows of a list lie together and have one user, so each such run is summed first.
    """

    def __init__(
        self,
        arrays: Arrays,
        hashes: NDArray[Any],
        by: Sequence[NDArray[Any]],
        known: NDArray[np.uint64] | None,
        clusters: int,
    ) -> None:
        self.arrays, self.rows, self.clusters = arrays, len(hashes), clusters
        differs = np.logical_or.reduce([each[1:] != each[:-1] for each in (hashes, *by)])
        self._starts: slice | NDArray[np.intp] = slice(None)
        if np.count_nonzero(differs) * _WORTH_A_RUN < len(differs):
            self._starts = np.r_[0, np.flatnonzero(differs) + 1]
            self._sizes = np.diff(self._starts, append=self.rows)
        hashes = self.of_runs(hashes)
        found = hashes % clusters if known is None else np.searchsorted(known, hashes)
        self.cluster_of_runs: NDArray[np.intp] = found.astype(np.intp)

    def of_runs(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each run's value, in a column that it was made `by`."""
        return values[self._starts]

    def to_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each row's value, from that of its run."""
        if isinstance(self._starts, slice):
            return values
        return np.repeat(values, self._sizes)

    def run_totals(self, values: Any) -> Array:
        """The sum of each run."""
        by_row = np.broadcast_to(np.asarray(values, np.float64), self.rows)
        if isinstance(self._starts, slice):
            return by_row
        if by_row.strides == (0,):
            return np.asarray(by_row[0] * self._sizes)
        return np.add.reduceat(by_row, self._starts)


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
        self._engine = logs.engine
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

    def reduce(
        self,
        view: str,
        columns: Mapping[str, str],
        by: Sequence[str],
        summarise: Callable[[Iterator[Batch]], T],
        merge: Callable[[T, T], T],
    ) -> T:
        """Give batches of a view of the log, `l`, to `summarise`, and merge what it returns.

        `columns` has the SQL of what it reads, by name. `by` names those that it groups by.
        """
        selected = "".join(f", {column} AS c{n}" for n, column in enumerate(columns.values()))
        known, size = self._known, self.size

        def indexed(rows: Any) -> Batch:
            read = as_arrays(rows)
            arrays = {column: read[f"c{n}"] for n, column in enumerate(columns)}
            return Batch(arrays, read["h"], [arrays[column] for column in by], known, size)

        return self._engine.reduce(
            f"SELECT {self._hash} AS h{selected} FROM {view} l",
            lambda batches: summarise(map(indexed, batches)),
            merge,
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
