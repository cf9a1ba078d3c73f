"""A verdict must hold under each reading of the ratings that they cannot rule out."""

import numpy as np
import pytest

from benchmarks.holdouts import StarWorld
from tests import shop, tastes
from tests.abgate.cli.test_no_propensities import TEST, TRAIN, offline_study

pytestmark = pytest.mark.slow

HONEST = tastes.lists(hidden=TRAIN)


def drawn(world):
    return world.study(np.random.default_rng(0)) | {"logs": shop.ABSENT}


@pytest.mark.parametrize(
    ("world", "under_zero", "covered"),
    [
        (StarWorld("ndcg@10", (0.4, 0), (0.3, 1)), "pass", "`unrated: exclude`"),
        (StarWorld("ndcg@10", (0.3, 1), (0.4, 0), length=10), "fail", "rated_precision@10"),
        (StarWorld("recall@10", (0.4, 0), (0.3, 1), length=10), "pass", "rated_precision@10"),
    ],
)
def test_favouring_often_rated_items_settles_nothing_by_default(work, world, under_zero, covered):
    study = drawn(world)
    candidate = work.judge(**study)
    assert candidate["verdict"] == "inconclusive" and covered in candidate["text"]
    assert candidate["lift"]["lower"] < 0 < candidate["lift"]["upper"]
    study["offline"]["unrated"] = "zero"
    assert work.judge(**study)["verdict"] == under_zero


def test_a_model_that_is_better_under_every_treatment_passes(work):
    assert work.judge(**drawn(StarWorld("ndcg@10", (0.3, 0), (0.6, 0))))["verdict"] == "pass"


def test_clicks_keep_their_interval(work):
    study = drawn(StarWorld("ndcg@10", (0.3, 0), (0.6, 0), clicks_only=True))
    candidate = work.judge(**study)
    study["offline"]["unrated"] = "zero"
    assert candidate["lift"] == work.judge(**study)["lift"]
    assert candidate["diagnosis"]["unrated"]["ndcg@10"]["unsuited"][:2] == ["exclude", "user_mean"]


def test_a_longer_list_does_not_win_once_unrated_items_are_dropped(work):
    study = drawn(StarWorld("ndcg@10", (0.5, 0), (0, 0)))
    scores = study["baseline"]["recommendations"]
    study["baseline"]["recommendations"] = scores.groupby("user_id").tail(10)
    study["offline"]["unrated"] = "exclude"
    candidate = work.judge(**study)
    assert candidate["lift"]["value"] > 0.2 and candidate["verdict"] == "inconclusive"
    assert "score every rated pair" in candidate["text"]
    study["baseline"]["recommendations"] = scores
    assert work.judge(**study)["verdict"] == "fail"


def renamed(lists):
    return lists.assign(item_id=[f"sku-{n}" if n % 3 else str(n) for n in lists.item_id])


@pytest.mark.parametrize("role", ["candidate", "baseline"])
@pytest.mark.parametrize(
    ("flawed", "words"),
    [(HONEST[HONEST.user_id % 2 == 0], "both models have a list"), (renamed(HONEST), "as sku-1")],
    ids=["users with no list", "items under other ids"],
)
def test_one_model_does_not_beat_itself_by_ids_with_no_partner(work, role, flawed, words):
    ours, theirs = (flawed, HONEST) if role == "candidate" else (HONEST, flawed)
    candidate = work.judge(**offline_study(ours, baseline={"recommendations": theirs}))
    assert abs(candidate["lift"]["value"]) > 0.4 and words in candidate["text"]
    assert candidate["verdict"] == "inconclusive"


def test_users_with_no_list_do_not_hide_a_gain_on_the_others(work):
    weak = tastes.lists(hidden=TEST[::2].merge(TRAIN, how="outer"))
    baseline = {"recommendations": weak[weak.user_id >= 20]}
    candidate = work.judge(**offline_study(HONEST, baseline=baseline))
    assert candidate["verdict"] == "pass" and "users_served" in candidate["failed"]
