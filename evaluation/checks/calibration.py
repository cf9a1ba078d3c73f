"""Tests the logged propensities against how often items were shown, with no policy to hand.

Over the rows of one position and segment, the mean of [shown is this item] / propensity is the
share of rows in which the item was eligible, so at most 1. Above 1, its propensities are too
small, which is the error that flatters a candidate. Below 1 it may just be ineligible.

Items are tested singly and together, and it blocks at p < 0.001 after Bonferroni's correction.
"""

from collections.abc import Callable, Sequence
from heapq import nsmallest
from itertools import count

import numpy as np
from scipy import special

from evaluation.checks.check import Bounds, Check
from evaluation.checks.observations import EXAMPLES, Observation
from evaluation.data.positions import by_slot, is_cut_short, reach_of
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.policies.policy import PROPENSITY_TOLERANCE
from evaluation.stats.clusters import cluster_hash, group_of
from evaluation.stats.groups import GROUPS, sign_flip_test, tabulated
from evaluation.stats.intervals import Array

_UNREMARKABLE_P = 0.1
# An item that is expected less often is seen only when it was lucky, so it is left out of the sum.
_LEAST_EXPECTED = 30
_MOST_CELLS = 2000

LOG_AFTER_FILTERS = (
    "Look for a filter, cache or business rule that acts after the propensity is computed, and log "
    "the chance that the item has after it."
)
PROPENSITY_CALIBRATION = Check(
    "propensity_calibration", "critical", LOG_AFTER_FILTERS, Bounds(least=0.001)
)


def propensity_calibration(logs: Table, segments: Sequence[str]) -> Observation:
    """Test whether any item was shown more often than its propensities say. Gives a p-value."""
    if is_cut_short(logs):
        # Who scrolls on may depend on the items above, so each slot is held against all requests.
        logs = logs.with_columns({"propensity": f"propensity / {by_slot(logs, reach_of(logs))}"})
    columns = dict.fromkeys([*filter(logs.has, ["position"]), *segments])
    parts = [
        f"{sql.literal(f', {c} ')} || coalesce({sql.column(c)}::VARCHAR, '(empty)')"
        for c in columns
    ]
    group = " || ".join(parts) or "''"
    # Users matter only if a test that takes rows as independent sees something, and it is quick.
    by_row = _test_cells(logs, _cells_by_row(logs, list(columns), group))
    if by_row.value > _UNREMARKABLE_P:
        return by_row
    return _test_cells(
        logs, _cells_by_unit(logs, group), lambda: _combined_p_value_by_user(logs, group)
    )


def _cells_by_row(logs: Table, columns: Sequence[str], group: str) -> str:
    """SQL for the sums of each item and slot, taking rows as independent."""
    times, cell = row_weight(logs), sql.columns([*columns, "item_id"])
    s = f"least({times} / propensity, 1e100)"
    # Equal sums are added up once.
    product = f"{s} * {times}" if logs.has("sampling_weight") else s
    return f"""
        WITH cells AS (
            SELECT {group} AS slot, item_id::VARCHAR AS item, sum(n) AS n, sum(nn) AS nn,
                sum(s) AS shown, sum(ss) AS squares, sum(sn) AS products
            FROM (SELECT {cell}, sum({times}) AS n, sum({times} * {times}) AS nn, sum({s}) AS s,
                    sum({s} * {s}) AS ss, sum({product}) AS sn
                FROM {logs.view} GROUP BY {cell})
            GROUP BY slot, item)
        SELECT slot, item, total, sizes, shown, squares, products FROM cells
        JOIN (SELECT slot, sum(n) AS total, sum(nn) AS sizes FROM cells GROUP BY slot) USING (slot)
        """


def _cells_by_unit(logs: Table, group: str) -> str:
    """SQL for the same sums, clustered by user or request."""
    times = row_weight(logs)
    return f"""
        WITH seen AS (
            SELECT {group} AS slot, {cluster_hash(logs)} AS unit, item_id,
                sum(least({times} / propensity, 1e100)) AS s, sum({times}) AS n
            FROM {logs.view} GROUP BY ALL),
        units AS (SELECT slot, unit, sum(n) AS size FROM seen GROUP BY ALL),
        slots AS (
            SELECT slot, sum(size) AS total, sum(size * size) AS sizes FROM units GROUP BY ALL)
        SELECT slot, item_id::VARCHAR AS item, total, sizes,
            sum(s) AS shown, sum(s * s) AS squares, sum(s * size) AS products
        FROM seen JOIN units USING (slot, unit) JOIN slots USING (slot)
        GROUP BY slot, item_id, total, sizes"""


def _test_cells(logs: Table, query: str, confirm: Callable[[], float] | None = None) -> Observation:
    """Combine a t-test for each cell into one p-value. `confirm` retests a mild excess."""
    cells = logs.engine.arrays(query)
    ratio, total = cells["shown"] / cells["total"], cells["total"]
    degrees = total**2 / cells["sizes"] - 1
    with np.errstate(all="ignore"):
        spread = cells["squares"] - 2 * ratio * cells["products"] + ratio**2 * cells["sizes"]
        error = np.sqrt(np.maximum(spread, 0) * (degrees + 1) / degrees) / total
        # The item's own count cannot be steadier than chance, however even the sample looks.
        error = np.maximum(error, np.sqrt(np.maximum(ratio - 1, 0) / total))
        t = (ratio - 1 - PROPENSITY_TOLERANCE) / error
        p_values = np.nan_to_num(np.where(degrees >= 1, special.stdtr(degrees, -t), 1), nan=1)
    common = total * cells["shown"] / cells["squares"] >= _LEAST_EXPECTED
    # One test for a gross error in a few items, and one for a mild error in many.
    combined = _combined_p_value(p_values[common])
    if confirm and combined < _UNREMARKABLE_P:
        combined = max(combined, confirm())
    p_value = min(1.0, 2 * float(p_values.min()) * len(p_values), 2 * combined)
    ranked = zip(p_values, cells["slot"], cells["item"], count(), strict=False)
    worst = nsmallest(EXAMPLES, ranked) if p_value < _UNREMARKABLE_P else []
    examples = tuple(
        f"item {cells['item'][cell]}{cells['slot'][cell]} "
        f"was shown {ratio[cell]:.3g} times as often as its propensities say"
        for *_, cell in worst
        if ratio[cell] > 1
    )
    finding = examples[0] if examples else "no item was shown more than its propensities say"
    statement = f"{logs.title}: {finding} (p = {p_value:.2g} over all items)."
    return Observation(PROPENSITY_CALIBRATION, p_value, statement, examples)


def _combined_p_value(p_values: Array) -> float:
    """Combine one-sided p-values by a chi-bar-square test of their squared excesses."""
    excess = float(np.square(np.minimum(special.ndtri(np.maximum(p_values, 1e-300)), 0)).sum())
    if not excess:
        return 1.0
    cells = len(p_values)
    above = np.arange(1, cells + 1)
    binomial = special.bdtr(above, cells, 0.5) - special.bdtr(above - 1, cells, 0.5)
    return float(binomial @ special.chdtrc(above, excess))


def _combined_p_value_by_user(logs: Table, group: str) -> float:
    """Combine the cells by a sign-flip test over users, which allows for their correlation."""
    times = row_weight(logs)
    rows = f"""(
        SELECT {group_of(logs, GROUPS)} AS part, {group} AS slot, item_id, {times} AS n,
            least({times} / propensity, 1e100) AS s FROM {logs.view})"""
    # The items that were drawn most often, which are the ones that can show a mild error.
    cells = logs.engine.store(f"""
        SELECT slot, item_id, row_number() OVER (ORDER BY slot, item_id::VARCHAR) - 1 AS cell FROM (
            SELECT slot, item_id, sum(s) * sum(s) / sum(s * s) AS draws
            FROM {rows} GROUP BY slot, item_id
            ORDER BY round(draws, 6) DESC, slot, item_id::VARCHAR LIMIT {_MOST_CELLS})""")
    found = logs.engine.rows(f"""
        SELECT part, cell, sum(s) FROM {rows} JOIN {cells} USING (slot, item_id) GROUP BY part, cell
        UNION ALL
        SELECT part, cell, -size * {1 + PROPENSITY_TOLERANCE}::DOUBLE
        FROM (SELECT part, slot, sum(n) AS size FROM {rows} GROUP BY ALL)
        JOIN {cells} USING (slot)""")
    residuals = tabulated(found, GROUPS, _MOST_CELLS, 1)[..., 0]
    scale = np.sqrt(np.square(residuals).sum(axis=0))
    return sign_flip_test(
        residuals[:, scale > 0] / scale[scale > 0],
        lambda totals: np.square(np.maximum(totals, 0)).sum(axis=1),
    )
