"""Logs that mislead by far more than chance give no pass, and sound twins of them still do."""

import numpy as np
import pandas as pd
import pytest

import evaluation
from benchmarks import default_scenarios as cases
from benchmarks.services import APPEAL, PRODUCTION, Service, candidate, clicks, table
from benchmarks.trials import decision_on
from evaluation.ope.sensitivity import drift
from tests import shop

pytestmark = pytest.mark.slow


def judged(case, **options):
    trial = case(np.random.default_rng(0), **options)
    return decision_on(trial.study).candidates["new"], trial.lifts["new"]


@pytest.mark.parametrize(
    ("case", "options", "cause"),
    [
        (cases.late, {"delay": 3}, "rewards that have yet to arrive"),
        (cases.late, {"delay": 10}, "rewards that have yet to arrive"),
        (cases.improved, {"when": 11.5, "gain": 0.15}, "a change in production on 2026-03-14"),
        (cases.untested_curve, {"power": 0.1}, "a flatter curve"),
        (cases.competing, {"loss": 0.15}, "items of one kind competing"),
        (cases.competing, {"loss": 0.15, "categories": True}, "items of one genre competing"),
        (cases.explores_less, {"epsilon": 0.01}, "only from exploring less"),
    ],
    ids=lambda each: getattr(each, "__name__", None),
)
def test_the_interval_that_is_shown_allows_for_the_cause(case, options, cause):
    found, truth = judged(case, **options)
    assert found.verdict == "inconclusive" and cause in found.reasons[0]
    assert found.lift.lower < truth <= 0 < 0.05 < found.lift.value
    assert not any(reason.startswith("But") for reason in found.reasons)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (cases.late, {"delay": 1}),
        (cases.ordinary, {"crawler": 0.4}),
        (cases.ordinary, {"weekly": True}),
        (cases.retrained_nightly, {}),
        (cases.unscored_users, {"share": 1e-4}),
    ],
    ids=lambda each: getattr(each, "__name__", None),
)
def test_a_real_gain_still_passes(case, options):
    found, truth = judged(case, lift=0.2, **options)
    assert found.verdict == "pass" and found.lift.lower < truth < found.lift.upper


def test_following_the_advice_on_late_rewards_gives_the_true_lift():
    assert "`until`" in judged(cases.late, delay=3)[0].next_step
    found, _ = judged(cases.late, delay=1, window={"until": "2026-03-11"})
    assert found.lift.reason is None and abs(found.lift.value) < 0.05


def test_following_the_advice_on_exploring_less_settles_it(work):
    study = cases.explores_less(np.random.default_rng(0), 0.01).study
    assert "`baseline: {logged: true}`" in decision_on(study).candidates["new"].next_step
    assert decision_on(study | {"baseline": {"logged": True}}).candidates["new"].verdict == "pass"


def test_fatigue_is_corrected_to_the_policy_s_own_repeats():
    """With so many rows, the lower bound is near the truth, far below the plain estimate."""
    rng, loss = np.random.default_rng(0), 0.1
    log = Service(200_000, 20_000).visits(rng)
    kept = (1 - loss) ** log.groupby(["user_id", "item_id"]).cumcount()
    log["reward"] = rng.gamma(50, APPEAL[log["item_id"]] * kept / 50)
    truth = APPEAL[5] * ((1 - loss) ** log.groupby("user_id").cumcount()).mean() / log.reward.mean()
    lift = evaluation.off_policy(log, table(np.eye(10)[5]), logging_policy=table(PRODUCTION)).lift
    assert "10% less each time" in lift.reason
    assert lift.value > 0.25 and truth - 1 - 0.04 < lift.lower < truth - 1 + 0.01


def test_weight_beyond_a_total_of_one_earns_nothing():
    rng = np.random.default_rng(0)
    log, new = Service(100_000, 100_000).visits(rng).drop(columns="timestamp"), candidate(0)
    log["item_id"] = np.where(rng.random(len(log)) < 0.04, 3, log["item_id"])
    log["reward"] = clicks(rng, 0.2 * APPEAL[log["item_id"]])
    lift = evaluation.off_policy(log, table(new)).lift
    assert lift.value > 0.03 and lift.lower < 0


@pytest.mark.parametrize(
    "policy",
    [{}, {"epsilon": 0.1}, {"temperature": 1.0}],
    ids=["a ranker", "it explores", "it draws"],
)
def test_users_without_scores_are_unsupported_mass(work, policy):
    log = shop.log(12_000).assign(request_id=lambda rows: rows.index // 2)
    log = log.assign(position=log.index % 2 + 1, user_id=log.request_id % 1000)
    scores = pd.DataFrame({"user_id": np.arange(4000) // 4, "item_id": np.arange(4000) % 4})
    scores["score"] = scores.item_id * 1.0
    whole, lacking, worse = (
        work.judge(log, {"path": rows, **policy}, logging_policy=shop.PRODUCTION)
        for rows in (scores, scores[40:], scores[400:])
    )
    assert (whole["verdict"], lacking["verdict"], worse["verdict"]) == ("pass", "pass", "blocked")
    assert lacking["lift"]["value"] < whole["lift"]["value"]
    assert lacking["lift"]["upper"] > whole["lift"]["upper"]


def test_a_step_is_told_from_a_slope_and_from_daily_noise():
    days, rng = np.arange(14.0), np.random.default_rng(0)

    def step_in(values):
        return drift._last_step(drift._Series(values + rng.normal(0, 0.01, 14), np.full(14, 1e-4)))

    assert step_in(0.2 * (days >= 9) + 0.1 * (days == 8)) == 9
    assert step_in(0.02 * days) == 0
    assert sum(bool(step_in(rng.normal(0, 0.1, 14))) for _ in range(200)) <= 6
