"""Finds each key's best items in one pass, and clears the table of repeats on the way.

It needs each key's rows to lie together. Any other table is left to the queries.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evaluation.data.runs import MOST_KEYS, Starts, repeats, repeats_in_runs, whole_runs
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine
from evaluation.engines.sql import ROW


class _Irregular(Exception):
    """A key's rows lie apart, or an item repeats."""


def leaders(lists: Table, depth: int, keys: Sequence[str]) -> str | None:
    """A view of each key's items down to `depth`, with their `place` from 1 and their `peers`.

    `peers` is how many items the key has. With a view, no item repeats in a key.
    """
    engine = lists.engine
    if not (isinstance(engine, DuckEngine) and keys):
        return None
    key = sql.columns(keys)
    kept = sql.columns([*keys, "item_id", ROW, *filter(lists.has, ["score"])])
    query = f"""
        SELECT {kept}, {"rank" if lists.has("rank") else "-score"} AS demerit,
            hash({key}) AS key, hash({key}, item_id) AS pair
        FROM {lists.view}"""

    def found() -> str | None:
        schema = engine.arrow(
            f"SELECT {kept}, 0::BIGINT AS place, 0::BIGINT AS peers FROM {lists.view} LIMIT 0"
        ).schema
        try:
            return engine.transform(query, partial(_of_batches, schema, depth), schema)
        except _Irregular:
            return None

    return engine.once((query, depth), found)


def _of_batches(schema: Any, depth: int, batches: Iterator[Any]) -> Iterator[Any]:
    seen, count = [np.empty(0, np.uint64)], 0
    for rows, starts in whole_runs(batches):
        seen.append(np.sort(rows["key"].to_numpy()[starts]))
        count += len(starts)
        if count > MOST_KEYS or repeats(seen[-1]):
            raise _Irregular
        if repeats_in_runs(rows["pair"].to_numpy(), starts):
            raise _Irregular
        sizes = np.diff(starts, append=len(rows))
        chosen, runs = _best_first(rows, starts, sizes, depth)
        places = np.arange(len(runs)) - runs.searchsorted(np.arange(len(starts)))[runs] + 1
        within = places <= depth
        columns = rows.select(schema.names[:-2]).take(chosen[within]).columns
        yield pa.record_batch([*columns, places[within], sizes[runs[within]]], schema=schema)
    (keys := np.concatenate(seen)).sort()
    if repeats(keys):
        raise _Irregular


def _best_first(
    rows: Any, starts: Starts, sizes: Starts, depth: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """At least the best `depth` rows of each run, in order, and the run of each."""
    demerits = rows["demerit"].to_numpy(zero_copy_only=False)
    # One integer holds a row's run and then most digits of its demerit, and integers sort fast.
    run_bits = len(starts).bit_length()
    order = _as_ordered_bits(demerits) >> run_bits
    order |= np.repeat(np.arange(len(starts), dtype=np.uint64) << 64 - run_bits, sizes)
    cut_offs = np.sort(order)[starts + np.minimum(sizes, depth) - 1]
    chosen = np.flatnonzero(order <= np.repeat(cut_offs, sizes))
    chosen = chosen[np.argsort(order[chosen])]
    runs = (order[chosen] >> 64 - run_bits).astype(np.intp)
    equal = np.diff(order[chosen]) == 0
    if len(tied := np.flatnonzero(np.r_[equal, False] | np.r_[False, equal])):
        # Ties break by item id as text, descending.
        ids = rows["item_id"].take(chosen[tied]).cast(pa.string())
        exact = pa.table({"run": runs[tied], "demerit": demerits[chosen[tied]], "id": ids})
        by = [("run", "ascending"), ("demerit", "ascending"), ("id", "descending")]
        chosen[tied] = chosen[tied][pc.sort_indices(exact, by).to_numpy()]
    return chosen, runs


def _as_ordered_bits(values: NDArray[Any]) -> NDArray[np.uint64]:
    # Adding 0 turns -0.0 into 0.0.
    bits = (values + 0.0).view(np.int64)
    bits ^= (bits >> 63) | np.int64(-(2**63))
    return bits.view(np.uint64)
