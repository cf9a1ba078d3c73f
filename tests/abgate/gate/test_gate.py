import numpy as np
import pandas as pd
import pytest

import abgate
from tests import shop
from tests.fixtures import ROOT

pytestmark = pytest.mark.slow


def with_metrics(rows=20_000):
    """Revenue falls under the better candidate. Complaints are rare and the same for every item."""
    log, rng = shop.log(rows), np.random.default_rng(1)
    return log.assign(
        revenue=log.reward * np.array([50, 20, 5, 1])[log.item_id],
        complaint=(rng.random(rows) < 0.01).astype(int),
    )


def ranking_study(users=300):
    """The candidate puts each user's liked item first, and the baseline second."""
    pairs = pd.MultiIndex.from_product([range(users), range(3)], names=["user_id", "item_id"])
    table = pairs.to_frame(index=False)
    return {
        "logs": shop.ABSENT,
        "ratings": table.assign(rating=5 - 2 * table.item_id),
        "baseline": {"recommendations": table.assign(score=np.array([3, 4, 1])[table.item_id])},
        "candidates": {"new": {"recommendations": table.assign(score=4.9 - 2 * table.item_id)}},
        "offline": {"relevant_from": 4, "metrics": ["mrr@3", "rmse"]},
    }


def test_the_textbook_case():
    decision = abgate.evaluate(ROOT / "examples/textbook/study.yaml").to_dict()
    [candidate] = decision["candidates"].values()
    assert candidate["ope"]["replay"]["value"] == pytest.approx(2 / 3)
    assert candidate["ope"]["ips"]["value"] == pytest.approx(1.2)
    assert candidate["verdict"] == "blocked"
    assert "effective sample size" in " ".join(candidate["reasons"])


def test_a_better_candidate_passes_and_the_test_is_sized(work):
    candidate = work.judge()
    assert candidate["verdict"] == "pass"
    assert 0 < candidate["lift"]["lower"] < 0.126 / 0.074 - 1 < candidate["lift"]["upper"]
    # The textbook size for two proportions, at the planned lift.
    rate = shop.log().reward.mean()
    lifted = rate * (1 + candidate["plan"]["lift"])
    textbook = 7.85 * (rate * (1 - rate) + lifted * (1 - lifted)) / (lifted - rate) ** 2
    assert candidate["plan"]["rows_per_arm"] == pytest.approx(textbook, rel=0.12)


def test_a_worse_candidate_fails_by_a_stated_amount(work):
    candidate = work.judge(shop.log(20_000), shop.WORSE)
    assert candidate["verdict"] == "fail"
    assert "percentage points" in candidate["reasons"][-1]


@pytest.mark.parametrize(("min_lift", "verdict"), [(0.7, "inconclusive"), (2, "fail")])
def test_the_threshold_comes_from_the_study(work, min_lift, verdict):
    assert work.judge(gate={"goal": {"min_lift": min_lift}})["verdict"] == verdict


def test_a_negative_threshold_means_no_worse_than(work):
    gate = {"goal": {"min_lift": -0.5}}
    assert work.judge(candidate=shop.WORSE, gate=gate)["verdict"] == "pass"


def test_inconclusive_says_how_much_data_would_settle_it(work):
    candidate = work.judge(gate={"goal": {"min_lift": 0.7}})
    plan = candidate["plan"]
    # The next try has a quarter of alpha, so z is 2.241 in place of 1.645. Power adds 0.842.
    growth = (plan["detectable"] / 0.1 * (2.241 + 0.842) / (1.645 + 0.842)) ** 2
    assert plan["rows_needed"] == pytest.approx(6000 * growth, rel=0.1)
    assert plan["days_needed"] == pytest.approx(plan["rows_needed"] / 600, abs=1.1)


@pytest.mark.parametrize("min_lift", [0, -0.1])
def test_production_itself_never_passes(work, min_lift):
    candidate = work.judge(candidate=shop.PRODUCTION, gate={"goal": {"min_lift": min_lift}})
    assert (candidate["verdict"], candidate["lift"]["value"]) == ("inconclusive", 0)
    assert "same policy" in candidate["text"]


@pytest.mark.parametrize("reward", [0, 1])
def test_a_constant_reward_never_passes(work, reward):
    candidate = work.judge(shop.log().assign(reward=reward), gate={"goal": {"min_lift": -0.5}})
    assert candidate["verdict"] == "inconclusive" and candidate["lift"]["reason"]


def test_alpha_is_shared_among_candidates(work):
    one = work.judge(gate={"alpha": 0.01})["lift"]
    five = {name: {"policy": shop.BETTER} for name in ("new", "b", "c", "d", "e")}
    assert work.judge(candidates=five)["lift"] == pytest.approx(one)


@pytest.mark.parametrize(
    ("guardrail", "verdict"),
    [
        ({"metric": "revenue", "max_drop": 0.02}, "fail"),
        ({"metric": "revenue", "max_drop": 0.8}, "pass"),
        ({"metric": "revenue", "min_value": 0.3}, "pass"),
        ({"metric": "reward", "min_value": 0.3}, "fail"),
        ({"metric": "reward", "max_rise": 0.1}, "fail"),
        ({"metric": "reward", "max_value": 0.3}, "pass"),
    ],
)
def test_guardrails_on_log_columns(work, guardrail, verdict):
    log, metric = with_metrics(), guardrail["metric"]
    logs = {"path": log, "ranges": {metric: [0, float(log[metric].max())]}}
    candidate = work.judge(logs, gate={"guardrails": [guardrail]})
    assert candidate["verdict"] == verdict
    assert ("guardrail is missed" in candidate["reasons"][0]) == (verdict == "fail")


def test_a_rare_harm_needs_verified_support_or_a_bound(work):
    log, rule = with_metrics(), {"metric": "complaint", "max_rise": 0.5}
    unknown = work.judge(log, gate={"guardrails": [rule]})
    assert unknown["verdict"] == "inconclusive" and "`logging_policy`" in unknown["text"]
    verified = work.judge(log, gate={"guardrails": [rule]}, logging_policy=shop.PRODUCTION)
    bounded = work.judge(log, gate={"guardrails": [rule | {"unlogged_bound": 0.05}]})
    assert verified["verdict"] == bounded["verdict"] == "pass"


@pytest.mark.parametrize("estimator", ["ips", "snips", "beta_ips", "dr", "clipped_ips"])
@pytest.mark.parametrize("known", [True, False])
def test_unlogged_mass_neither_passes_nor_fails_a_candidate(work, estimator, known):
    """Its logged part is 1% better, and 3% of it is on an item that could earn anything."""
    log = shop.log(60_000)
    log["reward"] = 0.4 + 0.5 * shop.CLICK_RATE[log.item_id]
    policy = np.append(0.97 * (0.85 * shop.PRODUCTION + 0.15 * shop.BETTER), 0.03)
    guess = pd.DataFrame({"item_id": range(5), "predicted_reward": 0.45})
    candidate = work.judge(
        {"path": log, "ranges": {"reward": [0, 1]}},
        candidates={"new": {"policy": policy, "predictions": guess}},
        logging_policy=shop.PRODUCTION if known else shop.ABSENT,
        gate={"estimator": estimator},
    )
    assert candidate["ope"]["snips"]["value"] > log.reward.mean()
    assert candidate["verdict"] == "inconclusive"


def test_a_declared_range_caps_values_and_says_so(work):
    log = shop.log()
    capped = work.judge({"path": log.assign(reward=9 * log.reward), "ranges": {"reward": [0, 1]}})
    assert capped["lift"] == work.judge(log)["lift"]
    assert capped["failed"]["within_range"]["observed"] == log.reward.sum()


def test_a_dominant_user_is_named(work):
    log = shop.log().astype({"user_id": str})
    log.loc[:1999, "user_id"] = "crawler-7"
    assert "crawler-7" in work.judge(log)["failed"]["largest_user"]["message"]


def test_one_user_is_no_evidence(work):
    assert work.judge(shop.log().assign(user_id=1))["verdict"] == "inconclusive"


def test_a_window_is_half_open_and_accounted_for(work):
    window = {"since": "2026-03-02", "until": "2026-03-05T01:00+01:00"}
    baseline = work.decide({"path": shop.log(), "window": window})["baseline"]
    assert (baseline["rows"], baseline["rows_read"]) == (1800, 6000)


def test_a_column_policy_equals_its_table(work):
    log = shop.log().assign(p_new=lambda rows: shop.BETTER[rows.item_id])
    # A column tells of repeats only by its weights, so that allowance would differ a little.
    log = log.drop(columns="timestamp")
    by_column = work.judge(log, {"column": "p_new"})
    assert by_column["lift"] == pytest.approx(work.judge(log)["lift"])


@pytest.mark.parametrize("as_column", [True, False])
def test_falling_back_on_production_has_weight_one(work, as_column):
    log = shop.log().assign(device=lambda rows: np.where(rows.index % 4, "web", "app"))
    log["p_new"] = np.where(log.device == "web", shop.BETTER[log.item_id], np.nan)
    policy = {"column": "p_new"} if as_column else shop.policy(shop.BETTER).assign(device="web")
    candidate = work.judge(
        {"path": log, "segments": ["device"]},
        candidates={"new": {"policy": policy, "fallback": "production"}},
    )
    expected = ((log.p_new / log.propensity).fillna(1) * log.reward).mean()
    assert candidate["ope"]["ips"]["value"] == pytest.approx(expected)
    assert candidate["failed"]["fallback_share"]["observed"] == 0.25


@pytest.mark.parametrize("first", [0, 1])
def test_ranked_recommendations_serve_as_the_policy(work, first):
    log = shop.log().assign(position=lambda rows: rows.index % 2 + first)
    lists = pd.DataFrame({"user_id": log.user_id.unique()}).merge(
        pd.DataFrame({"item_id": [0, 2, 3], "score": [0.1, 0.5, 0.9]}), how="cross"
    )
    candidate = work.judge(log, candidates={"new": {"recommendations": lists}})
    agrees = log.item_id == 3 - (log.position - first)
    assert candidate["ope"]["ips"]["value"] == pytest.approx(
        (agrees * log.reward / log.propensity).mean()
    )


def test_a_candidate_with_no_policy_is_blocked(work):
    candidate = work.judge(candidates=ranking_study()["candidates"])
    assert candidate["verdict"] == "blocked" and "no `policy`" in candidate["text"]


def test_ratings_alone_only_report(work):
    candidate = work.judge(**ranking_study())
    assert candidate["verdict"] == "inconclusive"
    assert (candidate["offline"]["mrr@3"]["value"], candidate["offline"]["mrr@3"]["baseline"]) == (
        1,
        0.5,
    )


@pytest.mark.parametrize("metric", ["mrr@3", "rmse"])
def test_an_offline_pass_is_labelled_as_exposure_biased(work, metric):
    candidate = work.judge(**ranking_study(), gate={"goal": {"metric": metric}})
    assert candidate["verdict"] == "pass" and "exposure-biased" in candidate["text"]


def test_three_unanimous_users_are_no_evidence(work):
    candidate = work.judge(**ranking_study(users=3), gate={"goal": {"metric": "mrr@3"}})
    assert candidate["verdict"] == "inconclusive"


def test_an_offline_rule_with_no_baseline_is_blocked(work):
    study = ranking_study() | {"baseline": shop.ABSENT}
    assert work.judge(**study, gate={"goal": {"metric": "mrr@3"}})["verdict"] == "blocked"


def test_an_offline_guardrail_beside_a_logged_goal(work):
    study = ranking_study() | {"logs": shop.log()}
    study["candidates"]["new"]["policy"] = shop.BETTER
    rules = [{"metric": "precision@3", "min_value": limit} for limit in (0.2, 0.5)]
    verdicts = [work.judge(**study, gate={"guardrails": [rule]})["verdict"] for rule in rules]
    assert verdicts == ["pass", "fail"]


def test_constant_scores_and_a_wrong_scale_are_findings(work):
    study = ranking_study()
    study["candidates"]["new"]["recommendations"]["score"] = 0.5
    assert {"constant_scores", "ties", "score_scale"} <= set(work.judge(**study)["failed"])
