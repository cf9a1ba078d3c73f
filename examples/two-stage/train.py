"""Simulates a shop, trains two two-stage recommenders on its past, and writes what the study reads.

Production shows popular items far more, so those collect the ratings. The simulation knows every
user's true taste, and so can say which model is really better.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression

HERE = Path(__file__).parent
USERS, ITEMS, GENRES = 4000, 300, 6
RETRIEVED, SHOWN = 50, 10

rng = np.random.default_rng(0)
genre, favourite = rng.integers(GENRES, size=ITEMS), rng.integers(GENRES, size=USERS)
liking = np.where(favourite[:, None] == genre, 0.45, 0.15)
# The chance that a user has seen an item: high for the first few, and never 0.
exposure = 0.04 + 0.9 * np.exp(-np.arange(ITEMS) / 8)


def period() -> tuple[np.ndarray, np.ndarray]:
    """Which items each user saw, and which of those they liked."""
    seen = rng.random((USERS, ITEMS)) < exposure
    return seen, seen & (rng.random((USERS, ITEMS)) < liking)


def top(scores: np.ndarray, k: int) -> np.ndarray:
    return np.argsort(-scores, axis=1, kind="stable")[:, :k]


def two_stages(
    retrieval: np.ndarray, features: np.ndarray, seen: np.ndarray, liked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Retrieve by one score, then rank by a logistic model of the features."""
    ranker = LogisticRegression().fit(features[seen], liked[seen])
    retrieved = top(retrieval, RETRIEVED)
    theirs = np.take_along_axis(features, retrieved[..., None], axis=1)
    scores = ranker.decision_function(theirs.reshape(-1, features.shape[-1]))
    return retrieved, np.take_along_axis(retrieved, top(scores.reshape(USERS, -1), SHOWN), axis=1)


def save(name: str, lists: np.ndarray) -> None:
    user, rank = np.indices(lists.shape).reshape(2, -1)
    table = pd.DataFrame({"user_id": user, "item_id": lists.ravel(), "rank": rank + 1})
    table.to_parquet(HERE / f"{name}.parquet")


def main() -> None:
    past = [period() for _ in range(4)]
    likes, views = sum(liked for _, liked in past), sum(seen for seen, _ in past)
    seen, liked = period()
    popularity = np.broadcast_to(likes.sum(axis=0) / USERS, likes.shape)
    # Likes beyond what the exposure explains carry the taste.
    surprise = (likes - views * likes.sum() / views.sum()) / np.sqrt(exposure)
    svd = TruncatedSVD(GENRES, random_state=0)
    taste = svd.inverse_transform(svd.fit_transform(surprise)) / np.sqrt(exposure)
    models = {
        # It takes an item that was not seen for one that was not liked, as many systems do.
        "popular": two_stages(popularity, popularity[..., None], np.ones_like(seen), liked),
        "factors": two_stages(taste, taste[..., None], seen, liked),
    }
    for name, (retrieved, shown) in models.items():
        save(f"{name}_retrieved", retrieved)
        save(f"{name}_shown", shown)
        recall = np.take_along_axis(liking, shown, axis=1).sum() / liking.sum()
        print(f"True recall@{SHOWN} of {name}: {recall:.4f}")

    seen, liked = period()
    user, item = np.nonzero(seen)
    holdout = {"user_id": user, "item_id": item, "rating": liked[seen].astype(int)}
    pd.DataFrame({**holdout, "propensity": exposure[item]}).to_parquet(HERE / "holdout.parquet")
    items = pd.DataFrame({"item_id": range(ITEMS), "genre": [f"genre {n}" for n in genre]})
    items.to_parquet(HERE / "items.parquet")


if __name__ == "__main__":
    main()
