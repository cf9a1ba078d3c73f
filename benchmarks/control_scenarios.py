"""Cases on logs as real recommenders write them. Each log judges several candidates at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from benchmarks import lists
from benchmarks.shops import TASTES, Shop, policy
from benchmarks.world import Array, normalised

Rng = np.random.Generator
CURVE = np.arange(1, 6) ** -0.6


@dataclass(frozen=True)
class Trial:
    """A study, and each candidate's true lift.

    `plain` has what a plain paired z-test finds when it is told the true weights and trusts them.
    """

    study: dict[str, Any]
    lifts: Mapping[str, float]
    plain: Mapping[str, str] = field(default_factory=dict)


def trial_of(
    shop: Shop,
    log: pd.DataFrame,
    rankers: Mapping[str, Array],
    control: float | None = None,
    **study: Any,
) -> Trial:
    logs = {"path": log.drop(columns="seen"), **study.pop("logs", {})}
    candidates = {name: {"policy": policy(scores)} for name, scores in rankers.items()}
    lifts = {name: shop.lift(scores, control) for name, scores in rankers.items()}
    return Trial({"logs": logs, "candidates": candidates, **study}, lifts)


def _rankers(shop: Shop, *lifts: float, **how: Any) -> dict[str, Array]:
    return {f"{lift:+.1%}": shop.ranker(lift, **how) for lift in lifts}


def _plain(log: pd.DataFrame, gaps: Any) -> str:
    by_user = (gaps * log["reward"]).groupby(log["user_id"]).sum()
    z = by_user.mean() / by_user.sem()
    return "pass" if z > 1.645 else "fail" if z < -1.645 else "inconclusive"


def _with_plain(
    trial: Trial,
    shop: Shop,
    log: pd.DataFrame,
    rankers: Mapping[str, Array],
    logger: Array,
    control: Array,
) -> Trial:
    gaps = {name: (shop.attention(scores) - control) / logger for name, scores in rankers.items()}
    plain = {name: _plain(log, gap[log["taste"], log["item_id"]]) for name, gap in gaps.items()}
    return replace(trial, plain=plain)


@cache
def single_slot(rate: float = 0.05, requests: int = 50_000, visits: int = 5) -> Shop:
    return Shop.of(10, [1.0], rate, requests=requests, visits=visits)


@cache
def _top_five(requests: int) -> Shop:
    return Shop.of(30, CURVE, 0.1, requests=requests)


def own_ranker(rng: Rng) -> Trial:
    shop = _top_five(10_000)
    return trial_of(shop, shop.exploring(rng, 0.05), {"itself": shop.production})


def ten_percent(rng: Rng, verified: bool) -> Trial:
    shop = single_slot()
    logger = policy(shop.production, epsilon=0.1) if verified else None
    return trial_of(shop, shop.exploring(rng, 0.1), _rankers(shop, -0.01, 0), logging_policy=logger)


def random_bucket(rng: Rng) -> Trial:
    shop = single_slot(requests=30_000)
    control = {"policy": policy(shop.production)}
    return trial_of(shop, shop.exploring(rng, 1), _rankers(shop, -0.1, 0), baseline=control)


def improved_halfway(rng: Rng) -> Trial:
    shop = single_slot()
    newer, (user, taste) = shop.ranker(0.06), shop.visitors(rng)
    later = (np.arange(shop.requests) >= shop.requests / 2)[:, None]
    ranked = np.where(later, shop.top(newer)[taste], shop.top(shop.production)[taste])
    log = shop.log(rng, user, taste, *shop.served(rng, ranked, rng.random(len(user)) < 0.1, 0.1))
    control = shop.value(shop.top(newer))
    rankers = _rankers(shop, 0, control=control, like=newer)
    return trial_of(shop, log, rankers, control, baseline={"policy": policy(newer)})


def user_buckets(rng: Rng, given: str) -> Trial:
    """A fifth of users see random items. `given` is what the study is told of that."""
    shop = single_slot(0.1, visits=50 if given == "mixture" else 5)
    user, taste = shop.visitors(rng)
    random = (rng.random(shop.requests) < 0.2)[user]
    epsilon = 0.2 if given == "mixture" else 1.0 * random
    log = shop.log(
        rng, user, taste, *shop.served(rng, shop.top(shop.production)[taste], random, epsilon)
    )
    log["bucket"] = np.where(random, "explore", "main")
    policies = {"main": policy(shop.production), "explore": policy(shop.production, epsilon=1)}
    studies: dict[str, dict[str, Any]] = {
        "column": {"logs": {"arms": {"column": "bucket"}}},
        "policies": {"logs": {"arms": {"column": "bucket", "policies": policies}}},
        "mixture": {"logging_policy": policy(shop.production, epsilon=0.2)},
    }
    rankers = _rankers(shop, 0, 0.23, -0.23)
    trial = trial_of(shop, log, rankers, **studies[given])
    if given != "column":
        logger = shop.attention(shop.production, 0.2)
        return _with_plain(trial, shop, log, rankers, logger, shop.attention(shop.production))
    weights = {n: 10 * shop.attention(s)[log["taste"], log["item_id"]] for n, s in rankers.items()}
    gaps = {
        n: np.where(random, w / random.mean(), -1 / (1 - random.mean())) for n, w in weights.items()
    }
    return replace(trial, plain={name: _plain(log, gap) for name, gap in gaps.items()})


def two_sharp_loggers(rng: Rng) -> Trial:
    """Each candidate takes one logger's favourite or the other's, by taste."""
    shop = single_slot(0.25)
    both, (user, taste) = (shop.production, shop.scores(0.5, seed=3)), shop.visitors(rng)
    second = (rng.random(shop.requests) < 0.5)[user]
    ranked = np.where(second[:, None], shop.top(both[1])[taste], shop.top(both[0])[taste])
    log = shop.log(rng, user, taste, *shop.served(rng, ranked, rng.random(len(user)) < 0.05, 0.05))
    log["bucket"] = np.where(second, "b", "a")
    logger = (shop.attention(both[0], 0.05) + shop.attention(both[1], 0.05)) / 2
    control = float((logger * shop.appeal).sum() / TASTES)
    gain = ((shop.attention(both[1]) - shop.attention(both[0])) * shop.appeal).sum(axis=1)
    # From the worse favourite for every taste to the better one, a taste at a time.
    steps = [
        np.where(((gain > 0) == (np.arange(TASTES) < n))[:, None], both[1], both[0])
        for n in range(TASTES)
    ]
    lifts = np.array([shop.lift(scores, control) for scores in steps])
    rankers = {f"{x:+.1%}": steps[np.searchsorted(lifts, x) - 1] for x in (0, 0.05, -0.05)}
    arms = {
        "column": "bucket",
        "policies": {n: policy(s, epsilon=0.05) for n, s in zip("ab", both, strict=True)},
    }
    trial = trial_of(shop, log, rankers, control, logs={"arms": arms}, baseline={"logged": True})
    return _with_plain(trial, shop, log, rankers, logger, logger)


def long_tail(rng: Rng) -> Trial:
    """Each request has one item from each fifth of the catalogue, whose fifths differ in appeal."""
    rows, appeal = 50_000, np.array([0.03, 0.04, 0.05, 0.06, 0.07])
    items = 5 * rng.choice(10_000, (rows, 5), p=normalised(np.arange(1.0, 10_001) ** -0.8)) + range(
        5
    )
    kind = rng.integers(5, size=rows)
    log = pd.DataFrame(
        {"request_id": range(rows), "item_id": items[range(rows), kind], "propensity": 0.2}
    )
    log["reward"] = (rng.random(rows) < appeal[kind]) * 1
    shares = {"+0.0%": [0.3, 0.1, 0.2, 0.1, 0.3], "+12.0%": [0.08, 0.14, 0.2, 0.26, 0.32]}
    table = pd.DataFrame({"request_id": np.repeat(range(rows), 5), "item_id": items.ravel()})
    candidates = {
        n: {"policy": table.assign(probability=np.tile(p, rows))} for n, p in shares.items()
    }
    lifts = {name: float(appeal @ p / appeal.mean() - 1) for name, p in shares.items()}
    logs = {"path": log, "returning_users": False}
    return Trial({"logs": logs, "candidates": candidates, "baseline": {"logged": True}}, lifts)


def top_five(rng: Rng, curve: Any = CURVE, requests: int = 100_000) -> Trial:
    shop = _top_five(requests)
    log, rankers = shop.exploring(rng, 0.05), _rankers(shop, 0, 0.14, -0.12)
    trial = trial_of(
        shop,
        log,
        rankers,
        logs={"position_bias": curve if isinstance(curve, str) else curve.tolist()},
        logging_policy=policy(shop.production, epsilon=0.05),
        gate={"estimator": "item_position"},
    )
    logger = shop.attention(shop.production, 0.05)
    return _with_plain(trial, shop, log, rankers, logger, shop.attention(shop.production))


def one_random_slot(rng: Rng, curve: Any, reorders: bool = False) -> Trial:
    """The third slot draws from the items that are not in the other four."""
    shop = _top_five(10_000)
    order, (user, taste) = np.argsort(-shop.production, axis=1), shop.visitors(rng)
    fixed, others = order[:, :4], order[:, 4:]
    shown = np.insert(fixed[taste], 2, others[taste, rng.integers(26, size=len(user))], axis=1)
    log = shop.log(rng, user, taste, shown, np.tile([1, 1, 1 / 26, 1, 1], (len(user), 1)))
    control = float(np.mean([shop.value(np.insert(fixed, 2, each, axis=1)) for each in others.T]))
    rankers = _rankers(shop, -0.024, 0, 0.14, control=control)
    if reorders:
        rankers = {"best first": best_first(shop, shop.ranker(-0.13, control), 0, control)}
    logs = {"position_bias": curve if isinstance(curve, str) else curve.tolist()}
    return trial_of(shop, log, rankers, control, logs=logs, gate={"estimator": "item_position"})


def best_first(
    shop: Shop, scores: Array, lift: float | None = None, control: float | None = None
) -> Array:
    """The same top items in the order of their appeal, for as many tastes as `lift` allows."""
    ordered = np.where(shop.attention(scores) > 0, 100 + shop.appeal, scores)
    steps = (np.vstack([ordered[:n], scores[n:]]) for n in range(TASTES, 0, -4))
    return next(each for each in steps if lift is None or shop.lift(each, control) <= lift)


def guessed_curve(rng: Rng) -> Trial:
    """The candidate's items are worse, but in a better order, which a steep curve overrates."""
    shop = _top_five(30_000)
    rankers = {f"{x:+.1%}": best_first(shop, shop.ranker(x - 0.08), x) for x in (-0.13, 0)}
    return trial_of(
        shop,
        shop.exploring(rng, 0.05),
        rankers,
        logs={"position_bias": (1 / np.arange(1, 6)).tolist()},
        logging_policy=policy(shop.production, epsilon=0.05),
        gate={"estimator": "item_position"},
    )


@cache
def _ten_slots(keenness: float, leaving: float) -> Shop:
    return Shop.of(20, (1 - leaving) ** np.arange(10.0), 0.1, keenness, stop=True, requests=10_000)


def stop_at_a_click(rng: Rng, estimator: str, keenness: float = 0.1, leaving: float = 0) -> Trial:
    shop = _ten_slots(keenness, leaving)
    rankers = {"reordered": best_first(shop, shop.production)}
    if estimator == "cascade":
        rankers |= (
            {"+0.0%": best_first(shop, shop.ranker(-0.02), 0)} if leaving else _rankers(shop, 0)
        )
        rankers |= _rankers(shop, 0.08)
    logger = policy(shop.production, epsilon=0.5)
    return trial_of(
        shop,
        shop.exploring(rng, 0.5),
        rankers,
        logging_policy=logger,
        gate={"estimator": estimator},
    )


def scrolled(rng: Rng) -> Trial:
    """Users stop at a click, or leave after one slot in five. Only what they saw is logged."""
    reach = 0.8 ** np.arange(lists.SLOTS)
    production, value = lists.plackett_luce(lists.APPEAL**0.3), lists.FROM_THE_TOP @ reach
    world = lists.ListWorld("rips", lists.APPEAL[lists.LISTS], production, production, 20_000)
    state, log, lifts = rng.bit_generator.state, None, {}
    for name, weights in _scrolled_candidates().items():
        rng.bit_generator.state = state
        rows = replace(world, candidate=lists.plackett_luce(weights)).study(rng)["logs"]["path"]
        log = (rows if log is None else log).assign(
            **{name: rows["new"], f"{name} list": rows["new_prefix"]}
        )
        lifts[name] = float(lists.plackett_luce(weights) @ value / (production @ value) - 1)
    assert log is not None
    unstopped = log.groupby("request_id")["reward"].cumsum() == log["reward"]
    staying = rng.random(world.requests)[log["request_id"]] < reach[log["position"] - 1]
    candidates = {n: {"policy": {"column": n, "prefix_column": f"{n} list"}} for n in lifts}
    logs = {"path": log[unstopped & staying], "returning_users": False}
    return Trial({"logs": logs, "candidates": candidates, "gate": {"estimator": "rips"}}, lifts)


@cache
def _scrolled_candidates() -> dict[str, Array]:
    value = lists.FROM_THE_TOP @ 0.8 ** np.arange(lists.SLOTS)
    usual = lists.plackett_luce(lists.APPEAL**0.3) @ value
    noise = np.exp(0.3 * np.cos(2 * np.arange(lists.ITEMS)))

    def power(lift: float) -> float:
        return float(
            brentq(
                lambda p: lists.plackett_luce(noise * lists.APPEAL**p) @ value / usual - 1 - lift,
                -2,
                2,
            )
        )

    return {f"{lift:+.1%}": noise * lists.APPEAL ** power(lift) for lift in (0, 0.08)}


CONTROL_SCENARIOS: Mapping[str, Callable[[Rng], Trial]] = {
    "Production's own top 5, 5% exploration": own_ranker,
    "10% exploration": partial(ten_percent, verified=False),
    "10% exploration, `logging_policy`": partial(ten_percent, verified=True),
    "Only the random bucket, control named": random_bucket,
    "Production improved halfway, control named": improved_halfway,
    "A fifth of users see random items, `arms`": partial(user_buckets, given="column"),
    "A fifth of users see random items, `arms.policies`": partial(user_buckets, given="policies"),
    "A fifth of users, mixture propensities, 50 rows each": partial(user_buckets, given="mixture"),
    "Two sharp loggers, `arms.policies`": two_sharp_loggers,
    "50,000 long-tailed items, five eligible": long_tail,
    "Top 5 of 30, curve known": top_five,
    "Top 5 of 30, 30,000 visits, curve estimated": partial(
        top_five, curve="estimated", requests=30_000
    ),
    "One random slot in five, curve estimated": partial(one_random_slot, curve="estimated"),
    "One random slot in five, curve known": partial(one_random_slot, curve=CURVE),
    "One random slot in five, curve guessed too steep": partial(
        one_random_slot, curve=1 / np.arange(1, 6), reorders=True
    ),
    "Top 5 of 30, 30,000 visits, curve guessed too steep": guessed_curve,
    "Ten slots, users stop at a click, `ips`": partial(stop_at_a_click, estimator="ips"),
    "Ten slots, users stop at a click, `cascade`": partial(stop_at_a_click, estimator="cascade"),
    "Ten slots, `cascade`, users differ in keenness and leave": partial(
        stop_at_a_click, estimator="cascade", keenness=0.7, leaving=0.1
    ),
    "Only slots scrolled to are logged, `rips`": scrolled,
}
