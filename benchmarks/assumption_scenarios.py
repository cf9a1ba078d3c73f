"""Cases in which something that a verdict assumes is false, and their sound twins."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks.services import (
    APPEAL,
    ITEMS,
    PRODUCTION,
    START,
    Rng,
    Service,
    candidate,
    clicks,
    day,
    study,
    table,
)

Study = dict[str, Any]
STARS = 4 + (APPEAL - 1)
_WEEKLY = np.array([1.1, 1.1, 1.1, 1.1, 1.0, 0.8, 0.8])


def sound(rng: Rng, lift: float = 0) -> Study:
    log = Service().visits(rng)
    return study(log.assign(reward=clicks(rng, 0.05 * APPEAL[log["item_id"]])), candidate(lift))


def weekly(rng: Rng) -> Study:
    """Keen and idle users, quiet weekends, and a favourite item that a candidate would repeat."""
    log = Service(users=600, days=14, spread=0.7).visits(rng)
    chance = 0.05 * APPEAL[log["item_id"]] * log["level"] * _WEEKLY[log["day"] % 7]
    best = np.eye(ITEMS)[APPEAL.argmax()]
    goal = {"goal": {"min_lift": float(APPEAL.max() - 1)}}
    return study(log.assign(reward=clicks(rng, chance)), best, gate=goal)


def drifting(rng: Rng, lift: float = 0) -> Study:
    log, daily = Service(50_000, 10_000).visits(rng), rng.lognormal(-0.045, 0.3, (7, ITEMS))
    chance = 0.05 * APPEAL[log["item_id"]] * daily[log["day"], log["item_id"]]
    return study(log.assign(reward=clicks(rng, chance)), candidate(lift))


def stars(
    rng: Rng, lift: float, total: float = 1, personal: bool = False, never: float = 0, **form: Any
) -> Study:
    """A column policy whose chances sum to `total`. It has `never` on an unlogged one-star item."""
    log = Service(30_000, 6000).visits(rng)
    item, needed = log["item_id"], ((1 + lift) * 4 - never) / (1 - never) / 4 - 1
    policy = candidate(needed, STARS)
    chance = policy[item]
    if personal:
        # Each user gets the same change from production, to a different degree.
        degree = rng.uniform(0.7, 1.3, 6000)[log["user_id"]]
        chance = PRODUCTION[item] + degree * (policy - PRODUCTION)[item]
    log["reward"] = 1 + rng.binomial(4, (STARS[item] - 1) / 4)
    log["new"] = total * (1 - never) * chance
    return study(log, {"column": "new", **form}, logs={"ranges": {"reward": [1, 5]}})


def watch_time(rng: Rng, lift: float, known: bool = True, past: bool = True) -> Study:
    """Users differ widely. The window is the second of two weeks, or with no `past` one day."""
    log = Service(100_000, 5000, days=14, spread=0.6).visits(rng)
    log["reward"] = rng.gamma(4, APPEAL[log["item_id"]] * log["level"] / 4)
    if not past:
        log = log[log["day"] >= 7].assign(timestamp=lambda x: START + (x["timestamp"] - START) / 14)
    logs = {"window": {"since": day(7)} if past else None, "ranges": {"reward": [0, 20]}}
    if known:
        return study(log, candidate(lift), logs=logs, logging_policy=table(PRODUCTION))
    column = candidate(lift)[log["item_id"]] * rng.uniform(0.99, 1.01, len(log))
    return study(log.assign(new=column), {"column": "new"}, logs=logs)


def bucketed_watch_time(rng: Rng) -> Study:
    """The same fifth of users always explore, and no `arms` say so. Their past is poorer."""
    log, ranker = Service(50_000, 2500, days=14, spread=0.3).visits(rng), np.eye(ITEMS)[5]
    item = np.where((rng.random(2500) < 0.2)[log["user_id"]], rng.integers(ITEMS, size=len(log)), 5)
    mixture, other = 0.8 * ranker + 0.2 / ITEMS, np.eye(ITEMS)[7]
    log = log.assign(item_id=item, propensity=mixture[item])
    log["reward"] = rng.gamma(4, APPEAL[item] * log["level"] / 4)
    goal = {"goal": {"min_lift": float(APPEAL[7] / APPEAL[5] - 1)}}
    logs = {"ranges": {"reward": [0, 20]}}
    return study(log, other, logs=logs, logging_policy=table(mixture), gate=goal)


def per_click(rng: Rng, lift: float, known: bool = True) -> Study:
    """The candidate earns more clicks. `lift` is in what each of them is worth."""
    log, worth, policy = Service(50_000, 10_000).visits(rng), np.roll(APPEAL, 3), candidate(0.1)
    leaning = policy * APPEAL / (policy @ APPEAL) - (1 + lift) * PRODUCTION * APPEAL
    worth = worth - leaning * (leaning @ worth) / (leaning @ leaning)
    log["reward"] = clicks(rng, 0.1 * APPEAL[log["item_id"]])
    log["revenue"] = log["reward"] * rng.gamma(4, worth[log["item_id"]] / 4)
    gate = {"goal": {"metric": "revenue", "per": "reward"}}
    logs, logger = {"ranges": {"revenue": [0, 8]}}, table(PRODUCTION) if known else None
    return study(log, policy, logs=logs, gate=gate, logging_policy=logger)


# The true lift is at the threshold, unless the name gives it.
ASSUMPTION_SCENARIOS: Mapping[str, Callable[[Rng], Study]] = {
    "Sound: seven days": sound,
    "Sound: quiet weekends, 600 keen and idle users, one item for all": weekly,
    "Items' appeal moves 30% a day": drifting,
    "Items' appeal moves 30% a day, +10%": partial(drifting, lift=0.1),
    "Stars, a column that sums to 1.01": partial(stars, lift=0, total=1.01, personal=True),
    "Stars, a column by item": partial(stars, lift=0),
    "Stars, a column by item, +0.3%": partial(stars, lift=0.003),
    "Stars, a column by item, 1% never logged": partial(stars, lift=0, never=0.01),
    "Stars, a personal column, +0.3%": partial(stars, lift=0.003, personal=True),
    "Stars, a personal column, 1% never logged": partial(stars, lift=0, personal=True, never=0.01),
    "Stars, `unlogged_mass: 0`": partial(stars, lift=0, personal=True, unlogged_mass=0),
    "Stars, `unlogged_mass: 0`, +0.3%": partial(stars, lift=0.003, personal=True, unlogged_mass=0),
    "Stars, `unlogged_mass: 0` where it is 1%": partial(
        stars, lift=0, personal=True, never=0.01, unlogged_mass=0
    ),
    "Watch time, CUPED": partial(watch_time, lift=0),
    "Watch time, CUPED, +0.5%": partial(watch_time, lift=0.005),
    "Watch time, a constant alone, +0.5%": partial(watch_time, lift=0.005, past=False),
    "Watch time, support unknown, +0.5%": partial(watch_time, lift=0.005, known=False),
    "Watch time, the same users always explore": bucketed_watch_time,
    "Revenue per click": partial(per_click, lift=0),
    "Revenue per click, +2%": partial(per_click, lift=0.02),
    "Revenue per click, no `logging_policy`": partial(per_click, lift=0, known=False),
}
