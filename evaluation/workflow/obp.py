"""Reads Open Bandit Pipeline's `bandit_feedback`, and its arrays by round, action and position."""

from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from evaluation.errors import DataError

# A row of the log, and the key of every array's rows.
ROUND = "round"


def is_feedback(given: object) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(given, Mapping) and {"action", "reward"} <= given.keys()


def log_of(feedback: Mapping[str, Any]) -> pd.DataFrame:
    """Convert `bandit_feedback` to a log. Its context becomes context_0, context_1 and so on."""
    if "slate_id" in feedback:
        raise DataError(
            "This bandit_feedback is of slates, which have three kinds of pscore. Give a table "
            "of request_id, position, item_id, reward and the item's propensity in that position."
        )
    ours = {"action": "item_id", "reward": "reward", "pscore": "propensity", "position": "position"}
    columns = {
        ours[key]: np.asarray(feedback[key]) for key in ours if feedback.get(key) is not None
    }
    if (context := feedback.get("context")) is not None:
        columns |= {f"context_{n}": values for n, values in enumerate(np.asarray(context).T)}
    if len({values.shape for values in columns.values()}) > 1 or columns["item_id"].ndim != 1:
        raise DataError("Every array in bandit_feedback must have one row for each round.")
    return pd.DataFrame({ROUND: np.arange(len(columns["item_id"])), **columns})


def table_of(array: Any, feedback: object, column: str, title: str) -> pd.DataFrame:
    """Convert an array to a table keyed by ROUND, with the values at each round's position."""
    if not is_feedback(feedback):
        raise DataError(f"{title} is an array, which needs a bandit_feedback as the log.")
    actions, position = np.asarray(feedback["action"]), feedback.get("position")
    slots = np.zeros(len(actions), int) if position is None else np.asarray(position).astype(int)
    rounds = len(actions)
    size = feedback.get("n_actions") or (array.shape[1] if array.ndim == 3 else "n_actions")
    fits = array.ndim == 3 and array.shape[:2] == (rounds, size) and array.dtype.kind in "fiub"
    if not (fits and np.isin(slots, range(array.shape[2])).all()):
        raise DataError(
            f"{title} has the shape {array.shape}, but must hold numbers by round, action and "
            f"position, from 0: ({rounds}, {size}, {slots.max(initial=0) + 1})."
        )
    values = array[np.arange(rounds), :, slots].astype(float)
    kept = values != 0 if column == "probability" else np.full(values.shape, True)
    rows, items = np.nonzero(kept)
    return pd.DataFrame({ROUND: rows, "item_id": items, column: values[kept]})
