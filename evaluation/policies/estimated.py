"""Estimates propensities for a log that has none, as each item's share of similar rows.

They are right only if nothing but the given columns decided what production showed.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from evaluation.data.features import feature_columns
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.base import Arrays, as_arrays
from evaluation.engines.sql import ROW
from evaluation.stats.clusters import cluster_label

_SAMPLE_ROWS, _LEAST_LEAF = 100_000, 50
_SIZES = (4, 16, 64, 256)
# Rarer items share one class, and rarer values of a feature one category.
_MOST_ITEMS, _MOST_CATEGORIES = 200, 50
_CELLS = pa.schema({ROW: pa.int64(), "cell": pa.int64()})
_CELL = "abgate: cell"


def with_estimated_propensities(
    logs: Table, segments: Sequence[str], features: Sequence[str]
) -> Table:
    """Add `propensity`: the item's share of the rows with its position, segments and tree leaf."""
    cell, times, rows = [*filter(logs.has, ["position"]), *segments], row_weight(logs), logs
    if set(features) - set(cell) and (
        cells := _cells(logs, list(dict.fromkeys([*cell, *features])))
    ):
        rows = logs.with_columns({_CELL: "c.cell"}, "BIGINT", f"JOIN {cells} c USING ({ROW})")
        cell.append(_CELL)
    within = f"PARTITION BY {sql.columns(cell)}" if cell else ""
    shown = f"sum({times}) OVER (PARTITION BY {sql.columns([*cell, 'item_id'])})"
    return rows.with_columns({"propensity": f"{shown} / sum({times}) OVER ({within})"}).stored()


def _cells(logs: Table, columns: Sequence[str]) -> str | None:
    """Store each row's leaf in a tree that predicts the item. None if there are too few rows.

    It is cross-fitted: each half of the users gets its leaves from a tree fitted on the other.
    """
    unit, described = cluster_label(logs) or ROW, feature_columns(logs, columns).values()
    inputs = "".join(f", {value} AS x{n}" for n, (value, _) in enumerate(described))
    rows = f"SELECT {ROW}, (hash({unit}, 'fold') % 2)::BIGINT AS half{inputs}"
    sample = logs.engine.arrays(f"""
        {rows}, item_id::VARCHAR AS item FROM {logs.view}
        ORDER BY hash({ROW}), {ROW} LIMIT {_SAMPLE_ROWS}""")
    if np.bincount(sample["half"], minlength=2).min() < 2 * _LEAST_LEAF:
        return None
    trees = _Trees(sample, [numeric for _, numeric in described])

    def placed(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in map(as_arrays, batches):
            yield pa.record_batch([batch[ROW], trees.cells(batch)], schema=_CELLS)

    return logs.engine.transform(f"{rows} FROM {logs.view}", placed, _CELLS)


class _Trees:
    """One decision tree for each half of the users, fitted on the other half."""

    def __init__(self, sample: Arrays, numeric: Sequence[bool]) -> None:
        self._categories = [
            None if is_number else _commonest(sample[f"x{n}"], _MOST_CATEGORIES)
            for n, is_number in enumerate(numeric)
        ]
        x = self._matrix(sample)
        items = _commonest(sample["item"], _MOST_ITEMS).get_indexer(pd.Index(sample["item"]))
        others = (sample["half"] != half for half in (0, 1))
        self._trees = [_fit_tree(x[rows], items[rows]) for rows in others]

    def cells(self, batch: Arrays) -> Any:
        x = self._matrix(batch)
        return 2 * np.choose(batch["half"], [tree.apply(x) for tree in self._trees]) + batch["half"]

    def _matrix(self, batch: Arrays) -> Any:
        columns = []
        for n, known in enumerate(self._categories):
            values = batch[f"x{n}"]
            if known is None:
                columns.append(np.where(abs(values) < np.finfo(np.float32).max, values, np.nan))
            else:
                codes = known.get_indexer(pd.Index(values))
                columns += [codes == code for code in range(-1, len(known))]
        return np.column_stack(columns).astype(np.float32)


def _fit_tree(x: Any, items: Any) -> Any:
    """Fit a tree of the size that best predicts held-out rows. Small leaves miss rare items."""
    from sklearn.tree import DecisionTreeClassifier

    def tree(size: int) -> Any:
        return DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=size, min_samples_leaf=_LEAST_LEAF, random_state=0
        )

    def likelihood(size: int) -> float:
        fitted = tree(size).fit(x[::2], items[::2])
        shown = items[1::2, None] == fitted.classes_
        return float(np.log((fitted.predict_proba(x[1::2]) * shown).sum(axis=1) + 1e-4).sum())

    return tree(max(_SIZES, key=likelihood)).fit(x, items)


def _commonest(values: Any, count: int) -> "pd.Index[Any]":
    return pd.Series(values).value_counts().index[:count]
