"""Reads a table a key at a time, where each key's rows lie together as they usually do."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Indexes = NDArray[np.intp]

# Each takes eight bytes.
MOST_KEYS = 128_000_000
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ROWS_AT_ONCE = 400_000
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

    def fingerprints(self, items: Hashes) -> NDArray[np.uint32] | None:
        """A hash of each run's set of items. None if some run has an item twice."""
        # Half the digits sort in half the time, and seldom clash.
        halves, clash = items * _ODD, False
        halves >>= 32
        found = np.empty(len(self.starts), np.uint32)
        for runs, grid in self.grids(halves.astype(np.uint32)):
            grid.sort()
            clash |= repeats(grid)
            grid *= (mixed(np.arange(grid.shape[1], dtype=np.uint64)) >> 32 | 1).astype(np.uint32)
            found[runs] = grid.sum(axis=1, dtype=np.uint32)
        return None if clash and self.repeat(items) else found

    def least(self, values: NDArray[Any], n: int) -> Indexes:
        """Where the `n` least values of each run are, and any that equal the last of them."""
        limits = np.empty(len(self.starts), values.dtype)
        for runs, grid in self.grids(values):
            limits[runs] = np.sort(grid)[:, min(n, grid.shape[1]) - 1]
        return np.flatnonzero(values <= self.spread(limits))

    def order(self, values: NDArray[Any]) -> Indexes:
        """The indexes that sort each run."""
        found = np.empty(len(values), np.intp)
        for runs, grid in self.grids(values):
            starts = self.starts[runs, None]
            found[starts + np.arange(grid.shape[1])] = starts + np.argsort(grid)
        return found


def whole_runs(
    batches: Iterator[Any], keys_of: Callable[[Any], Hashes] = lambda rows: rows["key"].to_numpy()
) -> Iterator[tuple[Any, Runs]]:
    """Rows, and their runs of one key. A batch's last run waits for the next batch."""
    waiting = None
    for some in _gathered(batches):
        rows = pa.concat_batches([waiting, *some] if waiting else some)
        keys = keys_of(rows)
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


def _gathered(batches: Iterator[Any]) -> Iterator[list[Any]]:
    """A few at a time, since each step costs the same to start for few rows as for many."""
    some = []
    for batch in filter(len, batches):
        some.append(batch)
        if sum(map(len, some)) >= _ROWS_AT_ONCE:
            yield some
            some = []
    if some:
        yield some


def mixed(numbers: Hashes) -> Hashes:
    """Sums of these differ where sums of the numbers themselves may not."""
    spread = (numbers + _ODD) * _ODD
    return np.asarray((spread ^ spread >> 32) * _ODD)


def repeats(ordered: Hashes) -> bool:
    """Along the last axis."""
    return bool((ordered[..., 1:] == ordered[..., :-1]).any())
