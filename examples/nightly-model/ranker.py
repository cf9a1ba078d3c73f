"""The candidate: a scikit-learn click model, served with a little exploration."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

ITEMS = ["sneakers", "jacket", "stroller", "drill", "teapot"]
EPSILON = 0.1


def design(age: pd.Series, item: pd.Series) -> np.ndarray:
    """One indicator for each pair of item and decade of age."""
    decade = np.clip((age.to_numpy(int) - 18) // 10, 0, 4)
    return np.eye(5 * len(ITEMS))[5 * item.map(ITEMS.index).to_numpy(int) + decade]


def policy(requests: pd.DataFrame, artifact: Path) -> pd.DataFrame:
    """For each request, under that request's index, every item with its probability."""
    model = pickle.loads(artifact.read_bytes())
    pairs = requests.assign(item_id=[ITEMS] * len(requests)).explode("item_id")
    scores = model.predict_proba(design(pairs["age"], pairs["item_id"]))[:, 1]
    best = np.eye(len(ITEMS))[scores.reshape(-1, len(ITEMS)).argmax(axis=1)].ravel()
    return pairs[["item_id"]].assign(probability=(1 - EPSILON) * best + EPSILON / len(ITEMS))
