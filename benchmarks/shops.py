"""Simulated shops with a deterministic ranker that explores a little. Truths are exact."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.world import Array

TASTES = 400
Lists = NDArray[np.intp]


@dataclass(frozen=True)
class Shop:
    """Each user has one of many tastes, which gives every item its `appeal`.

    A slot is looked at with its chance on the `curve`. If users `stop` at a click, the curve is
    instead the share of them who would read that far. `skill` is production's.
    """

    appeal: Array
    curve: Array
    stop: bool = False
    requests: int = 30_000
    visits: int = 5
    skill: float = 0.5

    @classmethod
    def of(cls, items: int, curve: Any, rate: float, keenness: float = 0.1, **more: Any) -> Self:
        """Production's first slot is clicked at `rate`. `keenness` is its variance among tastes."""
        rng = np.random.default_rng(0)
        liking = np.exp(0.5 * rng.normal(size=(TASTES, items)) + 0.2 * rng.normal(size=items))
        shop = cls(
            liking * rng.gamma(1 / keenness, keenness, (TASTES, 1)), np.asarray(curve), **more
        )
        first = np.take_along_axis(shop.appeal, shop.top(shop.production)[:, :1], 1).mean()
        return replace(shop, appeal=np.minimum(shop.appeal * rate / first, 0.9))

    @cached_property
    def production(self) -> Array:
        return self.scores(self.skill, seed=1)

    def scores(self, skill: float, seed: int) -> Array:
        noise = np.random.default_rng(seed).normal(size=self.appeal.shape)
        return np.asarray(skill * np.log(self.appeal) + 0.5 * noise)

    def top(self, scores: Array) -> Lists:
        return np.argsort(-scores, axis=1)[:, : len(self.curve)]

    def value(self, lists: Lists) -> float:
        """Clicks for each request."""
        appeal = np.take_along_axis(self.appeal, lists, 1)
        unstopped = np.cumprod(1 - appeal, axis=1) / (1 - appeal) if self.stop else 1
        return float((self.curve * appeal * unstopped).sum(axis=1).mean())

    def lift(self, scores: Array, control: float | None = None) -> float:
        return self.value(self.top(scores)) / (control or self.value(self.top(self.production))) - 1

    def ranker(self, lift: float, control: float | None = None, like: Array | None = None) -> Array:
        """Scores that resemble production's, with that true lift or a hair less."""
        usual = (self.production if like is None else like) + 0.6 * self.scores(0, seed=2)
        low, high = -3.0, 3.0
        for _ in range(40):
            skill = (low + high) / 2
            better = self.lift(usual + skill * np.log(self.appeal), control) > lift
            low, high = (low, skill) if better else (skill, high)
        return np.asarray(usual + low * np.log(self.appeal))

    def visitors(self, rng: np.random.Generator) -> tuple[Any, Any]:
        """Each request's user and taste."""
        user = rng.integers(self.requests // self.visits, size=self.requests)
        return user, rng.integers(TASTES, size=self.requests)[user]

    def served(
        self, rng: np.random.Generator, ranked: Lists, random: Any, epsilon: Any
    ) -> tuple[Lists, Array]:
        """The ranked lists, but a shuffled one where `random`, and their propensities."""
        items, shown = self.appeal.shape[1], ranked.copy()
        shown[random] = rng.random((random.sum(), items)).argsort()[:, : ranked.shape[1]]
        chance = np.reshape(epsilon, (-1, 1))
        return shown, (1 - chance) * (shown == ranked) + chance / items

    def log(
        self, rng: np.random.Generator, user: Any, taste: Any, shown: Lists, propensity: Array
    ) -> pd.DataFrame:
        """`seen` is not known to a real shop, unless it logs only what was scrolled to."""
        liked = rng.random(shown.shape) < self.appeal[taste[:, None], shown]
        seen = rng.random((len(shown), 1) if self.stop else shown.shape) < self.curve
        if self.stop:
            seen &= np.cumsum(liked, axis=1) == liked
        request, slot = np.indices(shown.shape).reshape(2, -1)
        columns = {"request_id": request, "user_id": user[request], "taste": taste[request]}
        columns |= {
            "position": slot + 1,
            "item_id": shown.ravel(),
            "propensity": propensity.ravel(),
        }
        return pd.DataFrame(columns | {"reward": (liked & seen).ravel() * 1, "seen": seen.ravel()})

    def exploring(self, rng: np.random.Generator, epsilon: float) -> pd.DataFrame:
        """Production's log, with a random list on that share of requests."""
        user, taste = self.visitors(rng)
        random = rng.random(self.requests) < epsilon
        served = self.served(rng, self.top(self.production)[taste], random, epsilon)
        return self.log(rng, user, taste, *served)

    def attention(self, scores: Array, epsilon: float = 0) -> Array:
        """How much each taste looks at each item."""
        looks = np.zeros(self.appeal.shape)
        np.put_along_axis(looks, self.top(scores), self.curve, 1)
        return np.asarray((1 - epsilon) * looks + epsilon * self.curve.sum() / len(looks[0]))


def policy(scores: Array, **exploration: float) -> dict[str, Any]:
    taste, item = np.indices(scores.shape).reshape(2, -1)
    table = pd.DataFrame({"taste": taste, "item_id": item, "score": scores.ravel()})
    return {"path": table, "keys": ["taste"], **exploration}
