"""Reads a table a key at a time, where each key's rows lie together as they usually do."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Indexes = NDArray[np.intp]

# Each takes eight bytes.
MOST_KEYS = 128_000_000
_SHORT_RUN, _LONGEST_RUN = 8, 1_000_000


class Runs:
    """Stretches of rows, one after another.

    Those of one size are sorted as the rows of a grid, which is twenty times as fast as one sort.
    """

    def __init__(self, starts: Indexes, rows: int) -> None:
        self.starts, self.sizes = starts, np.diff(starts, append=rows)

    def spread(self, by_run: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_run, self.sizes)

    def grids(self, values: NDArray[Any]) -> Iterator[tuple[Indexes, NDArray[Any]]]:
        """For each size, which runs have it, and their values with a row for each run."""
        if (self.sizes == self.sizes[0]).all():
            yield np.arange(len(self.sizes)), values.reshape(len(self.sizes), -1)
            return
        by_size = np.argsort(self.sizes, kind="stable")
        for runs in np.split(by_size, np.flatnonzero(np.diff(self.sizes[by_size])) + 1):
            yield runs, values[self.starts[runs, None] + np.arange(self.sizes[runs[0]])]

    def repeat(self, items: Hashes) -> bool:
        """Whether some run has an item twice."""
        for _, grid in self.grids(items):
            if grid.shape[1] > _SHORT_RUN:
                found = repeats(np.sort(grid))
            else:
                columns = grid.T.copy()
                found = any((columns[n:] == columns[:-n]).any() for n in range(1, len(columns)))
            if found:
                return True
        return False

    def nth_least(self, values: NDArray[Any], n: int) -> NDArray[Any]:
        """From 1. A shorter run gives its largest."""
        found = np.empty(len(self.starts), values.dtype)
        for runs, grid in self.grids(values):
            place = min(n, grid.shape[1]) - 1
            found[runs] = np.partition(grid, place)[:, place]
        return found

    def order(self, values: NDArray[Any]) -> Indexes:
        """The indexes that sort each run."""
        found = np.empty(len(values), np.intp)
        for runs, grid in self.grids(values):
            starts = self.starts[runs, None]
            found[starts + np.arange(grid.shape[1])] = starts + np.argsort(grid)
        return found


def whole_runs(batches: Iterator[Any]) -> Iterator[tuple[Any, Runs]]:
    """Rows, and their runs of one `key`. A batch's last run waits for the next batch."""
    waiting = None
    for batch in filter(len, batches):
        rows = pa.concat_batches([waiting, batch]) if waiting else batch
        keys = rows["key"].to_numpy()
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        last = starts[-1]
        # A run that long is given up on, to bound the memory: in parts, its key repeats.
        if len(rows) - last > _LONGEST_RUN:
            waiting = None
            yield rows, Runs(starts, len(rows))
            continue
        waiting = rows.slice(last)
        if last:
            yield rows.slice(0, last), Runs(starts[:-1], last)
    if waiting:
        yield waiting, Runs(np.zeros(1, np.intp), len(waiting))


def repeats(ordered: Hashes) -> bool:
    """Along the last axis."""
    return bool((ordered[..., 1:] == ordered[..., :-1]).any())
