"""Following the advice on ratings and lists gives the metric that can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from benchmarks.holdouts import RankWorld, StarWorld
from tests.evaluation.checks.advice.following import follows, setting_in
from tests.shop import ABSENT

pytestmark = pytest.mark.slow

RATINGS = pd.DataFrame({"user_id": ["u1", "u2"], "item_id": ["a", "b"]})
# The rated item is first for one user and second for the other.
LISTS = pd.DataFrame({"user_id": ["u1", "u1", "u2", "u2"], "item_id": list("abab")})
LISTS["score"] = [-1.0, -2.0, -1.0, -2.0]
STARS = LISTS.drop(columns="score").assign(rating=[5, 1, 2, 4])


def study(lists=LISTS, ratings=RATINGS, metric="mrr@3", **sections):
    return {
        "logs": ABSENT,
        "ope": ABSENT,
        "ratings": ratings,
        "candidates": {"new": {"recommendations": lists}},
        "offline": {"metrics": [metric], **sections.pop("offline", {})},
        **sections,
    }


def value(user, *args, stays=(), **sections):
    [metric] = user.retries(**study(*args, **sections), stays=stays)["offline"].values()
    return metric["value"]


@follows("one_model")
@pytest.mark.parametrize("items", ["abab", "cdcd"], ids=["the same items", "other items"])
def test_choose_one_model(user, items):
    ours = LISTS.assign(rank=[1, 2, 1, 2], model="007")
    both = pd.concat([ours.assign(model="no", item_id=list(items[::-1])), ours])
    fix = user.meets({"one_model": "`where"}, **study({"path": both, "keys": ["model"]}))["fix"]
    assert value(user, {"path": both, **setting_in(fix)}) == 0.75


@follows("duplicate_items")
def test_keep_a_pair_s_best_row(user):
    twice = pd.concat([LISTS, LISTS[:1].assign(score=-9)])
    user.meets({"duplicate_items": "best row"}, **study(twice))
    assert value(user, twice.groupby(["user_id", "item_id"], as_index=False).max()) == 0.75


@follows("finite_numbers")
def test_mark_an_item_without_a_score_as_absent(user):
    """A score of 0 would put it first."""
    lists = pd.concat([LISTS, RATINGS.assign(item_id="c", score=np.nan)])
    user.meets({"finite_numbers": "the score -inf"}, **study(lists))
    assert value(user, lists.fillna(-np.inf)) == 0.75


@follows("users_served", "ties", "constant_scores")
def test_spell_the_users_alike_and_order_their_lists(user):
    lists = LISTS.assign(user_id=["u1", "u1", "U2", "U2"], score=0)
    advice = {"users_served": "spell each id", "ties": "`rank`", "constant_scores": "the export"}
    finding = user.meets(advice, **study(lists))
    assert "user_id u2" in finding["message"] and "user_id U2" in finding["message"]
    assert value(user, lists.assign(user_id=lists.user_id.str.lower(), rank=[1, 2, 1, 2])) == 0.75


@follows("implicit_ratings", "conflicting_ratings")
def test_map_the_rating_and_keep_the_latest(user):
    given = pd.concat([STARS[:1].assign(rating=1), STARS]).rename(columns={"rating": "stars"})
    gate = {"guardrails": [{"metric": "mrr@3", "min_value": 0.1}]}
    finding = user.meets(
        {"implicit_ratings": "rating: your_name"}, **study(ratings=given, gate=gate)
    )
    assert finding["withholds"] == ["pass", "fail"]
    ratings = {"path": given, "columns": {"rating": "stars"}}
    user.meets({"conflicting_ratings": "the latest"}, **study(ratings=ratings))
    ratings["path"] = given.drop_duplicates(["user_id", "item_id"], keep="last")
    assert value(user, ratings=ratings, offline={"relevant_from": 4}) == 0.75


@follows("nothing_relevant")
def test_convert_to_trec_eval_s_mean(user):
    """One user's relevant item is second, and the other has none."""
    ratings = STARS.assign(rating=[0, 1, 0, 0])
    fix = user.meets({"nothing_relevant": "by 1/2"}, **study(ratings=ratings))["fix"]
    counted, users = map(int, fix.split()[-1].rstrip(".").split("/"))
    ours = value(user, ratings=ratings, stays={"nothing_relevant"})
    assert (ours, ours * counted / users) == (0.5, (0.5 + 0) / 2)


@follows("scored_pairs")
def test_a_model_that_scored_only_its_easy_pairs_fails_on_them_all(user):
    pairs = np.indices((100, 5)).reshape(2, -1)
    ratings = pd.DataFrame({"user_id": pairs[0], "item_id": pairs[1], "rating": pairs[1] + 1})
    lists = ratings.assign(score=ratings.rating.where(ratings.rating == 3))
    gate = {"goal": {"metric": "rmse"}}
    baseline = {"recommendations": ratings.assign(score=ratings.rating + 0.8)}
    rest = {"ratings": ratings, "metric": "rmse", "baseline": baseline, "gate": gate}
    finding = user.meets({"scored_pairs": "with a default"}, **study(lists.dropna(), **rest))
    assert (finding["severity"], finding["observed"]) == ("critical", 0.2)
    candidate = user.retries(**study(lists.fillna(3), **rest))
    assert (candidate["verdict"], candidate["offline"]["rmse"]["value"]) == ("fail", approx(2**0.5))


@follows("unscored_pairs", "score_scale")
def test_predict_a_rating_for_every_pair(user):
    chances = LISTS.assign(score=[0.9, 0.1, 0.1, np.nan])
    advice = {"unscored_pairs": "with a default", "score_scale": "predicted ratings"}
    user.meets(advice, **study(chances.dropna(), STARS, "mae"))
    predicted = chances.assign(score=(1 + 4 * chances.score).fillna(3))
    assert value(user, predicted, STARS, "mae") == approx((0.4 + 0.4 + 0.6 + 1) / 4)


@follows("min_propensity_stated")
def test_state_how_seldom_an_item_can_be_rated(user):
    """The candidate loses on items so seldom rated that none of them is among the ratings."""
    kinds = np.array([[0.6, 1, 1, 0.5], [0.2, 20, 1, 0.5], [0.2, 1, 20, 1e-6]])
    given = RankWorld("ips_recall@10", kinds).study(np.random.default_rng(0))
    given |= {"logs": ABSENT, "ope": ABSENT}
    rated = given.pop("ratings")["path"]
    user.meets({"min_propensity_stated": "`min_propensity: P`"}, **given, ratings=rated)
    false = {"path": rated, "min_propensity": 0.8}
    finding = user.meets({"min_propensity_stated": "any pair"}, **given, ratings=false)
    assert "A rating has 0.5" in finding["message"]
    candidate = user.retries(**given, ratings={"path": rated, "min_propensity": 1e-6})
    assert candidate["lift"]["lower"] < 0 < 0.25 < candidate["lift"]["value"]


@follows("random_assignment")
def test_declare_only_the_ratings_that_were_assigned_at_random(user):
    def drawn(exposure):
        declared = {"ratings": {"randomly_assigned": True}}
        world = StarWorld("ndcg@10", (0.3, 0), (0.6, 0.1), exposure, sections=declared)
        return world.study(np.random.default_rng(0)) | {"logs": ABSENT, "ope": ABSENT}

    user.meets({"random_assignment": "equal chances"}, **drawn(exposure=4))
    candidate = user.retries(**drawn(exposure=1))
    assert candidate["verdict"] == "pass" and "assigned at random" in candidate["text"]
    assert "exposure-biased" not in candidate["text"]
