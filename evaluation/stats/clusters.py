"""Sums per user, so that memory does not grow with rows and errors allow for repeat visits."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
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

Indexed = Iterator[tuple[NDArray[np.intp], Arrays]]
Summaries = dict[Any, Any]


def cluster_unit(logs: Table) -> str:
    """What is taken as independent: "user", "request" or "row"."""
    return "user" if logs.has("user_id") else "request" if logs.has("request_id") else "row"


def cluster_label(logs: Table) -> str | None:
    """SQL for a row's cluster. Rows with no id at all count as one, which is the safe side."""
    labels = {"user_id": "user_id::VARCHAR", "request_id": "'request ' || request_id"}
    parts = [label for column, label in labels.items() if logs.has(column)]
    return f"coalesce({', '.join(parts)}, 'without id')" if parts else None


def group_of(logs: Table, groups: int) -> str:
    """SQL for a row's group of clusters, from 0."""
    return f"(hash({cluster_label(logs) or ROW}) % {groups})::BIGINT"


class Clusters:
    """Gives a log's rows, with the index of each row's cluster, to a function that sums them."""

    def __init__(self, logs: Table) -> None:
        self.logs, self._engine, self._sampled = logs, logs.engine, logs.has("sampling_weight")
        self._known: NDArray[np.uint64] | None = None
        if label := cluster_label(logs):
            self._hash = f"hash({label})"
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
        self, view: str, columns: Mapping[str, str], function: Callable[[Indexed], Summaries]
    ) -> Summaries:
        """`function` gets batches of `columns` (name: SQL) from a view of the log.

        It may get any part of the rows, so each of its results must merge with another by `+`.
        A log that was sampled also gives "s", the number of impressions that each row stands for.
        """
        columns = {**columns, **({"s": "sampling_weight"} if self._sampled else {})}
        selected = "".join(f", {expression} AS {key}" for key, expression in columns.items())
        known, size = self._known, self.size

        def indexed(batch: Any) -> tuple[NDArray[np.intp], Arrays]:
            arrays = as_arrays(batch)
            index = arrays["h"] % size if known is None else np.searchsorted(known, arrays["h"])
            return index.astype(np.intp), arrays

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
        self, clusters: NDArray[np.intp], terms: Mapping[str, Any], times: Array | None
    ) -> None:
        np.add.at(self._sums["n"], clusters, 1.0 if times is None else times)
        for key, values in terms.items():
            repeated = values if times is None else values * times
            np.add.at(self._sums[key], clusters, np.asarray(repeated, np.float64))

    def __add__(self, other: "Accumulator") -> "Accumulator":
        both = Accumulator(self._clusters, self._size // self._clusters)
        for key, values in (*self._sums.items(), *other._sums.items()):
            both._sums[key] += values
        return both

    def sums(self, group: int = 0) -> dict[str, Array]:
        """The sums of the clusters that have rows."""
        part = slice(group * self._clusters, (group + 1) * self._clusters)
        used = self._sums["n"][part] > 0
        return {key: values[part][used] for key, values in self._sums.items()}
