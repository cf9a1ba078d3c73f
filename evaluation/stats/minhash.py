"""Tells whether two evaluations used the same rows, or some of the same, without keeping them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.base import as_arrays

_SAMPLED = 128
# One or two rows may look alike by accident.
_IN_COMMON = 3
_IDS = ("user_id", "request_id", "position", "item_id")


@dataclass(frozen=True)
class MinHashSketch:
    """A checksum of a table, and the smallest hashes of its rows' ids (Broder, 1997).

    `total` changes with any row or value. Rows in common hash alike, so two `sample`s overlap about
    as much as their tables do.
    """

    total: int = 0
    sample: tuple[int, ...] = ()

    def __add__(self, other: "MinHashSketch") -> "MinHashSketch":
        sample = sorted({*self.sample, *other.sample})[:_SAMPLED]
        return MinHashSketch((self.total + other.total) % 2**64, tuple(sample))

    def overlaps(self, other: "MinHashSketch") -> bool:
        return len(set(self.sample) & set(other.sample)) >= min(_IN_COMMON, len(self.sample) or 1)


def minhash_sketch(table: Table, values: Sequence[str]) -> MinHashSketch:
    """Sketch a table's ids and `values`. Neither row order nor file format changes the result."""
    if table.missing:
        return MinHashSketch()
    ids = [f"{column}::VARCHAR" for column in filter(table.has, _IDS)]
    ids += filter(table.has, ["timestamp"])
    columns = "".join(f", {sql.column(c)} AS v{n}" for n, c in enumerate(filter(table.has, values)))
    query = f"SELECT hash({', '.join(ids)}) AS h{columns} FROM {table.view}"
    return table.engine.reduce(query, _of_batches, MinHashSketch.__add__)


def _of_batches(batches: Iterator[Any]) -> MinHashSketch:
    found = MinHashSketch()
    for arrays in map(as_arrays, batches):
        mixed = hashes = arrays.pop("h")
        for values in arrays.values():
            # Single precision, since the last digit of a sum of events depends on their order.
            with np.errstate(over="ignore"):
                bits = values.astype(np.float32).view(np.uint32)
            mixed = (mixed ^ (mixed >> 29) ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        small = hashes[hashes < found.sample[-1]] if len(found.sample) == _SAMPLED else hashes
        total = (mixed ^ (mixed >> 32)).sum()
        found += MinHashSketch(int(total), tuple(np.unique(small)[:_SAMPLED].tolist()))
    return found
