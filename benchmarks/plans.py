"""Carries out the plans that verdicts give, and measures how often they come true.

    python -m benchmarks.plans [--trials 100] [--only TEXT]

Each trial gets a plan from a new log. The planned A/B test is then simulated many times at the
planned lift, or the gate is run once more on as many new rows as the plan asks for.
"""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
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
    candidate,
    clicks,
    study,
    table,
)
from benchmarks.trials import decision_on, read_options, seeded
from benchmarks.world import Array

_TESTS = 50
_DAYS, _RATE = 14, 0.05


@dataclass(frozen=True)
class Audience:
    """Users make `daily` requests each, and click at lasting rates with that `spread`."""

    users: int
    daily: float
    spread: float
    lift: float

    def drawn(self, rng: Rng, days: float) -> tuple[Any, Array]:
        """The requests and the click rate of each user who comes."""
        rows = rng.poisson(self.daily * days * rng.gamma(2, 0.5, self.users))
        shape = self.spread**-2
        return rows[rows > 0], rng.gamma(shape, _RATE / shape, (rows > 0).sum())


AUDIENCES = {
    "Most users come once": Audience(300_000, 0.012, 0.5, 0.1),
    "Users return now and then": Audience(20_000, 0.2, 0.7, 0.1),
    "A large lift": Audience(20_000, 0.2, 0.7, 0.2),
    "2,000 loyal users": Audience(2000, 3, 0.8, 0.06),
}


def ab_test_trial(name: str, number: int) -> float | None:
    """The share of the planned tests that confirm the lift. None if there was no pass."""
    audience, rng = AUDIENCES[name], seeded(name, number)
    rows, rates = audience.drawn(rng, _DAYS)
    user = np.repeat(range(len(rows)), rows)
    log = _log(rng, rates[user], user_id=user)
    log["timestamp"] = START + pd.to_timedelta(rng.uniform(0, _DAYS, len(log)), "D").floor("s")
    decided = decision_on(study(log, candidate(audience.lift))).candidates["new"]
    if decided.verdict != "pass":
        return None
    return float(np.mean([_confirms(rng, audience, decided.plan) for _ in range(_TESTS)]))


def _log(rng: Rng, rates: Array, appeal: Array = APPEAL, **columns: Any) -> pd.DataFrame:
    item = rng.choice(ITEMS, len(rates), p=PRODUCTION)
    shown = {"item_id": item, "propensity": PRODUCTION[item], "day": 0, "level": 1}
    return pd.DataFrame(shown | columns | {"reward": clicks(rng, rates * appeal[item])})


def _confirms(rng: Rng, audience: Audience, plan: dict[str, float]) -> bool:
    """A two-sided 5% test of the click rate, with errors by user."""
    rows, rates = audience.drawn(rng, plan["days"])
    size = min(round(plan["users_per_arm"]), len(rows) // 2)
    means, variances = [], []
    for arm, lift in ((slice(size), 0), (slice(size, 2 * size), plan["lift"])):
        earned = rng.binomial(rows[arm], np.minimum(rates[arm] * (1 + lift), 1))
        means.append(earned.sum() / rows[arm].sum())
        variances.append(((earned - means[-1] * rows[arm]) ** 2).sum() / rows[arm].sum() ** 2)
    return bool(means[1] - means[0] > 1.96 * np.sqrt(sum(variances)))


HARMS: dict[str, dict[str, Any]] = {
    "A rare harm": {"rule": {"max_rise": 0.5}},
    "A rare harm, `unlogged_bound`": {"rule": {"max_rise": 0.1, "unlogged_bound": 0.05}},
    "A rare harm, `logging_policy`": {
        "rule": {"max_rise": 0.1},
        "logging_policy": table(PRODUCTION),
    },
}


def rows_trial(name: str, number: int) -> float | None:
    """Whether the rows asked for settle the rule at the second look. None if none were."""
    rng = seeded(name, number)
    judged = partial(_judged, rng, HARMS.get(name))
    first = judged(3000, 0.0, 0.05)
    if "rows_needed" not in (plan := first.plan):
        return None
    alpha = 0.05 * first.look.next_share
    lift = 0 if name in HARMS else plan["lift_to_settle"]
    return float(judged(int(plan["rows_needed"]), lift, alpha).rules[-1].outcome == "met")


def _judged(rng: Rng, harm: dict[str, Any] | None, rows: int, lift: float, alpha: float) -> Any:
    # A plan is for one candidate, so the lift comes from the items' appeal.
    policy, sections = candidate(0), dict(harm or {})
    favour = policy / PRODUCTION - 1
    log = _log(rng, np.full(rows, _RATE), APPEAL + lift * favour / (policy @ favour))
    gate: dict[str, Any] = {"alpha": alpha}
    if harm:
        log["complaint"] = clicks(rng, np.full(rows, 0.01))
        gate["goal"] = {"min_lift": -0.9}
        gate["guardrails"] = [{"metric": "complaint", **sections.pop("rule")}]
    return decision_on(study(log, policy, gate=gate, **sections)).candidates["new"]


def main() -> None:
    options = read_options(__doc__, trials=100)
    cases = dict.fromkeys(AUDIENCES, ab_test_trial) | dict.fromkeys(["A goal", *HARMS], rows_trial)
    print("| Case | Plans | Came true |\n|---|---:|---:|")
    with ProcessPoolExecutor(options.workers) as pool:
        for name, trial in (each for each in cases.items() if options.only in each[0]):
            found = [
                x for x in pool.map(partial(trial, name), range(options.trials)) if x is not None
            ]
            print(f"| {name} | {len(found)} | {np.mean(found):.1%} |", flush=True)


if __name__ == "__main__":
    main()
