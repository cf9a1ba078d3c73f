"""The gate's promise: a candidate that is no better passes at most alpha of the time.

A whole study costs too much to count errors on, so the promise is tested in two halves. Intervals
err at most alpha of the time, over hundreds of trials. And a study's verdicts are those of the
same intervals, at shares that add up to what is promised.
"""

from collections import Counter
from functools import cache

import pytest
from scipy import stats

from benchmarks import controls
from benchmarks.calibration import decisions_on, run_trial, studies_of
from benchmarks.scenarios import scenarios
from benchmarks.shops import Shop, policy
from benchmarks.study_scenarios import study_scenarios
from benchmarks.trials import interval_verdicts, lifts_of, seeded, verdict_of

pytestmark = pytest.mark.slow

ALPHA = 0.05
# How often one test would fail a product that errs exactly alpha of the time, on new seeds.
FALSE_ALARM = 0.005

RANKER = "A ranker that explores"
HEAVY_USERS = "300 heavy users with lasting tastes"
WRONG_MODEL = "A wrong reward model, `dr` deciding"
# The wrong verdict, and each scenario's trials. Those in which the gate errs far less than alpha
# have a pool of their own, since they would hide the others' errors.
POOLS = {
    "passes": (
        "pass",
        {
            "Negative rewards": 100,
            "4% never logged, negative rewards": 100,
            "4% never logged, `beta_ips` deciding": 100,
            HEAVY_USERS: 200,
            WRONG_MODEL: 100,
            RANKER: 100,
        },
    ),
    "fails": ("fail", {"4% on a never logged good item": 200, WRONG_MODEL: 100, RANKER: 100}),
    "passes on few clicks": (
        "pass",
        {"30 clicks in all": 100, "Differs only on a ten-click segment": 100},
    ),
}


def most_errors(trials):
    return stats.binom.isf(FALSE_ALARM, trials, ALPHA)


@cache
def shop_and_its_equal():
    shop = Shop.of(10, [1.0], 0.3, requests=5000)
    return shop, policy(shop.ranker(0))


def study_of(name, trial):
    if name != RANKER:
        return studies_of(scenarios()[name], trial)[0]
    shop, equal = shop_and_its_equal()
    return {
        "logs": {"path": shop.exploring(seeded(name, trial), 0.3).drop(columns="seen")},
        "logging_policy": policy(shop.production, epsilon=0.3),
        "candidates": {"new": {"policy": equal}},
        "gate": {},
    }


@cache
def tally(name, trials):
    return Counter(v for n in range(trials) for v in interval_verdicts(study_of(name, n), ALPHA))


def test_every_threshold_scenario_has_its_truth_at_the_threshold():
    for scenario in (each for each in scenarios().values() if each.kind == "threshold"):
        [rule] = scenario.gate.get("guardrails") or [scenario.gate.get("goal", {})]
        lifts = [scenario.world.lift(candidate) for candidate in scenario.candidates]
        threshold = rule.get("max_rise", rule.get("min_lift", 0))
        assert lifts == pytest.approx([threshold] * len(lifts), abs=1e-9), scenario.name


@pytest.mark.parametrize("pool", POOLS)
def test_intervals_err_at_most_alpha_of_the_time(pool):
    wrong, trials = POOLS[pool]
    errors = {name: tally(name, count)[wrong] for name, count in trials.items()}
    assert sum(errors.values()) <= most_errors(sum(trials.values())), errors
    assert not {name: n for name, n in errors.items() if n > most_errors(trials[name])}


@pytest.mark.parametrize("pool", ["passes", "fails"])
def test_the_pool_is_large_enough_to_catch_twice_alpha(pool):
    trials = sum(POOLS[pool][1].values())
    assert stats.binom.sf(most_errors(trials), trials, 2 * ALPHA) > 0.89


@pytest.mark.parametrize(
    "name",
    [
        HEAVY_USERS,
        WRONG_MODEL,
        # With 4%, the check of coverage would often block.
        "1% on a never logged bad item",
        "Ten candidates",
        "Fourteen daily looks, growing window",
        "Fourteen daily looks, rolling window",
        "Fourteen runs with no schedule, growing window",
    ],
)
def test_a_study_decides_by_those_intervals_and_spends_no_more_than_it_promises(name):
    studies, spent = studies_of(scenarios()[name], 0), []
    for study, decision in zip(studies, decisions_on(studies), strict=True):
        [alpha] = {candidate.alpha for candidate in decision.candidates.values()}
        for label, lift in lifts_of(study, alpha).items():
            decided = decision.candidates[label]
            ends = lift.lower, lift.upper
            assert (decided.lift.lower, decided.lift.upper) == pytest.approx(ends)
            assert decided.verdict == verdict_of(*ends, 0)
            spent.append(alpha)
    # Twenty tries in a row share alpha, and with no schedule the first three have more.
    first = [] if "daily looks" in name else [1, 1 / 4, 1 / 12]
    promised = ALPHA * sum([*first, *[1 / 20] * 20][: len(studies)])
    assert len(spent) == scenarios()[name].tries
    assert sum(spent) == pytest.approx(promised)


def test_the_error_of_an_estimated_curve_is_allowed_for():
    """These trials are too dear to count errors on, and the errors' sizes say more than a count."""
    name = "`item_position`, an estimated curve, a reordering, `logging_policy`"
    world, trials = study_scenarios()[name], 30
    lifts = [lifts_of(world.study(seeded(name, n)), ALPHA)["new"] for n in range(trials)]
    width = 2 * stats.norm.isf(ALPHA)
    errors = [(lift.value - world.lift) * width / (lift.upper - lift.lower) for lift in lifts]
    assert sum(error**2 for error in errors) <= stats.chi2.isf(FALSE_ALARM, trials)


def test_real_winners_pass_more_often_than_under_the_usual_rules():
    name, trials = "Ordinary, +4%, ESS 70% of the rows", 30
    counts = Counter(event for trial in range(trials) for event in run_trial(name, trial))
    assert counts.pop("pass") >= max(stats.binom.ppf(FALSE_ALARM, trials, 0.9), *counts.values())


@pytest.mark.parametrize(
    "name",
    ["About 30% too small on good items", "About 3% too small on good items, `logging_policy`"],
)
def test_wrong_propensities_are_blocked(name):
    assert [run_trial(name, trial) for trial in range(5)] == [{"blocked"}] * 5


@pytest.mark.parametrize(
    "name", ["10% exploration", "A fifth of users, mixture propensities, 50 rows each"]
)
def test_the_log_of_a_ranker_that_explores_is_not_blocked(name):
    assert not any("blocked" in controls.run_trial(name, trial)["+0.0%"] for trial in range(3))


def test_a_long_tail_is_a_warning_and_not_a_block():
    assert "pass" in controls.run_trial("50,000 long-tailed items, five eligible", 0)["+12.0%"]
