"""The cases that the gate's promise is measured on."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from benchmarks.world import ITEMS, Array, World, normalised, table

# An amount needs a range before it can pass.
_CAPS = {"revenue": 30, "watch time": 5}


@dataclass(frozen=True)
class Scenario:
    """With `windows`, the same candidate is judged once on each range of the log's rows."""

    name: str
    kind: Literal["threshold", "power", "wrong propensities"]
    world: World
    candidates: Sequence[Array]
    gate: Mapping[str, Any] = field(default_factory=dict)
    verified: bool = False
    predictions: Array | None = None
    stated: Array | None = None
    windows: Sequence[tuple[int, int]] = ()

    @property
    def has_peers(self) -> bool:
        """The usual rules have no settings, so they are compared with the default gate alone."""
        return self.kind == "power" and not self.gate

    @property
    def tries(self) -> int:
        return len(self.candidates) * max(len(self.windows), 1)

    def study(self, log: pd.DataFrame) -> dict[str, Any]:
        cap = _CAPS.get(self.world.reward)
        ranges = {"reward": [0, cap]} if cap else {}
        predicted = self.predictions
        model = {} if predicted is None else {"predictions": table(predicted, "predicted_reward")}
        return {
            "logs": {"path": log, "segments": ["segment"], "ranges": ranges},
            "logging_policy": table(self.world.production) if self.verified else None,
            "candidates": {
                f"v{n}": {"policy": table(policy), **model}
                for n, policy in enumerate(self.candidates)
            },
            "ope": {"estimators": ["ips"] if self.has_peers else []},
            "gate": dict(self.gate),
        }


@cache
def scenarios() -> dict[str, Scenario]:
    every = (*_at_the_threshold(), *_scarce_items(), *_power(), *_wrong_propensities())
    return {scenario.name: scenario for scenario in every}


def _level(name: str, world: World, **settings: Any) -> Scenario:
    return Scenario(name, "threshold", world, [world.candidate(0)], **settings)


def _at_the_threshold() -> Iterator[Scenario]:
    usual, dense = World.ordinary(), replace(World.ordinary(0.4), rows=5000)
    yield _level("Ordinary", replace(usual, rows=50_000))
    yield _level("0.5% click rate", replace(World.ordinary(0.005), rows=20_000))
    yield _level("Mean reward 0.4, 5,000 rows", dense)
    heavy = replace(usual, rows=30_000, rows_per_user=100, taste=0.9)
    yield _level("300 heavy users with lasting tastes", heavy)
    yield _level("Heavy-tailed revenue", replace(usual, reward="revenue"))
    yield _level("30 clicks in all", replace(World.ordinary(0.01), rows=3000))
    yield _level("A bot with a third of the rows", replace(usual, bot=1 / 3))
    yield _level("Negative rewards", replace(dense, reward="signed"))
    sampled = replace(usual, rows=50_000, kept=0.05)
    yield _level("5% of the unclicked rows kept", sampled)
    for name in ("snips", "sndr"):
        title = f"5% of the unclicked rows kept, `logging_policy`, `{name}` deciding"
        yield _level(title, sampled, gate={"estimator": name}, verified=True)
    for margin in (0.05, -0.05):
        gate = {"goal": {"min_lift": margin}}
        yield Scenario(f"Margin {margin:+.0%}", "threshold", usual, [usual.candidate(margin)], gate)
    ten = [usual.candidate(0, seed=seed) for seed in range(1, 11)]
    yield Scenario("Ten candidates", "threshold", usual, ten)

    fixed = np.eye(ITEMS)[np.argsort(usual.production)[:, -1]]
    at_truth = {"goal": {"min_lift": usual.lift(fixed)}}
    yield Scenario("A deterministic candidate", "threshold", usual, [fixed], at_truth)
    flattering = np.where(dense.candidate(0) > dense.production, 0.9, 0.05)
    dr = {"gate": {"estimator": "dr"}, "verified": True}
    yield _level("A wrong reward model, `dr` deciding", dense, predictions=flattering, **dr)
    yield _level("A fitted reward model, `dr` deciding", dense, **dr)

    # The goal is sure to hold, so the guardrail alone decides.
    harm, sure = replace(World.ordinary(0.01), rows=20_000), {"min_lift": -0.9}
    rule = {"metric": "reward", "max_rise": 0.1}
    for name, guardrail, verified in (
        ("`logging_policy`", rule, True),
        ("`unlogged_bound`", rule | {"unlogged_bound": 0.05}, False),
    ):
        rules = {"goal": sure, "guardrails": [guardrail]}
        title = f"Lower-is-better guardrail, {name}"
        yield Scenario(title, "threshold", harm, [harm.candidate(0.1)], rules, verified=verified)

    days, fortnight = range(1, 15), replace(World.ordinary(0.1), rows=16_000)
    growing = [(0, 1000 * day) for day in days]
    rolling = [(1000 * (day - 1), 1000 * (day + 2)) for day in days]
    for name, windows in (("growing", growing), ("rolling", rolling)):
        title = f"Fourteen daily looks, {name} window"
        yield _level(title, fortnight, gate={"sequential": True}, windows=windows)

    yield _level("Fourteen runs with no schedule, growing window", fortnight, windows=growing)

    # The candidate changes one segment alone, and that segment has about ten clicks.
    niche = replace(usual, rate=usual.rate * np.array([0.08, 1, 1, 1])[:, None])
    changed = np.vstack([niche.candidate(0)[:1], niche.production[1:]])
    at_truth = {"goal": {"min_lift": niche.lift(changed)}}
    yield Scenario("Differs only on a ten-click segment", "threshold", niche, [changed], at_truth)


def _scarce_items() -> Iterator[Scenario]:
    """The candidate's true lift is 0, but the logged part of it looks better, or worse."""
    dense = replace(World.ordinary(0.4), rows=5000)
    lenient = {"rarely": 2e-4, "never": 0.0}

    def scarce(name: str, world: World, mass: float, **settings: Any) -> Scenario:
        return Scenario(name, "threshold", world, [world.candidate(0, scarce=mass)], **settings)

    for (how, propensity), mass in itertools.product(lenient.items(), (0.01, 0.04, 0.1)):
        world = dense.with_scarce_item(propensity, rate=0)
        yield scarce(f"{mass:.0%} on a {how} logged bad item", world, mass)
    rare, never = (dense.with_scarce_item(propensity, 0) for propensity in lenient.values())
    yield scarce("4% on a never logged good item", dense.with_scarce_item(0, rate=1), 0.04)
    yield scarce("4% never logged, negative rewards", replace(never, reward="signed"), 0.04)
    for name, world, verified in (
        ("never logged", never, False),
        ("rarely logged, `logging_policy`", rare, True),
    ):
        settings = {"gate": {"estimator": "beta_ips"}, "verified": verified}
        yield scarce(f"4% {name}, `beta_ips` deciding", world, 0.04, **settings)


def _power() -> Iterator[Scenario]:
    def better(name: str, world: World, lift: float, ess: float = 2 / 3, **more: Any) -> Scenario:
        return Scenario(name, "power", world, [world.candidate(lift, ess)], **more)

    usual = replace(World.ordinary(), rows=50_000)
    yield better("Ordinary, +4%, ESS 67% of the rows", usual, 0.04)
    yield better("Ordinary, +4%, ESS 70% of the rows", usual, 0.04, ess=0.7)
    watch_time = replace(World.ordinary(0.4), rows=5000, reward="watch time")
    for name, world, lift in (
        ("Watch time, +2.5%", watch_time, 0.025),
        ("Revenue, +15%", replace(usual, rows=20_000, reward="revenue"), 0.15),
    ):
        yield better(f"{name}, `ips`", world, lift)
        yield better(
            f"{name}, `beta_ips`", world, lift, gate={"estimator": "beta_ips"}, verified=True
        )
        yield better(f"{name}, `dr`", world, lift, gate={"estimator": "dr"}, verified=True)


def _wrong_propensities() -> Iterator[Scenario]:
    """No true lift. The log misstates its propensities in the way that flatters the candidate."""
    world = replace(World.ordinary(), rows=20_000)
    policy = world.candidate(0)
    yield Scenario("Right propensities, for comparison", "wrong propensities", world, [policy])
    favoured = np.log(policy / world.production)
    # This error leaves the mean weight near 1: too small on good items, too large on poor ones.
    hidden = (world.rate - world.rate.mean()) / world.rate.std()
    for (name, pattern), size in itertools.product(
        (("on favoured items", favoured / favoured.std()), ("on good items", hidden)),
        (0.03, 0.1, 0.3),
    ):
        stated = normalised(world.production * np.exp(-size * pattern))
        stated *= (
            1 if pattern is not hidden else (world.production * policy / stated).sum(1)[:, None]
        )
        title = f"About {size:.0%} too small {name}"
        yield Scenario(title, "wrong propensities", world, [policy], stated=stated)
    stated = normalised(world.production * np.exp(-0.03 * hidden))
    title = "About 3% too small on good items, `logging_policy`"
    yield Scenario(title, "wrong propensities", world, [policy], stated=stated, verified=True)
