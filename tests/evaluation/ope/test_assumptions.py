"""Logs on which something that a verdict assumes is false, dense rewards, ratios and plans."""

import numpy as np
import pytest

import abgate
from benchmarks import assumption_scenarios as cases
from benchmarks import plans, services, tastes
from benchmarks.trials import decision_on
from tests import shop

pytestmark = pytest.mark.slow


def judged(case, seed=0, **options):
    return decision_on(case(np.random.default_rng(seed), **options)).candidates["new"]


def width(candidate):
    return candidate.lift.upper - candidate.lift.lower


def test_days_that_disagree_widen_the_interval(work):
    steady = shop.log(20_000)
    odd = (steady["timestamp"].dt.day % 2 == 1).to_numpy()
    chance = np.where(odd, shop.CLICK_RATE[steady["item_id"]], 0.1 - 0.03 * steady["item_id"])
    moving = steady.assign(reward=services.clicks(np.random.default_rng(1), chance))
    calm, found = (work.judge(log) for log in (steady, moving))
    assert "day to day" in found["text"] and "day to day" not in calm["text"]
    assert found["lift"]["value"] > 0.1 and found["verdict"] == "inconclusive"
    # Without its days, the same log passes.
    assert work.judge(moving.drop(columns="timestamp"))["verdict"] == "pass"


@pytest.mark.parametrize("personal", [False, True])
def test_a_column_gains_nothing_from_excess_mass(personal):
    honest, inflated = (
        judged(cases.stars, lift=0, personal=personal, total=total) for total in (1, 1.01)
    )
    assert inflated.verdict != "pass"
    if inflated.trusted:
        assert inflated.lift.lower < max(honest.lift.lower, 0) + 0.001


def test_a_baseline_and_then_the_users_past_narrow_a_dense_metric():
    cuped, constant, plain = (
        judged(cases.watch_time, lift=0.005, **options)
        for options in ({}, {"past": False}, {"known": False})
    )
    assert width(cuped) < 0.9 * width(constant) < 0.9 * width(plain)


@pytest.mark.parametrize("form", [{}, {"personal": True, "unlogged_mass": 0}])
def test_a_column_has_that_power_where_its_support_is_known(form):
    assert width(judged(cases.stars, lift=0.003, **form)) < 0.003


@pytest.mark.parametrize("personal", [False, True])
def test_mass_that_was_never_logged_does_not_get_the_baseline(personal):
    # On the logged items alone, the candidate is better by 0.76%.
    assert judged(cases.stars, lift=0, never=0.01, personal=personal).lift.lower < 0.002


def test_a_declared_mass_that_the_log_contradicts_is_ignored():
    found = judged(cases.stars, lift=0, personal=True, never=0.03, unlogged_mass=0)
    assert found.verdict != "pass" and "contradicts `unlogged_mass`" in " ".join(found.reasons)


def test_a_ratio_is_one_weighted_total_over_another(work):
    log = shop.log(20_000)
    log["revenue"] = log["reward"] * np.array([40.0, 30, 20, 10])[log["item_id"]]
    weight = (shop.BETTER / shop.PRODUCTION)[log["item_id"]]
    ours = (weight * log["revenue"]).sum() / (weight * log["reward"]).sum()
    expected = ours / (log["revenue"].sum() / log["reward"].sum()) - 1
    rule = {"metric": "revenue", "per": "reward"}
    found = work.judge(log, gate={"goal": rule}, logging_policy=shop.PRODUCTION)
    assert found["lift"]["value"] == pytest.approx(expected) and found["verdict"] == "fail"
    assert "revenue per reward" in found["text"]
    gate = {"guardrails": [rule | {"max_drop": 0.5}, rule | {"min_value": 25}]}
    guarded = work.judge(log, gate=gate, logging_policy=shop.PRODUCTION)
    assert [each["outcome"] for each in guarded["rules"]] == ["met", "met", "missed"]


@pytest.mark.parametrize("per", ["reward", "ndcg@10"])
def test_a_ratio_needs_two_columns_of_the_log(work, per):
    with pytest.raises(abgate.DataError, match="two different columns"):
        work.judge(gate={"goal": {"metric": "reward", "per": per}})


def test_a_ratio_over_nothing_is_no_pass(work):
    found = work.judge(shop.log().assign(orders=0), gate={"goal": {"per": "orders"}})
    assert found["verdict"] != "pass" and found["lift"]["value"] is None


@pytest.mark.parametrize("audience", ["Users return now and then", "2,000 loyal users"])
def test_the_planned_test_has_about_the_power_that_it_states(audience):
    found = [plans.ab_test_trial(audience, trial) for trial in range(8)]
    assert 0.7 < np.mean([each for each in found if each is not None]) < 0.9


def test_the_benchmark_on_tastes_judges_against_the_exact_lift():
    rng = np.random.default_rng(0)
    appeal = rng.random((200, 30))
    liked = (rng.random(appeal.shape) < appeal).astype(float)
    trials = [tastes.run_trial(liked, [appeal, -appeal], trial, users=2000) for trial in (0, 1)]
    assert {each.verdicts["abgate"]: each.lift > 0 for each in trials} == {
        "pass": True,
        "fail": False,
    }
    assert "| abgate | 0.0% | 0.0% | 100.0% |" in tastes.table(trials)
