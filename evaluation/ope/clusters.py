"""Sums per user, so that memory does not grow with rows and errors allow for repeat visits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluation.intervals import Array
from evaluation.tables import Table, name

# Beyond this many, clusters share buckets by hash. Merging independent clusters is harmless.
MAX_CLUSTERS = 65_536

Batch = Mapping[str, NDArray[Any]]


def cluster_unit(logs: Table) -> str:
    """What is taken as independent: "user", "request" or "row"."""
    return "user" if logs.has("user_id") else "request" if logs.has("request_id") else "row"


def cluster_label(logs: Table) -> str | None:
    """SQL for a row's cluster. Rows with no id at all count as one, which is the safe side."""
    parts = ["user_id::VARCHAR"] * logs.has("user_id")
    parts += ["'request ' || request_id"] * logs.has("request_id")
    return f"coalesce({', '.join(parts)}, 'without id')" if parts else None


class Clusters:
    """Streams a log's rows with the index of each row's cluster."""

    def __init__(self, logs: Table) -> None:
        self._engine, self._sampled = logs.engine, logs.has("sampling_weight")
        self._known: NDArray[np.uint64] | None = None
        if label := cluster_label(logs):
            self._hash = f"hash({label})"
            units = self._engine.value(f"SELECT approx_count_distinct({label}) FROM {logs.view}")
            if units <= MAX_CLUSTERS:
                sql = f"SELECT DISTINCT {self._hash} AS h FROM {logs.view} ORDER BY h"
                self._known = self._engine.arrays(sql)["h"]
        elif logs.count() <= MAX_CLUSTERS:
            self._hash = "(row_number() OVER ())::UBIGINT"
        else:
            # By content and not by place, so that the order of the rows changes nothing.
            cells = (f"{name(column)}::VARCHAR" for column in logs.types)
            content = f"hash({', '.join(cells)})"
            self._hash = f"hash({content} || '/' || row_number() OVER (PARTITION BY {content}))"
        self.size = MAX_CLUSTERS if self._known is None else len(self._known)

    def stream(self, view: str, columns: Mapping[str, str]) -> Iterator[tuple[Any, Batch]]:
        """Batches of `columns` (name: SQL) from a view of the log, with their cluster indexes.

        A log that was sampled also gives "s", the number of impressions that each row stands for.
        """
        columns = {**columns, **({"s": "sampling_weight"} if self._sampled else {})}
        selected = "".join(f", {sql} AS {key}" for key, sql in columns.items())
        for batch in self._engine.batches(f"SELECT {self._hash} AS h{selected} FROM {view}"):
            if self._known is None:
                yield (batch["h"] % MAX_CLUSTERS).astype(np.intp), batch
            else:
                yield np.searchsorted(self._known, batch["h"]), batch


class Accumulator:
    """Named sums per cluster. With groups, a row's index is group * clusters + cluster."""

    def __init__(self, clusters: int, groups: int = 1) -> None:
        self._clusters, self._size = clusters, clusters * groups
        self._sums: dict[str, Array] = defaultdict(lambda: np.zeros(self._size))

    def add(
        self, clusters: NDArray[np.intp], terms: Mapping[str, Any], times: Array | None
    ) -> None:
        self._sums["n"] += np.bincount(clusters, times, self._size)
        for key, values in terms.items():
            repeated = values if times is None else values * times
            self._sums[key] += np.bincount(clusters, repeated, self._size)

    def sums(self, group: int = 0) -> dict[str, Array]:
        """The sums of the clusters that have rows."""
        part = slice(group * self._clusters, (group + 1) * self._clusters)
        used = self._sums["n"][part] > 0
        return {key: values[part][used] for key, values in self._sums.items()}
