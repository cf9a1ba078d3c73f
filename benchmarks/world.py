"""Simulated services whose true values are known exactly."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import optimize

Array = NDArray[np.float64]
SEGMENTS, ITEMS = 4, 20


def normalised(weights: Array) -> Array:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


@dataclass(frozen=True)
class World:
    """`rate` is the chance of a click and `production` the logger, by segment and item.

    `taste` is how far a user's own rates stray from the segment's. `bot` is the share of the rows
    that come from one user, who clicks one item and nothing else. `kept` is the share of the rows
    with no reward that the log keeps.
    """

    rate: Array
    production: Array
    rows: int = 10_000
    rows_per_user: float = 5
    reward: Literal["click", "revenue", "signed", "watch time"] = "click"
    taste: float = 0.0
    bot: float = 0.0
    kept: float = 1.0

    @classmethod
    def ordinary(cls, click_rate: float = 0.05) -> Self:
        rng = np.random.default_rng(0)
        production = normalised(np.exp(0.5 * rng.normal(size=(SEGMENTS, ITEMS))))
        rate = rng.uniform(0.5, 1.5, size=(SEGMENTS, ITEMS))
        return cls(rate * click_rate / np.mean((production * rate).sum(axis=1)), production)

    @property
    def mean_reward(self) -> Array:
        return 2 * self.rate - 1 if self.reward == "signed" else self.rate

    def lift(self, policy: Array) -> float:
        baseline = (self.production * self.mean_reward).sum()
        return float(((policy * self.mean_reward).sum() - baseline) / abs(baseline))

    def ess_share(self, policy: Array) -> float:
        shown = self.production > 0
        return float(SEGMENTS / (policy[shown] ** 2 / self.production[shown]).sum())

    def with_scarce_item(self, propensity: float, rate: float) -> Self:
        """Production shows the last item rarely or never."""
        production, rates = self.production.copy(), self.rate.copy()
        production[:, -1], rates[:, -1] = 0, rate
        production = (1 - propensity) * normalised(production)
        production[:, -1] = propensity
        return replace(self, rate=rates, production=production)

    def candidate(self, lift: float, ess: float = 2 / 3, scarce: float = 0, seed: int = 1) -> Array:
        """A random policy with that true lift and ESS share, and `scarce` more on the last item."""
        noise = np.random.default_rng(seed).normal(size=self.rate.shape)
        appeal = (self.rate - self.rate.mean()) / self.rate.std()

        def policy(spread: float, tilt: float, mass: float) -> Array:
            usual = self.production * np.exp(spread * noise + tilt * appeal)
            usual[:, -1] *= not scarce
            return np.asarray(
                (1 - mass) * normalised(usual) + mass * (np.arange(ITEMS) == ITEMS - 1)
            )

        def tilt_for(spread: float) -> float:
            return optimize.brentq(lambda t: self.lift(policy(spread, t, scarce)) - lift, -6, 6)

        spread = optimize.brentq(lambda s: self.ess_share(policy(s, tilt_for(s), 0)) - ess, 0, 2)
        return policy(spread, tilt_for(spread), scarce)

    def log(self, rng: np.random.Generator, stated: Array | None = None) -> pd.DataFrame:
        """One trial's log, with new users. `stated` are the propensities that it claims."""
        users = max(1, round(self.rows / self.rows_per_user))
        activity = normalised(rng.lognormal(sigma=0.7, size=users))
        user = rng.choice(users, self.rows, p=activity)
        is_bot = rng.random(self.rows) < self.bot
        user[is_bot] = 0
        segment = rng.integers(SEGMENTS, size=users)[user]
        item = (self.production.cumsum(axis=1)[segment] < rng.random((self.rows, 1))).sum(axis=1)
        rate = self.rate[segment, item]
        if self.taste:
            # A user likes a fifth of the items far more, and the mean over users stays the same.
            likes = rng.random((users, ITEMS))[user, item] < 0.2
            rate = rate * (1 + self.taste * (5 * likes - 1))
        rate = np.where(is_bot, item == rng.integers(ITEMS), rate)
        log = pd.DataFrame(
            {
                "user_id": user,
                "segment": segment,
                "item_id": item,
                "propensity": (self.production if stated is None else stated)[segment, item],
                "reward": self._rewards(rng, rate),
            }
        )
        if self.kept == 1:
            return log
        chance = np.where(log["reward"] == 0, self.kept, 1)
        return log.assign(sampling_weight=1 / chance).loc[rng.random(self.rows) < chance]

    def _rewards(self, rng: np.random.Generator, rate: Array) -> Array:
        if self.reward == "watch time":
            return np.asarray(rng.gamma(2, rate / 2))
        click = (rng.random(self.rows) < rate).astype(float)
        if self.reward == "revenue":
            return np.asarray(click * rng.lognormal(sigma=1.5, size=self.rows))
        return 2 * click - 1 if self.reward == "signed" else click


def table(values: Array, column: str = "probability") -> pd.DataFrame:
    segment, item = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"segment": segment, "item_id": item, column: values.ravel()})
