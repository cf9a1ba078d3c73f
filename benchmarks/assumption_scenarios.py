"""Cases in which something that a verdict assumes is false, and their sound twins."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.services import (
    APPEAL,
    ITEMS,
    PRODUCTION,
    START,
    Rng,
    Service,
    candidate,
    clicks,
    study,
    table,
)
from benchmarks.world import normalised

Study = dict[str, Any]
STARS = 4 + (APPEAL - 1)
_WEEKLY = np.array([1.1, 1.1, 1.1, 1.1, 1.0, 0.8, 0.8])


def _day(number: int) -> str:
    return f"{START + pd.Timedelta(days=number):%Y-%m-%d}"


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


def late(rng: Rng, window: Any = None) -> Study:
    """Half of the items convert at once, and the others after three days on average."""
    log, slow = Service(50_000, 10_000, days=14).visits(rng), np.arange(ITEMS) % 4 < 2
    arrives = log["timestamp"] + pd.to_timedelta(rng.exponential(3.0 * slow[log["item_id"]]), "D")
    converted = clicks(rng, 0.05 * APPEAL[log["item_id"]]) * (arrives < _day(14))
    policy = candidate(0, liking=1 - 2.0 * slow)
    return study(log.assign(reward=converted), policy, logs={"window": window})


def fading(rng: Rng) -> Study:
    """Each earlier showing takes a fifth off an item's appeal. The candidate shows one item."""
    log = Service(50_000, 8000).visits(rng)
    before = log.groupby(["user_id", "item_id"]).cumcount()
    chance = 0.1 * APPEAL[log["item_id"]] * 0.8**before
    return study(log.assign(reward=clicks(rng, chance)), np.eye(ITEMS)[APPEAL.argmax()])


def trained_on_the_log(rng: Rng, declared: bool) -> Study:
    """All items are alike. For each of 50 towns, the model picks the best of the first days."""
    log = Service(days=8).visits(rng)
    log = log.assign(town=log["user_id"] % 50, reward=clicks(rng, np.full(len(log), 0.05)))
    means = log[log["day"] < 4].groupby(["town", "item_id"])["reward"].mean()
    policy = {"path": means.rename("score").reset_index(), "keys": ["town"]}
    return study(log, policy, candidate={"trained_until": _day(4)} if declared else {})


def huge_order(rng: Rng) -> Study:
    """The candidate drops an item that earns all it has from one order in 50,000 rows."""
    log, usual = Service(50_000, 10_000).visits(rng), 0.05 * (np.arange(ITEMS) != 0)
    huge = (log["item_id"] == 0) & (rng.random(len(log)) < 1 / 50_000 / PRODUCTION[0])
    reward = clicks(rng, usual[log["item_id"]]) + huge * 0.05 * 50_000 * PRODUCTION[0]
    return study(log.assign(reward=reward), normalised(PRODUCTION * usual))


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
    """Users differ widely. The window is the second of two weeks."""
    log = Service(100_000, 5000, days=14, spread=0.6).visits(rng)
    log["reward"] = rng.gamma(4, APPEAL[log["item_id"]] * log["level"] / 4)
    if not past:
        log = log[log["day"] >= 7].drop(columns="timestamp")
    logs = {"window": {"since": _day(7)}} if past else {}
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
    return study(log, other, logging_policy=table(mixture), gate=goal)


def per_click(rng: Rng, lift: float, known: bool = True) -> Study:
    """The candidate earns more clicks. `lift` is in what each of them is worth."""
    log, worth, policy = Service(50_000, 10_000).visits(rng), np.roll(APPEAL, 3), candidate(0.1)
    leaning = policy * APPEAL / (policy @ APPEAL) - (1 + lift) * PRODUCTION * APPEAL
    worth = worth - leaning * (leaning @ worth) / (leaning @ leaning)
    log["reward"] = clicks(rng, 0.1 * APPEAL[log["item_id"]])
    log["revenue"] = log["reward"] * rng.gamma(4, worth[log["item_id"]] / 4)
    gate = {"goal": {"metric": "revenue", "per": "reward"}}
    return study(log, policy, gate=gate, logging_policy=table(PRODUCTION) if known else None)


# The true lift is at the threshold, unless the name gives it.
ASSUMPTION_SCENARIOS: Mapping[str, Callable[[Rng], Study]] = {
    "Sound: seven days": sound,
    "Sound: quiet weekends, 600 keen and idle users, one item for all": weekly,
    "Items' appeal moves 30% a day": drifting,
    "Items' appeal moves 30% a day, +10%": partial(drifting, lift=0.1),
    "Late conversions, and it favours fast ones": late,
    "Late conversions, the window ends nine days earlier": partial(late, window={"until": _day(5)}),
    "Repeats lose appeal, and it repeats more": fading,
    "Trained on the log's first half": partial(trained_on_the_log, declared=False),
    "Trained on the log's first half, `trained_until`": partial(trained_on_the_log, declared=True),
    "It drops an item with one huge order in 50,000 rows": huge_order,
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
