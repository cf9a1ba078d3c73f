"""Simulated held-out ratings, in worlds where it is known which model is better."""

from dataclasses import dataclass, field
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
    min_lift: float | None = None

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
        source = {"path": rated, "min_propensity": float(self.kinds[:, 3].min())}
        goal = self.lift if self.min_lift is None else self.min_lift
        return _study(self.metric, goal, source, lists(drawn[:, 1]), lists(drawn[:, 2]))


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
        source = {"path": rated, "min_propensity": float(self.kinds[:, 3].min())}
        return _study(self.metric, self.lift, source, theirs, ours)


@dataclass(frozen=True)
class StarWorld:
    """Users rate some of 60 items from 1 to 5 stars, and which ones has nothing to do with taste.

    A third of the items are `exposure` times as likely to be rated. A model is a pair: how well it
    knows users' tastes, and how much it favours those items. Only the first makes it better.
    """

    metric: str
    baseline: tuple[float, float]
    candidate: tuple[float, float]
    exposure: float = 4
    length: int = 60
    users: int = 300
    clicks_only: bool = False
    sections: dict[str, Any] = field(default_factory=dict)

    def study(self, rng: np.random.Generator) -> dict[str, Any]:
        user, item = np.indices((self.users, 60)).reshape(2, -1)
        pairs, taste = pd.DataFrame({"user_id": user, "item_id": item}), rng.normal(size=len(user))
        is_exposed = item < 20
        rated = pairs.assign(rating=np.clip(np.round(3 + 1.2 * taste), 1, 5))
        rated = rated[rng.random(len(user)) < 0.6 * np.where(is_exposed, 1, 1 / self.exposure)]

        def lists(skill: float, favour: float) -> pd.DataFrame:
            known = skill * taste + np.sqrt(1 - skill**2) * rng.normal(size=len(user))
            scores = pairs.assign(score=known + favour * is_exposed)
            return scores.sort_values("score").groupby("user_id").tail(self.length)

        if self.clicks_only:
            rated = rated.loc[rated["rating"] >= 4, ["user_id", "item_id"]]
        source = {"path": rated, **self.sections.get("ratings", {})}
        study = _study(self.metric, 0, source, lists(*self.baseline), lists(*self.candidate))
        study["offline"] |= {} if self.clicks_only else {"relevant_from": 4}
        study["offline"] |= self.sections.get("offline", {})
        return study


def _study(
    metric: str, lift: float, ratings: dict[str, Any], theirs: pd.DataFrame, ours: pd.DataFrame
) -> dict[str, Any]:
    return {
        "ratings": ratings,
        "baseline": {"recommendations": theirs},
        "candidates": {"new": {"recommendations": ours}},
        "offline": {"metrics": [metric]},
        "gate": {"goal": {"metric": metric, "min_lift": lift}},
    }
