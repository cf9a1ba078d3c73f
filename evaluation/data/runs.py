"""Reads a table a key at a time, where each key's rows lie together as they usually do."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evaluation.engines.base import BATCH_ROWS

Hashes = NDArray[np.uint64]
Starts = NDArray[np.intp]

# Each takes eight bytes.
MOST_KEYS = 128_000_000
_SHORT_RUN = 8


def whole_runs(batches: Iterator[Any]) -> Iterator[tuple[Any, Starts]]:
    """Rows, and where each run of one `key` starts. A batch's last run waits for the next batch."""
    waiting = None
    for batch in filter(len, batches):
        rows = pa.concat_batches([waiting, batch]) if waiting else batch
        keys = rows["key"].to_numpy()
        starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        last = starts[-1]
        # A run that long is given up on, to bound the memory: in parts, its key repeats.
        if len(rows) - last > 4 * BATCH_ROWS:
            waiting = None
            yield rows, starts
            continue
        waiting = rows.slice(last)
        if last:
            yield rows.slice(0, last), starts[:-1]
    if waiting:
        yield waiting, np.zeros(1, np.intp)


def repeats_in_runs(pairs: Hashes, starts: Starts) -> bool:
    """`pairs` are hashes of key and item."""
    longest = np.diff(starts, append=len(pairs)).max()
    if longest > _SHORT_RUN:
        return repeats(np.sort(pairs))
    return any((pairs[gap:] == pairs[:-gap]).any() for gap in range(1, longest))


def repeats(ordered: Hashes) -> bool:
    return bool((ordered[1:] == ordered[:-1]).any())
