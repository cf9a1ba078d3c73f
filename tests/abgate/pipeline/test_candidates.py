"""Candidates given as functions or scores, and what is reported beside the lift."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import abgate
from tests import shop

pytestmark = pytest.mark.slow

MODEL = """
import pandas as pd

def policy(requests, artifact):
    assert set(requests) == {"request_id", "user_id", "timestamp", "age"}, list(requests)
    assert requests.age.dtype == float
    shares = [float(share) for share in artifact.read_text().split()]
    return pd.concat(
        pd.DataFrame({"item_id": item, "probability": share}, index=requests.index)
        for item, share in enumerate(shares)
    )
"""


def model_study(work, code=MODEL, log=None, **policy):
    (work.folder / "model.py").write_text(code)
    (work.folder / "shares.txt").write_text(" ".join(map(str, shop.BETTER)))
    logs = {"path": (shop.log() if log is None else log).assign(age=30), "features": ["age"]}
    function = {"callable": "model:policy", "artifact": "shares.txt", **policy}
    return work.study(logs, function, ope={"estimators": ["ips"]})


def test_a_function_equals_its_table_on_rows_after_training(work):
    log = shop.log()
    study = model_study(work, trained_until="2026-03-03")
    candidate = abgate.evaluate(study).to_dict()["candidates"]["new"]
    assert "model" not in sys.modules
    assert candidate["coverage"]["rows"] == (log.timestamp > "2026-03-03").sum()
    assert candidate["lift"] == pytest.approx(work.judge(log[log.timestamp > "2026-03-03"])["lift"])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def policy(r, a): return [1]", "must return a DataFrame"),
        ("def policy(r, a): return r.assign(item_id=1).set_index('timestamp')", "index has values"),
        ("def other(): pass", "has no function policy"),
    ],
)
def test_a_function_that_breaks_the_contract(work, code, message):
    with pytest.raises(abgate.DataError, match=message):
        abgate.evaluate(model_study(work, code))


@pytest.mark.parametrize(
    "settings",
    [
        {"code": "def policy(r, a): return r[:9].assign(item_id=3)"},
        {"trained_until": "2027-01-01"},
        {"log": shop.log().drop(columns="propensity")},
    ],
    ids=["requests left out", "trained on everything", "a broken log"],
)
def test_a_function_with_nothing_to_stand_on_is_blocked(work, settings):
    assert abgate.evaluate(model_study(work, **settings)).candidates["new"].verdict == "blocked"


@pytest.mark.parametrize("feature", ["click", "reward", "item_id"])
def test_an_outcome_cannot_be_a_feature(work, feature):
    with pytest.raises(abgate.DataError, match="only after the item is chosen"):
        work.judge({"path": "log.csv", "columns": {"reward": "click"}, "features": [feature]})


SCORES = np.array([1000.0, 1001, 1002, 1002])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 2}, softmax(SCORES / 2)),
        ({"epsilon": 0.2}, np.array([0.05, 0.05, 0.05, 0.85])),
        ({"epsilon": 0.2, "temperature": 2}, 0.8 * softmax(SCORES / 2) + 0.05),
    ],
)
def test_scores_become_probabilities(work, settings, expected):
    scores = pd.DataFrame({"item_id": range(4), "score": SCORES})
    scored = work.judge(candidate={"path": scores, **settings})
    assert scored["lift"] == pytest.approx(work.judge(candidate=expected)["lift"])


def test_a_missing_score_blocks(work):
    scores = pd.DataFrame({"item_id": range(4), "score": [1, None, 2, 3]})
    assert "finite_numbers" in work.judge(candidate={"path": scores, "epsilon": 0.1})["failed"]


def test_candidates_are_ranked_with_the_untrusted_last(work):
    policies = {"bad": shop.policy([2.0]), "worse": shop.WORSE, "better": shop.BETTER}
    decision = work.decide(candidates={name: {"policy": p} for name, p in policies.items()})
    assert decision["ranking"] == ["better", "worse", "bad"]


def test_lift_by_segment_and_day_and_the_rule_that_none_is_harmed(work):
    log = shop.log(30_000).assign(device=lambda rows: np.where(rows.user_id % 4, "web", "it's"))
    policy = pd.concat(
        shop.policy(shares).assign(device=device)
        for device, shares in {"web": shop.BETTER, "it's": shop.WORSE}.items()
    )
    logs = {"path": log, "segments": ["device"]}
    candidate = work.judge(logs, policy)
    assert candidate["verdict"] == "pass" and "Where device is it's" in candidate["text"]
    web, _, *days = candidate["slices"]
    rows = log[log.device == "web"]
    by_hand = (
        shop.BETTER[rows.item_id] / rows.propensity * rows.reward
    ).mean() / rows.reward.mean()
    assert (web["rows"], web["lift"]["value"]) == pytest.approx((len(rows), by_hand - 1))
    assert [day["rows"] for day in days] == [3000] * 10
    verdicts = [
        work.judge(logs, policy, gate={"segments": {"max_drop": d}})["verdict"] for d in (0, 0.4)
    ]
    assert verdicts == ["fail", "pass"]


def test_many_segment_values_and_days_are_grouped(work):
    log = shop.log().assign(town=lambda rows: rows.index % 100)
    log["timestamp"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(log.index % 70, "D")
    slices = work.judge({"path": log, "segments": ["town"]})["slices"]
    assert [each["by"] for each in slices] == ["town"] * 32 + ["week"] * 10
    assert (slices[31]["value"], slices[31]["rows"]) == ("(others)", 69 * 60)


def test_a_pass_plans_users_and_the_reward_at_risk(work):
    log, plan = shop.log(), work.judge()["plan"]
    week = log[log.timestamp < "2026-03-08"]
    assert plan["days"] == 7
    assert plan["users_per_arm"] == pytest.approx(
        plan["rows_per_arm"] * week.user_id.nunique() / len(week), rel=0.1
    )
    assert plan["reward_at_risk"] == pytest.approx(
        plan["rows_per_arm"] * log.reward.mean() * plan["lift"]
    )


def test_a_fitted_model_uses_item_features_and_narrows_a_verified_interval(work):
    log = shop.log(9000).assign(age=lambda rows: rows.user_id % 50)
    log["reward"] = log.age + 10 * shop.CLICK_RATE[log.item_id] + log.reward
    study = {
        "logs": {"path": log, "features": ["age"]},
        "items": {
            "path": pd.DataFrame(
                {"item_id": range(4), "price": [1, 2, None, 4], "kind": list("aabb")}
            ),
            "features": ["price", "kind"],
        },
        "logging_policy": shop.PRODUCTION,
    }
    plain, modelled = (work.judge(**study, gate={"estimator": name}) for name in ("ips", "dr"))
    assert modelled["reward_model"]["features"] == ["item_id", "age", "price", "kind"]
    assert modelled["reward_model"]["held_out_r2"] > 0.99
    truth = 11 * (shop.BETTER - shop.PRODUCTION) @ shop.CLICK_RATE / log.reward.mean()
    assert modelled["lift"]["lower"] < truth < modelled["lift"]["upper"]
    widths = [c["lift"]["upper"] - c["lift"]["lower"] for c in (plain, modelled)]
    assert widths[1] < widths[0] / 2


def test_a_feature_with_no_values_does_not_stop_the_model(work):
    candidate = work.judge({"path": shop.log().assign(age=None), "features": ["age"]})
    assert candidate["ope"]["dr"]["value"] == pytest.approx(0.126, abs=0.02)
