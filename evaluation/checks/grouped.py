"""A fast path that validates a large policy in one pass, if each key's rows are adjacent.

It can only show that a policy is valid. Anything else is left to the queries in `policy`, which
also find examples.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluation.data.runs import MOST_KEYS, repeats, whole_runs
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.base import as_arrays
from evaluation.engines.duck import DuckEngine
from evaluation.policies.policy import probability_in

SUM_TOLERANCE = 0.001
_BLOCK = 2048
_LOOKED_UP_AT_ONCE = 8_000_000


class Proven(NamedTuple):
    """What the pass has shown.

    `sound`: no item repeats within a key, and each key sums to 1. `covers`: the policy has every
    logged key.
    """

    sound: bool = False
    covers: bool = False


def prove(logs: Table, policy: Table) -> Proven:
    """Stream the policy once, checking each key's rows and collecting the keys' hashes."""
    engine = policy.engine
    if not (isinstance(engine, DuckEngine) and policy.keys):
        return Proven()
    key = ", ".join(
        sql.column(k) if logs.types[k] == policy.types[k] else f"{sql.column(k)}::VARCHAR"
        for k in policy.keys
    )
    keys, empty_cells = np.empty(min(policy.count(), MOST_KEYS), np.uint64), 0
    for batch, runs in whole_runs(
        engine.arrow(f"""
            SELECT hash({key}) AS key, hash(item_id) AS item,
                {probability_in(policy, "p")} AS probability FROM {policy.view} p""")
    ):
        rows, starts = as_arrays(batch), runs.starts
        totals = np.add.reduceat(rows["probability"], starts)
        # A sum right at the limit depends on the order of adding, so the query decides it.
        sums_to_one = (abs(totals - 1) < SUM_TOLERANCE - 1e-9).all()
        fits = empty_cells + len(starts) <= len(keys)
        if not (sums_to_one and fits) or runs.repeat(rows["item"]):
            return Proven()
        keys[empty_cells : (empty_cells := empty_cells + len(starts))] = rows["key"][starts]
    (keys := keys[:empty_cells]).sort()
    if repeats(keys):
        return Proven()
    # Where the log has each key once and no other, as it usually does, the hashes add up alike.
    total = engine.value(f"SELECT sum(hash({key})) FROM {logs.view}")
    if logs.count() == empty_cells and (total - int(keys.sum())) % 2**64 == 0:
        return Proven(True, True)
    logged = engine.arrow(f"SELECT hash({key}) FROM {logs.view}", _LOOKED_UP_AT_ONCE)
    return Proven(True, all(_among(np.sort(batch[0].to_numpy()), keys) for batch in logged))


def _among(wanted: NDArray[np.uint64], keys: NDArray[np.uint64]) -> bool:
    """Whether all `wanted` are in `keys`. Both are sorted, and blocks fit the CPU cache."""
    for start in range(0, len(wanted), _BLOCK):
        some = wanted[start : start + _BLOCK]
        first, last = keys.searchsorted(some[[0, -1]])
        near = keys[first : last + 1]
        if not len(near) or (near.take(near.searchsorted(some), mode="clip") != some).any():
            return False
    return True
