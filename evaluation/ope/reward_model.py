"""Predicted rewards for the doubly robust estimators: the user's own, or a fitted model's.

The model is gradient boosting, and never predicts for a user whom it was fitted on.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from evaluation.data.features import feature_columns
from evaluation.data.joins import Joined, left_join
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.base import Engine, as_arrays
from evaluation.engines.sql import ROW
from evaluation.errors import Unavailable
from evaluation.ope.comparison import Comparison
from evaluation.policies.policy import has_key, logged_keys, probability_in
from evaluation.results import ModelQuality, Span
from evaluation.stats.clusters import cluster_label
from evaluation.stats.intervals import Array

FOLDS = 3
SAMPLE_ROWS = 200_000
_LEAST_ROWS = 100
# The most that scikit-learn takes. Rarer values share one category.
_CATEGORIES = 255
# Rows that look alike to the model share a context, which is predicted once.
_CONTEXT = "model context"
_PREDICTIONS = pa.schema(
    {"context": pa.int64(), "item_id": pa.string(), "predicted_reward": pa.float64()}
)

Batch = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Predictions:
    """For each row of the log: the predicted reward `q` of its item, and the candidate's mean `v`.

    `span` is their range. `quality` is that of a model that was fitted here.
    """

    q: Joined
    v: Joined
    span: Span
    quality: ModelQuality | None


def predict(comparison: Comparison, span: Span) -> Predictions | Unavailable:
    """The user's predictions, or else those of a fitted model, joined to the log."""
    logs, given, quality = comparison.logs, comparison.predictions, None
    if (policy := comparison.candidate.as_one_table()) is None:
        return Unavailable(
            "Predictions need a policy table: not a log column, nor lists with exploration."
        )
    if given is None:
        if (fitted := fit_rewards(comparison, policy, span)) is None:
            return Unavailable("The log has too few rows or users to fit a reward model.")
        logs, given, quality = fitted
    rows = logs.engine.store(_by_row(logs, policy, given))
    lacking, least, most = logs.engine.row(
        f"SELECT count(*) - count(v), min(least(q, v)), max(greatest(q, v)) FROM {rows}"
    )
    if lacking:
        return Unavailable(
            f"{given.title} lacks items that the candidate may show in {lacking:,} "
            "logged rows: predict every item that has a probability above 0."
        )
    join = left_join(rows, f"{rows}.logged = l.{ROW}")
    return Predictions(Joined(f"{rows}.q", join), Joined(f"{rows}.v", join), (least, most), quality)


def _by_row(logs: Table, policy: Table, predictions: Table) -> str:
    """SQL for each row's q and v. v is NULL where the candidate may show an unpredicted item."""
    keys = tuple(dict.fromkeys((*policy.keys, *predictions.keys)))
    columns = f"{sql.columns(keys, 'k.')}, " if keys else ""
    expected = f"""
        SELECT {columns}CASE WHEN count(m.predicted_reward) = count(*)
            THEN sum({probability_in(policy, "p")} * m.predicted_reward) END AS expected
        FROM {logged_keys(logs, keys)} k
        JOIN {policy.view} p ON {sql.join_on(policy.keys, ("k", logs), ("p", policy))}
        LEFT JOIN {predictions.view} m
            ON {sql.join_on(predictions.keys, ("k", logs), ("m", predictions))}
            AND {sql.join_on(["item_id"], ("p", policy), ("m", predictions))}
        WHERE {probability_in(policy, "p")} > 0 GROUP BY ALL"""
    logged = sql.join_on((*predictions.keys, "item_id"), ("l", logs), ("m", predictions))
    # Where the candidate falls back on production, no prediction is needed.
    return f"""
        SELECT l.{ROW} AS logged,
            CASE WHEN {has_key(logs, policy)} THEN e.expected ELSE 0 END AS v,
            CASE WHEN {has_key(logs, policy)} THEN coalesce(m.predicted_reward, 0) ELSE 0 END AS q
        FROM {logs.view} l
        LEFT JOIN ({expected}) e ON {sql.join_on(keys, ("l", logs), ("e", logs))}
        LEFT JOIN {predictions.view} m ON {logged}"""


class _Inputs:
    """The SQL of the model's inputs x0, x1 and so on: the item, its context, its own features."""

    def __init__(self, logs: Table, context: Sequence[str], items: Table | None) -> None:
        self._items = items
        self._of_row = {"item_id": ("item_id::VARCHAR", False), **feature_columns(logs, context)}
        described = [column for column in items.types if column != "item_id"] if items else []
        self._of_item = feature_columns(items, described) if items else {}
        self.names = (*self._of_row, *self._of_item)
        self.numeric = [numeric for _, numeric in (*self._of_row.values(), *self._of_item.values())]
        self.listed = ", ".join(f"x{n}" for n in range(len(self.names)))

    def added_to(self, rows: str, item_source: Table) -> str:
        own = "".join(
            f", {expression} AS x{n}" for n, (expression, _) in enumerate(self._of_row.values())
        )
        selected = f"(SELECT *{own} FROM {rows}) r"
        if self._items is None:
            return selected
        numbered = enumerate(self._of_item.values(), start=len(self._of_row))
        theirs = "".join(f", {expression} AS x{n}" for n, (expression, _) in numbered)
        on = sql.join_on(["item_id"], ("r", item_source), ("i", self._items))
        return f"{selected} LEFT JOIN (SELECT item_id{theirs} FROM {self._items.view}) i ON {on}"


def fit_rewards(
    comparison: Comparison, policy: Table, span: Span
) -> tuple[Table, Table, ModelQuality] | None:
    """Predict every item that the candidate may show. None if the log is too small to fit on.

    It returns the log with each row's context, and predictions that are keyed by that context.
    """
    logs = comparison.logs
    context = list(dict.fromkeys([*filter(logs.has, ["position"]), *comparison.features]))
    unit, cells = (
        cluster_label(logs) or ROW,
        "".join(f", {sql.column(c)}::VARCHAR" for c in context),
    )
    view = logs.engine.view(f"""
        SELECT *, (hash({unit}, 'fold') % {FOLDS})::BIGINT AS abgate_fold,
            (hash(to_json([abgate_fold::VARCHAR{cells}])) % {2**63 - 1})::BIGINT
                AS {sql.column(_CONTEXT)}
        FROM {logs.view}""")
    logs = replace(logs, view=view, types={**logs.types, _CONTEXT: "BIGINT"})
    inputs = _Inputs(logs, context, comparison.items)
    sample = logs.engine.arrays(f"""
        SELECT abgate_fold, reward, {row_weight(logs)} AS times, {inputs.listed}
        FROM {inputs.added_to(logs.view, logs)}
        ORDER BY hash({unit}, 'sample'), reward, {inputs.listed} LIMIT {SAMPLE_ROWS}""")
    if np.bincount(sample["abgate_fold"].astype(int), minlength=FOLDS).min() * FOLDS < _LEAST_ROWS:
        return None
    model = _CrossFit(sample, inputs.numeric, span)

    distinct = sql.columns(list(dict.fromkeys([_CONTEXT, *context, *policy.keys])))
    wanted = f"""(
        SELECT DISTINCT {sql.columns([_CONTEXT, *context], "l.")}, l.abgate_fold, p.item_id
        FROM (SELECT DISTINCT {distinct}, abgate_fold FROM {logs.view}) l
        JOIN {policy.view} p ON {sql.join_on(policy.keys, ("l", logs), ("p", policy))}
        WHERE {probability_in(policy, "p")} > 0)"""
    columns = f"{sql.column(_CONTEXT)} AS context, abgate_fold, {inputs.listed}"
    predictions = _predict(
        logs.engine, model, f"SELECT {columns} FROM {inputs.added_to(wanted, policy)}"
    )
    quality = ModelQuality(model.held_out_r2, len(sample["reward"]), inputs.names)
    return logs, predictions, quality


def _predict(engine: Engine, model: "_CrossFit", expression: str) -> Table:
    def predicted(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in map(as_arrays, batches):
            columns = [batch["context"], batch["x0"], model.predict(batch)]
            yield pa.record_batch(columns, schema=_PREDICTIONS)

    view = engine.transform(expression, predicted, _PREDICTIONS)
    return Table(
        engine,
        engine.view(f"SELECT *, context AS {sql.column(_CONTEXT)} FROM {view}"),
        title="The reward model",
        files=(),
        types={_CONTEXT: "BIGINT", "item_id": "VARCHAR", "predicted_reward": "DOUBLE"},
        keys=(_CONTEXT,),
    )


class _CrossFit:
    """One model for each fold, fitted on the other folds."""

    def __init__(self, sample: Batch, numeric: Sequence[bool], span: Span) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor
        from sklearn.metrics import r2_score

        self._span = span
        self._categories = [
            None if is_number else _commonest(sample[f"x{n}"])
            for n, is_number in enumerate(numeric)
        ]
        x, reward = self._matrix(sample), sample["reward"]
        times = sample["times"]
        self._models = [
            HistGradientBoostingRegressor(
                categorical_features=[not is_number for is_number in numeric],
                min_samples_leaf=50,
                l2_regularization=10,
                early_stopping=True,
                n_iter_no_change=5,
                random_state=0,
            ).fit(_fittable(x[rest := sample["abgate_fold"] != fold]), reward[rest], times[rest])
            for fold in range(FOLDS)
        ]
        score = r2_score(reward, self.predict(sample), sample_weight=times)
        self.held_out_r2 = float(score) if reward.var() else None

    def predict(self, batch: Batch) -> Array:
        x, predicted = self._matrix(batch), np.zeros(len(batch["abgate_fold"]))
        for fold, model in enumerate(self._models):
            if (rows := batch["abgate_fold"] == fold).any():
                predicted[rows] = model.predict(x[rows])
        return np.clip(predicted, *self._span)

    def _matrix(self, batch: Batch) -> Array:
        columns = [
            batch[f"x{n}"] if known is None else known.get_indexer(pd.Index(batch[f"x{n}"])) + 1
            for n, known in enumerate(self._categories)
        ]
        matrix = np.column_stack(columns).astype(float)
        return np.where(np.isfinite(matrix), matrix, np.nan)


def _fittable(x: Array) -> Array:
    """scikit-learn cannot bin a column that has no value at all."""
    return np.where(np.isnan(x).all(axis=0), 0.0, x)


def _commonest(values: NDArray[Any]) -> "pd.Index[Any]":
    return pd.Series(values).value_counts().index[: _CATEGORIES - 1]
