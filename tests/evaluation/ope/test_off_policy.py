import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evaluation
from evaluation.data import schemas
from evaluation.engines.duck import DuckEngine
from evaluation.ope.comparison import Comparison
from evaluation.ope.estimators import FORMULAS
from evaluation.ope.reward_model import predict
from evaluation.policies.policy import Policy, of_table
from evaluation.stats import clusters
from evaluation.workflow.frames import frame_input
from tests import shop

WEIGHTING = ["ips", "clipped_ips", "snips", "beta_ips", "sg_ips"]
BETTER = shop.policy(shop.BETTER)


def values(result):
    return {name: estimate.value for name, estimate in result.estimates.items()}


def figures(result):
    shown = [*result.estimates.values(), result.lift]
    return [figure for e in shown for figure in (e.value, e.lower, e.upper)]


def test_production_in_float32_gives_the_logged_mean():
    log = shop.log()
    same = shop.policy(shop.PRODUCTION.astype("float32"))
    result = evaluation.off_policy(log, same, estimators=WEIGHTING)
    assert values(result) == pytest.approx(dict.fromkeys(WEIGHTING, log.reward.mean()), abs=1e-15)
    assert (result.lift.value, result.lift.lower, result.lift.upper) == (0, 0, 0)


def padded_reach(log, degrees, error, end):
    """With two more rows of the largest weight, whose reward is at that end of its range."""
    pull = (shop.BETTER / shop.PRODUCTION).max() * abs(end - log.reward.mean()) / len(log)
    return 2 * pull + stats.t.ppf(0.95, degrees) * np.sqrt(error**2 + 2 * pull**2)


def test_snips_of_a_constant_reward_allows_only_for_rows_that_were_missed():
    log = shop.log().drop(columns=["user_id", "request_id"]).assign(reward=1)
    snips = evaluation.off_policy(log, BETTER).estimates["snips"]
    lower = 1 - padded_reach(log, len(log) - 1, 0, end=0)
    assert (snips.value, snips.lower, snips.upper) == pytest.approx((1, lower, 1), abs=1e-12)


def test_no_reward_gives_no_lift_and_says_why():
    lift = evaluation.off_policy(shop.log().assign(reward=0), BETTER).lift
    assert lift.value is None
    assert "is 0" in lift.reason


def test_the_interval_of_independent_rows_is_students():
    log = shop.log().drop(columns=["user_id", "request_id"])
    terms = log.reward * shop.BETTER[log.item_id] / log.propensity
    below, above = (padded_reach(log, len(log) - 1, stats.sem(terms), end) for end in (0, 1))
    expected = terms.mean() - below, terms.mean() + above
    ips = evaluation.off_policy(log, BETTER).estimates["ips"]
    assert (ips.lower, ips.upper) == pytest.approx(expected)


def test_the_interval_leaves_out_one_user_at_a_time():
    log = shop.log(300)
    log["w"] = shop.BETTER[log.item_id] / log.propensity
    others = [log[log.user_id != user] for user in log.user_id.unique()]
    left_out = [np.average(rest.reward, weights=rest.w) for rest in others]
    sizes = log.groupby("user_id").size()
    degrees = sizes.sum() ** 2 / (sizes**2).sum() - 1
    reach = padded_reach(log, degrees, np.sqrt((len(sizes) - 1) * np.var(left_out)), end=1)
    snips = evaluation.off_policy(log, BETTER).estimates["snips"]
    assert snips.upper - snips.value == pytest.approx(reach)


def test_beta_ips_is_the_regression_on_the_weight():
    log = shop.log()
    w = shop.BETTER[log.item_id] / log.propensity
    line = stats.linregress(w - 1, w * log.reward)
    assert values(evaluation.off_policy(log, BETTER))["beta_ips"] == pytest.approx(line.intercept)


@pytest.mark.parametrize("ids", [["user_id", "request_id"], ["request_id"], []])
@pytest.mark.parametrize("most_clusters", [512, clusters.MAX_CLUSTERS])
def test_row_order_and_batching_change_nothing(monkeypatch, ids, most_clusters):
    monkeypatch.setattr(clusters, "MAX_CLUSTERS", most_clusters)
    log = shop.log()[[*ids, "item_id", "reward", "propensity"]]
    expected = figures(evaluation.off_policy(log, BETTER))
    monkeypatch.setattr("evaluation.engines.duck.BATCH_ROWS", 700)
    shuffled = evaluation.off_policy(log.sample(frac=1, random_state=1), BETTER[::-1])
    assert figures(shuffled) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("ids", [["user_id"], []])
def test_hash_buckets_give_nearly_the_exact_interval(monkeypatch, ids):
    log = shop.log(30_000)[[*ids, "item_id", "reward", "propensity"]]
    exact = evaluation.off_policy(log, BETTER).lift
    monkeypatch.setattr(clusters, "MAX_CLUSTERS", 4096)
    hashed = evaluation.off_policy(log, BETTER).lift
    assert hashed.upper - hashed.lower == pytest.approx(exact.upper - exact.lower, rel=0.05)


@pytest.mark.parametrize(
    "retype",
    [
        lambda s: s.astype(float),
        lambda s: s.astype(str),
        lambda s: s.astype(float).astype(str),
        lambda s: s.astype("category"),
        lambda s: s.astype("uint64"),
    ],
)
def test_id_types_change_nothing(retype):
    log = shop.log()
    retyped = log.assign(item_id=retype(log.item_id), user_id=retype(log.user_id))
    expected = figures(evaluation.off_policy(log, BETTER))
    assert figures(evaluation.off_policy(retyped, BETTER)) == pytest.approx(expected)


def test_an_accent_is_the_same_id_however_it_is_composed():
    log = shop.log().assign(item_id=lambda rows: "cafe\u0301 " + rows.item_id.astype(str))
    named = BETTER.assign(item_id=[f"caf\u00e9 {n}" for n in range(4)])
    assert values(evaluation.off_policy(log, named)) == pytest.approx(
        values(evaluation.off_policy(shop.log(), BETTER))
    )


def test_007_is_not_7():
    padded = BETTER.assign(item_id=["000", "001", "002", "003"])
    with pytest.raises(evaluation.DataError, match=r"no item_id in common.*0 to 3.*000"):
        evaluation.off_policy(shop.log(), padded)


def test_scaling_rewards_scales_estimates_and_not_the_lift():
    log = shop.log()
    plain, scaled = (
        evaluation.off_policy(log.assign(reward=log.reward * k), BETTER) for k in (1, 250)
    )
    assert values(scaled) == pytest.approx({k: 250 * v for k, v in values(plain).items()})
    assert figures(scaled)[-3:] == pytest.approx(figures(plain)[-3:])


def test_a_deterministic_policy_by_position():
    log = pd.DataFrame(
        {"position": [1, 1, 2, 2], "item_id": list("abab"), "reward": [1, 1, 1, 0]}
    ).assign(propensity=0.5)
    policy = pd.DataFrame({"position": [1, 2], "item_id": ["a", "b"]})
    assert values(evaluation.off_policy(log, policy))["ips"] == 0.5


def test_perfect_predictions_give_the_true_value():
    log = shop.log()
    log["reward"] = shop.CLICK_RATE[log.item_id]
    predictions = pd.DataFrame({"item_id": range(4), "predicted_reward": shop.CLICK_RATE})
    modelled = [name for name, formula in FORMULAS.items() if formula.uses_predictions]
    result = evaluation.off_policy(log, BETTER, predictions=predictions, estimators=modelled)
    assert values(result) == pytest.approx(dict.fromkeys(modelled, shop.BETTER @ shop.CLICK_RATE))


def test_a_missing_prediction_is_not_taken_for_zero():
    predictions = pd.DataFrame({"item_id": range(3), "predicted_reward": 0.1})
    dr = evaluation.off_policy(shop.log(), BETTER, predictions=predictions).estimates["dr"]
    assert dr.value is None
    assert "lacks items" in dr.reason


def test_one_estimator_twice_under_labels():
    twice = [{"name": "clipped_ips", "lambda": cap, "label": f"cap {cap}"} for cap in (1, 9)]
    result = evaluation.off_policy(shop.log(), BETTER, estimators=twice).to_frame()
    assert result.value["cap 1"] < result.value["cap 9"]


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        (["snip"], "Did you mean 'snips'"),
        (["ips", "ips"], "own `label`"),
        ([{"name": "ips", "lambda": 2}], "ips takes no 'lambda'"),
        ([{"name": "sg_ips", "lambda": 2}], "at most 1"),
        ([{"name": "dros", "lambda": float("nan")}], "above 0"),
        ([{"name": "replay", "label": "ips"}], "names another estimator"),
    ],
)
def test_bad_estimators_are_refused(estimators, message):
    with pytest.raises(evaluation.DataError, match=message):
        evaluation.off_policy(shop.log(30), BETTER, estimators=estimators)


def test_an_error_names_the_row_and_hints_at_the_cause():
    log = shop.log()
    log.loc[1203, "propensity"] = -0.69
    with pytest.raises(
        evaluation.DataError, match=r"log-probability.*row 1,204: propensity is -0.69"
    ):
        evaluation.off_policy(log, BETTER)


def test_the_engine_downloads_no_extension():
    with DuckEngine() as engine:
        assert engine.value("SELECT current_setting('autoinstall_known_extensions')") is False


def test_a_reward_model_never_sees_the_user_that_it_predicts():
    """Each user has a constant reward and a feature of their own, which only a leak could use."""
    log = shop.log(12_000).assign(user_id=lambda rows: rows.index % 120)
    log["reward"] = np.random.default_rng(0).random(120)[log.user_id]
    log["badge"] = "u" + log.user_id.astype(str)
    with DuckEngine() as engine:
        logs = frame_input(engine, log, "logs").read(schemas.LOGS.plus(["badge"]))
        policy = frame_input(engine, BETTER, "policy").read(schemas.POLICY)
        comparison = Comparison(logs, Policy((of_table(policy),)), Policy(), features=["badge"])
        assert predict(comparison, (0, 1)).quality.held_out_r2 < 0.05


def test_a_log_too_small_for_a_model_says_so():
    dr = evaluation.off_policy(shop.log(30), BETTER, estimators=["dr"]).estimates["dr"]
    assert dr.value is None and "too few" in dr.reason


@pytest.mark.parametrize("name", ["clipped_ips", "sg_ips"])
def test_slope_shrinks_until_the_bias_shows(name):
    def tuned(rows):
        auto = [{"name": name, "lambda": "auto"}, "ips"]
        return evaluation.off_policy(shop.log(rows), BETTER, estimators=auto).estimates

    small, large = tuned(300), tuned(200_000)
    assert small[name].upper - small[name].lower < 0.8 * (small["ips"].upper - small["ips"].lower)
    assert large[name].value == pytest.approx(large["ips"].value, rel=0.06)
    assert "SLOPE chose" in large[name].note


@pytest.mark.parametrize(("values", "repeats"), [("n", False), ("n % 4999", True), ("7", True)])
def test_repeats_are_found_across_several_passes(monkeypatch, values, repeats):
    monkeypatch.setattr("evaluation.engines.duck._HASHES_AT_ONCE", 1000)
    monkeypatch.setattr("evaluation.engines.duck.BATCH_ROWS", 10)
    with DuckEngine() as engine:
        view = engine.view(f"SELECT {values} AS value FROM range(5000) t(n)")
        assert engine.may_repeat(view, "value") == repeats
