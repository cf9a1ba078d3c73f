"""Splits, and the baselines and metrics that are made from the training set."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import log_loss, roc_auc_score

import evaluation
from tests import tastes
from tests.evaluation.ranking.test_offline import lists, ratings, value

# What RecTools 0.19 gives. Its popularity counts users, so it is divided here by their number.
RECTOOLS = {
    "precision@10": 0.08333333333333334,
    "recall@10": 0.23888888888888887,
    "hit_rate@10": 0.6333333333333333,
    "map@10": 0.09557539682539681,
    "mrr@10": 0.2631349206349206,
    "ndcg@10": 0.17913225921270587,
    "auc@10": 0.15583333333333332,
    "novelty@10": 3.220095087736511,
    "popularity@10": 0.15111111111111108,
    "serendipity@10": 0.019666666666666666,
    "coverage@10": 0.925,
}
TRAINING = ratings(("u", "a"), ("v", "a"), ("w", "a"), ("v", "b"), ("w", "b"), ("w", "c"))


def test_the_metrics_agree_with_rectools():
    train, test, recommended = tastes.by_formula()
    items = pd.DataFrame({"item_id": range(40)})
    result = evaluation.offline(test, recommended, training=train, items=items, metrics=[*RECTOOLS])
    assert result.to_frame().value.to_dict() == approx(RECTOOLS, abs=1e-12)


@pytest.mark.parametrize(
    "how", [{"last": 3}, {"at": "2026-03-10"}, {"at": "2026-03-10T09:00+09:00"}]
)
def test_a_split_keeps_every_row_and_column_whatever_their_order(how):
    rated = tastes.ratings().assign(note="kept").sample(frac=1, random_state=0)
    for part, expected in zip(evaluation.split(rated, **how), tastes.parts(), strict=True):
        pd.testing.assert_frame_equal(part.sort_index(), expected.assign(note="kept"))


def test_rows_of_one_moment_are_split_by_neither_their_ids_nor_their_order():
    user, item = np.indices((1000, 4)).reshape(2, -1)
    rated = pd.DataFrame({"user_id": user, "item_id": item, "timestamp": "2026-03-01"})
    test, backwards = (evaluation.split(rows, last=1)[1] for rows in (rated, rated[::-1]))
    assert test.equals(backwards[::-1]) and list(test.user_id) == list(range(1000))
    assert list(test.item_id.value_counts()) == approx([250] * 4, abs=50)


@pytest.mark.parametrize("how", [{"last": 3}, {"random": 0.25}])
def test_copies_of_a_row_do_not_change_a_split(how):
    rated = tastes.ratings()
    copied = evaluation.split(pd.concat([rated, rated[::3]]), **how)
    for part, expected in zip(copied, evaluation.split(rated, **how), strict=True):
        pd.testing.assert_frame_equal(part.drop_duplicates(), expected)


def test_ratings_with_no_times_are_split_by_a_number_or_at_random():
    rated = tastes.ratings()
    # As text, 9 would come after 12.
    rated = rated.assign(visit=rated.pop("timestamp").dt.day.astype(str))
    assert list(evaluation.split(rated, last=3, by="visit")[1].index) == list(
        tastes.parts()[1].index
    )
    test = evaluation.split(rated, random=0.25)[1]
    assert (test.visit.value_counts() / tastes.USERS).between(0.15, 0.35).sum() == tastes.EACH
    with pytest.raises(evaluation.DataError, match=r"no column 'timestamp'.*random: 0\.2"):
        evaluation.split(rated, last=3)


@pytest.mark.parametrize(
    ("change", "how", "words"),
    [
        ({}, {}, "either `at`"),
        ({}, {"last": 0}, "whole number"),
        ({}, {"random": 0.2, "by": "visit"}, "needs `last`"),
        ({"visit": "first"}, {"last": 1, "by": "visit"}, "row 1: visit is first"),
        ({}, {"at": "1 March"}, "must be a time"),
        ({}, {"at": "2027-01-01"}, "to 2026-03-12 00:00 UTC.* holds out 0"),
        ({}, {"last": 12}, "0 rows to train on"),
        ({"timestamp": "soon"}, {"last": 1}, "row 1: timestamp is soon"),
    ],
)
def test_a_split_that_cannot_be_made(change, how, words):
    with pytest.raises(evaluation.DataError, match=words):
        evaluation.split(tastes.ratings().assign(**change), **how)


def test_popular_skips_what_a_user_has_and_serves_a_new_user():
    rated = ratings(("u", "c"), ("v", "c"), ("new", "b"))
    result = evaluation.offline(rated, "popular", training=TRAINING, metrics=["mrr@2"])
    assert result.per_user["mrr@2"].to_dict() == {"new": 1 / 2, "u": 1 / 2, "v": 1}


def test_popular_keeps_seen_items_where_users_come_back_to_them():
    training = TRAINING.assign(timestamp="2026-03-01")
    again = ratings(("u", "a"), ("v", "a"), ("w", "b")).assign(timestamp="2026-03-02")
    assert value(again, "popular", "hit_rate@2", training=training) == 1


@pytest.mark.parametrize("unrated", ["zero", "exclude", "user_mean", {"fill": 2.5}])
def test_popular_equals_the_same_model_as_a_table(unrated):
    train, test = tastes.parts()
    test = test.assign(rating=1 + (test.user_id + test.item_id) % 5)
    counts = train.item_id.value_counts().rename("score").reset_index()
    table = test[["user_id"]].drop_duplicates().merge(counts, how="cross")
    metrics = ["ndcg@2", "map@10", "mrr@5", "bpref", "r_precision", "auc@5", "novelty@5"]
    found = evaluation.offline(
        test,
        table,
        baseline="popular",
        training=train,
        exclude_seen=True,
        metrics=metrics,
        relevant_from=3,
        unrated=unrated,
    ).to_frame()
    assert list(found.baseline) == approx(list(found.value)) and found.value.all()


def test_random_lists_are_full_unseen_and_as_good_as_chance():
    train, test = tastes.parts()
    metrics = ["recall@100", "coverage@100", "recall@1000"]
    found = evaluation.offline(test, "random", training=train, metrics=metrics).to_frame().value
    known = train.item_id.nunique()
    reachable = test.item_id.isin(train.item_id).mean()
    assert found["recall@1000"] == approx(reachable)
    assert found["recall@100"] == approx(reachable * 100 / (known - 9), abs=0.05)
    assert found["coverage@100"] == approx(known / pd.concat([train, test]).item_id.nunique())


def test_popularity_and_novelty_come_from_the_training_set():
    rated, recommended = ratings(("u", "z"), ("v", "z")), lists(u="b", v="z")
    assert value(rated, recommended, "popularity@1", training=TRAINING) == approx((2 / 3 + 0) / 2)
    novelty = (np.log2(3 / 2) + np.log2(3)) / 2
    assert value(rated, recommended, "novelty@1", training=TRAINING) == approx(novelty)
    [note] = evaluation.offline(rated, recommended, metrics=["popularity@1"]).notes
    assert "from the held-out ratings" in note


def test_a_baseline_of_items_that_nobody_has_held_out_is_refused():
    """It would score 0, and any model would beat it."""
    with pytest.raises(evaluation.DataError, match="no item_id in common"):
        value(ratings(("u", "A")), lists(u="A"), "mrr@1", baseline="popular", training=TRAINING)


def test_seen_items_are_left_out_on_request():
    rated, recommended = ratings(("v", "c")), lists(v="abc")
    result = evaluation.offline(rated, recommended, training=TRAINING, metrics=["mrr@3"])
    assert result.metrics["mrr@3"].value == 1 / 3 and "67% of the top 3" in result.notes[0]
    assert value(rated, recommended, "mrr@3", training=TRAINING, exclude_seen=True) == 1


def test_segments_and_cold_users_and_items():
    rated = ratings(("u", "b"), ("u", "z"), ("new", "a")).assign(genre=["x", "y", "x"])
    result = evaluation.offline(
        rated,
        lists(u="z", new="b"),
        baseline="popular",
        training=TRAINING,
        segments=["genre"],
        metrics=["recall@1"],
    )
    found = result.slices.set_index(["by", "segment"])[["users", "value", "baseline"]]
    assert found.T.to_dict("list") == {
        ("users", "cold"): [1, 0, 1],
        ("users", "warm"): [1, 0.5, 0.5],
        ("items", "cold"): [1, 1, 0],
        ("items", "warm"): [2, 0, 1],
        ("genre", "x"): [2, 0, 1],
        ("genre", "y"): [1, 1, 0],
    }


def clicks(seed, users=150):
    """Users differ in how often they click, and the model knows only part of it."""
    rng = np.random.default_rng(seed)
    user, item = np.indices((users, 8)).reshape(2, -1)
    known = rng.normal(size=users)[user] + rng.normal(size=len(user))
    clicked = known + rng.normal(size=users)[user] + rng.logistic(size=len(user)) > 1.5
    chance = (1 / (1 + np.exp(1.5 - known))).round(2).clip(0.01, 0.99)
    return pd.DataFrame({"user_id": user, "item_id": item, "rating": clicked * 1, "score": chance})


def test_auc_and_log_loss_agree_with_scikit_learn():
    rows = clicks(0)
    assert value(rows, rows, "auc") == approx(roc_auc_score(rows.rating, rows.score))
    assert value(rows, rows, "log_loss") == approx(log_loss(rows.rating, rows.score))


def test_the_interval_of_auc_is_that_of_resampling_whole_users():
    rows = clicks(1)
    coin = rows.assign(score=0.5)
    found = evaluation.offline(rows, rows, baseline=coin, metrics=["auc"]).metrics["auc"].difference
    by_user, rng = rows[["rating", "score"]].to_numpy().reshape(-1, 8, 2), np.random.default_rng(0)
    drawn = (by_user[rng.integers(150, size=150)].reshape(-1, 2).T for _ in range(300))
    error = np.std([roc_auc_score(*each) for each in drawn])
    # Two pseudo-observations of the rarer class, which weighs as much as the other.
    pull = 2 / (2 * rows.rating.sum())
    assert (found.upper - found.lower) / 2 == approx(1.645 * error + pull, rel=0.15)


@pytest.mark.parametrize(
    ("metric", "change", "words"),
    [
        ("auc", {"rating": 1}, "use auc@k"),
        ("log_loss", {"score": 3.5}, "from 0 to 1"),
        ("serendipity@5", {}, "training set"),
    ],
)
def test_a_metric_says_what_it_lacks(metric, change, words):
    rows = clicks(0).assign(**change)
    result = evaluation.offline(rows, rows, metrics=[metric]).metrics[metric]
    assert result.value is None and words in result.reason


def test_a_built_in_baseline_does_not_take_away_a_model_s_error():
    rated, scored = ratings(("u", "b", 4)), lists(u="b").assign(score=3)
    assert value(rated, scored, "rmse", baseline="popular", training=TRAINING) == 1
