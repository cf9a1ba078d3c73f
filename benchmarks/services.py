"""Simulated services with a calendar: users return, and what items earn may change."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.world import Array, normalised

Rng = np.random.Generator
ITEMS, START = 10, pd.Timestamp("2026-03-02")
PRODUCTION = normalised(np.linspace(1.3, 0.7, ITEMS))
# Each item's mean reward, relative to production's.
APPEAL = np.array([0.7, 1.2, 0.8, 1.1, 0.9, 1.3, 0.75, 1.25, 1.0, 1.05])
APPEAL /= APPEAL @ PRODUCTION


@dataclass(frozen=True)
class Service:
    """Users differ in how often they come, and in a lasting `level` with that spread."""

    rows: int = 20_000
    users: int = 4000
    days: int = 7
    spread: float = 0.0

    def visits(self, rng: Rng, production: Array = PRODUCTION) -> pd.DataFrame:
        """`day` and `level` are the world's own, and no study reads them."""
        user = rng.choice(self.users, self.rows, p=normalised(rng.lognormal(0, 0.5, self.users)))
        moment = np.sort(rng.uniform(0, self.days, self.rows))
        item = rng.choice(ITEMS, self.rows, p=production)
        return pd.DataFrame(
            {
                "request_id": range(self.rows),
                "user_id": user,
                "timestamp": START + pd.to_timedelta(moment, "D").floor("s"),
                "item_id": item,
                "propensity": production[item],
                "day": moment.astype(int),
                "level": rng.lognormal(-(self.spread**2) / 2, self.spread, self.users)[user],
            }
        )


def day(number: float) -> str:
    return f"{START + pd.Timedelta(days=number):%Y-%m-%d}"


def clicks(rng: Rng, chance: Any) -> Any:
    return (rng.random(len(chance)) < chance).astype(int)


def candidate(lift: float, appeal: Array = APPEAL, liking: Array | None = None) -> Array:
    """A policy well away from production, with exactly that lift. It leans towards `liking`."""
    leaning = np.cos(2.0 * np.arange(ITEMS)) if liking is None else liking
    apart, gain = PRODUCTION * np.exp(0.7 * leaning), appeal - appeal @ PRODUCTION
    low, high = -30.0, 30.0
    for _ in range(60):
        tilt = (low + high) / 2
        policy = normalised(apart * np.exp(tilt * gain / gain.std() / 10))
        better = policy @ appeal > (1 + lift) * (PRODUCTION @ appeal)
        low, high = (low, tilt) if better else (tilt, high)
    return policy


def table(policy: Array) -> pd.DataFrame:
    return pd.DataFrame({"item_id": range(len(policy)), "probability": policy})


def study(log: pd.DataFrame, policy: Any, **sections: Any) -> dict[str, Any]:
    own = {"policy": table(policy) if isinstance(policy, np.ndarray) else policy}
    own |= sections.pop("candidate", {})
    logs = {"path": log.drop(columns=["day", "level"]), **sections.pop("logs", {})}
    return {"logs": logs, "candidates": {"new": own}, **sections}
