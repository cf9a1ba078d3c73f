"""Simulated held-out ratings. Each user is of one of a few kinds, so truths are exact."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.world import Array

K = 10


@dataclass(frozen=True)
class RankWorld:
    """Each user likes one item. A kind is a row: its share, that item's rank under the baseline
    and under the candidate, and the chance that the user came to rate it.
    """

    metric: str
    kinds: Array
    users: int = 1000

    @property
    def lift(self) -> float:
        share, ranks = self.kinds[:, 0], self.kinds[:, 1:3]
        discount = np.log2(1 + ranks) if self.metric.startswith("ndcg") else 1
        theirs, ours = share @ ((ranks <= K) / discount)
        return float(ours / theirs - 1)

    def study(self, rng: np.random.Generator) -> dict[str, Any]:
        drawn = self.kinds[rng.choice(len(self.kinds), self.users, p=self.kinds[:, 0])]
        user, slot = np.indices((self.users, K)).reshape(2, -1)
        liked = rng.integers(500, size=self.users)

        def lists(rank: Array) -> pd.DataFrame:
            item = (liked[user] + slot + 1 - rank[user].astype(int)) % 500
            return pd.DataFrame({"user_id": user, "item_id": item, "rank": slot + 1})

        ratings = pd.DataFrame(
            {"user_id": range(self.users), "item_id": liked, "propensity": drawn[:, 3]}
        )
        rated = ratings[rng.random(self.users) < drawn[:, 3]]
        return _study(self.metric, self.lift, rated, lists(drawn[:, 1]), lists(drawn[:, 2]))


@dataclass(frozen=True)
class ErrorWorld:
    """Each user has one rating. A kind is a row: its share, the baseline's error and the
    candidate's, and the chance that the rating was given.
    """

    metric: str
    kinds: Array
    users: int = 1000

    @property
    def lift(self) -> float:
        theirs, ours = np.sqrt(self.kinds[:, 0] @ self.kinds[:, 1:3] ** 2)
        return float(1 - ours / theirs)

    def study(self, rng: np.random.Generator) -> dict[str, Any]:
        drawn = self.kinds[rng.choice(len(self.kinds), self.users, p=self.kinds[:, 0])]
        pairs = pd.DataFrame(
            {"user_id": range(self.users), "item_id": rng.integers(500, size=self.users)}
        )
        stars = rng.integers(1, 6, size=self.users)
        inward = np.where(stars > 3, -1, 1)
        ratings = pairs.assign(rating=stars, propensity=drawn[:, 3])
        rated = ratings[rng.random(self.users) < drawn[:, 3]]
        theirs, ours = (pairs.assign(score=stars + inward * drawn[:, n]) for n in (1, 2))
        return _study(self.metric, self.lift, rated, theirs, ours)


def _study(
    metric: str, lift: float, ratings: pd.DataFrame, theirs: pd.DataFrame, ours: pd.DataFrame
) -> dict[str, Any]:
    return {
        "ratings": ratings,
        "baseline": {"recommendations": theirs},
        "candidates": {"new": {"recommendations": ours}},
        "offline": {"metrics": [metric]},
        "gate": {"goal": {"metric": metric, "min_lift": lift}},
    }
