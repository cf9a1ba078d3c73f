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

from evaluation.data.runs import MOST_KEYS, Hashes, Runs, mixed, repeats, whole_runs
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.duck import DuckEngine
from evaluation.engines.sql import ROW
from evaluation.engines.threads import side_by_side

# So that the checks and the usual metrics share one pass.
_LEAST_DEPTH = 10


class TopK(NamedTuple):
    """`by_key` has a row for each key: its best `depth` items as `item_id`, and its `peers`.

    `view` has a row for each of those items, with its `place` from 1 and a ROW of its own.
    Tables with the same items under the same keys have the same `contents`.
    """

    by_key: str
    view: str
    contents: int
    depth: int


class _Part(NamedTuple):
    """Of some whole runs: their `columns`, their `keys` in order, and the `sizes` of the lists."""

    columns: list[Any]
    keys: Hashes
    sizes: NDArray[np.intp]
    contents: int


class _Irregular(Exception):
    """A key's rows lie apart, an item repeats, an id is missing, or a score is not finite."""


def top_k(lists: Table, depth: int | None = 1) -> TopK | None:
    """Down to `depth` at least. None unless each key's rows lie together, with no item twice."""
    engine, depth = lists.engine, max(depth or sys.maxsize, _LEAST_DEPTH)
    if not (isinstance(engine, DuckEngine) and lists.keys):
        return None
    keys = sql.columns(lists.keys)
    listed = ["item_id", *filter(lists.has, ["score"])]
    # An id that is a whole number needs no hash to stand for it.
    hashes = "".join(
        f", hash({sql.columns(columns)}) AS {name}"
        for name, columns in {"key": lists.keys, "item": ["item_id"]}.items()
        if [lists.types[column] for column in columns] != ["BIGINT"]
    )
    read = sql.columns([*lists.keys, *listed, *filter(lists.has, ["rank"])])
    query = f"SELECT {read}{hashes} FROM {lists.view}"

    def found() -> TopK | None:
        made = "".join(f"[{column}] AS {column}, " for column in listed)
        made += "0::BIGINT AS peers, 0::BIGINT AS rows_before"
        schema = engine.arrow(f"SELECT {keys}, {made} FROM {lists.view} LIMIT 0").schema
        contents: list[int] = []
        of_batches = partial(_of_batches, schema, depth, engine.threads, contents)
        try:
            by_key = engine.transform(query, of_batches, schema)
        except _Irregular:
            return None
        view = engine.view(f"""
            SELECT *, rows_before + place AS {ROW} FROM (
                SELECT {keys}, rows_before, {", ".join(f"unnest({c}) AS {c}" for c in listed)},
                    unnest(range(1, len(l.item_id) + 1)) AS place
                FROM {by_key} l)""")
        return TopK(by_key, view, sum(contents) % 2**64, depth)

    return engine.once((query, depth), found)


def _of_batches(
    schema: Any, depth: int, threads: int, contents: list[int], batches: Iterator[Any]
) -> Iterator[Any]:
    seen, count, made = [np.empty(0, np.uint64)], 0, 0
    of_runs = partial(_of_runs, list(schema)[:-2], depth)
    for part in side_by_side(of_runs, whole_runs(batches, _keys), threads):
        seen.append(part.keys)
        contents.append(part.contents)
        if (count := count + len(part.keys)) > MOST_KEYS:
            raise _Irregular
        ends = made + part.sizes.cumsum()
        made = ends[-1]
        yield pa.record_batch([*part.columns, ends - part.sizes], schema=schema)
    (keys := np.concatenate(seen)).sort()
    if repeats(keys):
        raise _Irregular


def _of_runs(fields: list[Any], depth: int, whole: tuple[Any, Runs]) -> _Part:
    rows, runs = whole
    keys, items = _keys(rows)[runs.starts], runs.fingerprints(_numbers(rows, "item", "item_id"))
    if items is None or repeats(ordered := np.sort(keys)):
        raise _Irregular
    contents = mixed(mixed(keys) ^ items).sum()
    chosen, best = _best_first(rows, runs, depth)
    sizes = np.minimum(best.sizes, depth)
    if sizes.sum() < len(chosen):
        chosen = chosen[np.arange(len(chosen)) - best.spread(best.starts) < depth]
    edges = np.r_[0, sizes.cumsum()].astype(np.int32)
    columns = [
        pa.ListArray.from_arrays(edges, rows[field.name].take(chosen), field.type)
        if pa.types.is_list(field.type)
        else rows[field.name].take(runs.starts)
        for field in fields
    ]
    return _Part([*columns, runs.sizes], ordered, sizes, int(contents))


def _keys(rows: Any) -> Hashes:
    return _numbers(rows, "key", 0)


def _numbers(rows: Any, hashed: str, otherwise: str | int) -> Hashes:
    column = rows[hashed if hashed in rows.schema.names else otherwise]
    if column.null_count:
        raise _Irregular
    return np.asarray(column).view(np.uint64)


def _best_first(rows: Any, runs: Runs, depth: int) -> tuple[NDArray[np.intp], Runs]:
    """At least the best `depth` rows of each run, in order, and the runs that they make."""
    is_ranked = "rank" in rows.schema.names
    merits = rows["rank" if is_ranked else "score"].to_numpy(zero_copy_only=False)
    sign = 1 if is_ranked else -1
    # Rounding keeps the order but for ties, and half the digits sort in half the time.
    with np.errstate(over="ignore", invalid="ignore"):
        roughly = np.multiply(merits, sign, dtype=np.float32)
        total = roughly.sum()
    # The sum is finite for all but the rarest scores, which are then looked at exactly.
    if not (np.isfinite(total) or np.isfinite(merits).all()):
        raise _Irregular
    chosen = runs.least(roughly, depth)
    best, demerits = Runs(chosen.searchsorted(runs.starts), len(chosen)), sign * merits[chosen]
    order = best.order(demerits)
    chosen, demerits, run = chosen[order], demerits[order], best.spread(runs.starts)
    equal = (demerits[1:] == demerits[:-1]) & (run[1:] == run[:-1])
    if len(tied := np.flatnonzero(np.r_[equal, False] | np.r_[False, equal])):
        # Ties break by item id as text, descending.
        ids = rows["item_id"].take(chosen[tied]).cast(pa.string())
        exact = pa.table({"run": run[tied], "demerit": demerits[tied], "id": ids})
        by = [("run", "ascending"), ("demerit", "ascending"), ("id", "descending")]
        chosen[tied] = chosen[tied][pc.sort_indices(exact, by).to_numpy()]
    return chosen, best
