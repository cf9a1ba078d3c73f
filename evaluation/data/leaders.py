"""Finds each key's best items in one pass, and clears the table of repeats on the way.

It needs each key's rows to lie together. Any other table is left to the queries.
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evaluation.data.runs import MOST_KEYS, Runs, repeats, whole_runs
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine
from evaluation.engines.sql import ROW

_ODD = np.uint64(0x9E3779B97F4A7C15)
# So that the checks and the usual metrics share one pass.
_LEAST_DEPTH = 10


class Leaders(NamedTuple):
    """`view` has the best items, with their `place` from 1, and their key's number of `peers`.

    Its ROW numbers its own rows. Tables with the same items under the same keys have the same
    `contents`.
    """

    view: str
    contents: int


class _Irregular(Exception):
    """A key's rows lie apart, an item repeats, or a score is missing."""


def leaders(lists: Table, depth: int | None = 1) -> Leaders | None:
    """Down to `depth` at least. None unless each key's rows lie together, with no item twice."""
    engine, depth = lists.engine, max(depth or sys.maxsize, _LEAST_DEPTH)
    if not (isinstance(engine, DuckEngine) and lists.keys):
        return None
    kept = sql.columns([*lists.keys, "item_id", *filter(lists.has, ["score", "rank"])])
    hashes = f"hash({sql.columns(lists.keys)}) AS key, hash(item_id) AS item"
    query = f"SELECT {kept}, {hashes} FROM {lists.view}"

    def found() -> Leaders | None:
        added = f"0::BIGINT AS {ROW}, 0::BIGINT AS place, 0::BIGINT AS peers"
        schema = engine.arrow(f"SELECT {kept}, {added} FROM {lists.view} LIMIT 0").schema
        contents: list[int] = []
        try:
            view = engine.transform(query, partial(_of_batches, schema, depth, contents), schema)
        except _Irregular:
            return None
        return Leaders(view, sum(contents) % 2**64)

    return engine.once((query, depth), found)


def _of_batches(
    schema: Any, depth: int, contents: list[int], batches: Iterator[Any]
) -> Iterator[Any]:
    seen, count, made = [np.empty(0, np.uint64)], 0, 0
    for rows, runs in whole_runs(batches):
        keys, items = rows["key"].to_numpy()[runs.starts], rows["item"].to_numpy()
        seen.append(np.sort(keys))
        count += len(keys)
        if count > MOST_KEYS or repeats(seen[-1]) or runs.repeat(items):
            raise _Irregular
        # The constant keeps an item whose hash is 0 from counting for nothing.
        mixed = (np.add.reduceat(items + _ODD, runs.starts) ^ keys) * _ODD
        contents.append(int(((mixed ^ (mixed >> 32)) * _ODD).sum()))
        chosen, best = _best_first(rows, runs, depth)
        places = np.arange(len(chosen)) - best.spread(best.starts) + 1
        within = places <= depth
        columns = rows.select(schema.names[:-3]).take(chosen[within]).columns
        peers = best.spread(runs.sizes)[within]
        numbers = np.arange(made, made := made + len(peers))
        yield pa.record_batch([*columns, numbers, places[within], peers], schema=schema)
    (keys := np.concatenate(seen)).sort()
    if repeats(keys):
        raise _Irregular


def _best_first(rows: Any, runs: Runs, depth: int) -> tuple[NDArray[np.intp], Runs]:
    """At least the best `depth` rows of each run, in order, and the runs that they make."""
    is_ranked = "rank" in rows.schema.names
    merits = rows["rank" if is_ranked else "score"].to_numpy(zero_copy_only=False)
    demerits = merits if is_ranked else -merits
    if np.isnan(demerits.min()):
        raise _Irregular
    chosen = np.flatnonzero(demerits <= runs.spread(runs.nth_least(demerits, depth)))
    best = Runs(chosen.searchsorted(runs.starts), len(chosen))
    chosen = chosen[best.order(demerits[chosen])]
    run, demerits = best.spread(runs.starts), demerits[chosen]
    equal = (demerits[1:] == demerits[:-1]) & (run[1:] == run[:-1])
    if len(tied := np.flatnonzero(np.r_[equal, False] | np.r_[False, equal])):
        # Ties break by item id as text, descending.
        ids = rows["item_id"].take(chosen[tied]).cast(pa.string())
        exact = pa.table({"run": run[tied], "demerit": demerits[tied], "id": ids})
        by = [("run", "ascending"), ("demerit", "ascending"), ("id", "descending")]
        chosen[tied] = chosen[tied][pc.sort_indices(exact, by).to_numpy()]
    return chosen, best
