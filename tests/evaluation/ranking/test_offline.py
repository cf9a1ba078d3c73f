from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evaluation


def ratings(*rows):
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rating"][: len(rows[0])])


def lists(**users):
    rows = [(u, item, n) for u, items in users.items() for n, item in enumerate(items, start=1)]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "rank"])


def value(rated, recommended, metric, **options):
    return evaluation.offline(rated, recommended, metrics=[metric], **options).metrics[metric].value


def test_a_user_with_no_list_scores_zero():
    result = evaluation.offline(ratings(("u", "a"), ("v", "a")), lists(u="a"), metrics=["ndcg@3"])
    assert result.metrics["ndcg@3"].value == 0.5
    assert result.per_user["ndcg@3"].to_dict() == {"u": 1, "v": 0}


def test_a_user_with_a_number_for_an_id_has_one_row_for_all_metrics():
    recommended = lists(u="a", v="b").assign(user_id=[7, 10])
    rated = ratings((7, "a"), (10, "a"))
    result = evaluation.offline(rated, recommended, metrics=["ndcg@3", "popularity@3"])
    assert result.per_user.T.to_dict("list") == {"10": [0, 0], "7": [1, 1]}


def test_a_repeated_interaction_counts_once():
    assert value(ratings(("u", "a"), ("u", "a")), lists(u="abc"), "precision@3") == 1 / 3


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("f1@3", 2 / 3), ("dcg@3", 3 + 2 / 2), ("map@3", (1 + 2 / 3) / 3), ("mrr@3", 1)],
)
def test_worked_examples(metric, expected):
    rated = ratings(("u", "a", 3), ("u", "c", 2), ("u", "z", 1))
    assert value(rated, lists(u="abc"), metric, relevant_from=1) == pytest.approx(expected)


def test_identical_models_do_not_differ():
    model = lists(u="ab", v="ba")
    result = evaluation.offline(ratings(("u", "a"), ("v", "a")), model, baseline=model)
    assert all(m.value == m.baseline and m.p_value == 1 for m in result.metrics.values())


def test_equal_scores_break_by_id_and_not_by_row_order():
    tied = pd.DataFrame({"user_id": "u", "item_id": [10, 9, 2], "score": 1.0})
    assert {value(ratings(("u", 9)), rows, "mrr@3") for rows in (tied, tied[::-1])} == {1}


def test_scores_beyond_single_precision_keep_their_order():
    huge = pd.DataFrame(
        {"user_id": "u", "item_id": range(30), "score": 1e39 * np.arange(30, 0, -1)}
    )
    assert value(ratings(("u", 1)), huge, "mrr@3") == 1 / 2


@pytest.mark.parametrize("unrated", ["zero", "exclude", "user_mean", {"fill": 2.5}, {"fill": 9}])
def test_ndcg_never_exceeds_one(unrated):
    rng = np.random.default_rng(0)
    pairs = pd.MultiIndex.from_product([range(200), range(12)], names=["user_id", "item_id"])
    table = pairs.to_frame(index=False).assign(
        rating=rng.integers(1, 6, len(pairs)), score=rng.random(len(pairs))
    )
    result = evaluation.offline(
        table.sample(frac=0.3, random_state=0),
        table,
        metrics=["ndcg@5", "ndcg_exp@5"],
        relevant_from=1,
        unrated=unrated,
    )
    assert result.per_user.min().min() >= 0
    assert 0.9 < result.per_user.max().max() <= 1 + 1e-12


def test_a_fill_changes_the_gain_and_the_ideal_together():
    rated = ratings(("u", "a", 4), ("u", "z", 1))
    ours = value(rated, lists(u="ba"), "ndcg@2", relevant_from=1, unrated={"fill": 2})
    assert ours == pytest.approx((2 + 4 / np.log2(3)) / (4 + 2 / np.log2(3)))


@pytest.mark.parametrize(
    ("rated", "recommended", "options", "message"),
    [
        (ratings(("u", "a")), lists(u="aa"), {}, "user_id u, item_id a"),
        (ratings(("u", "a", 1), ("u", "a", 0)), lists(u="a"), {}, "user_id u, item_id a"),
        (ratings(("u", "a")), lists(v="a"), {}, "no user_id in common"),
        (ratings(("u", "a", 1), ("u", "b", 2), ("u", "c", 3)), lists(u="a"), {}, "relevant_from"),
        (ratings(("u", "a")), lists(u="a"), {"metrics": ["ndcg@0"]}, "from 1 to"),
        (ratings(("u", "a")), lists(u="a"), {"metrics": ["ndgc@5"]}, "Did you mean 'ndcg@k'"),
        (ratings(("u", "a")), lists(u="a"), {"unrated": "skip"}, "zero, exclude"),
    ],
)
def test_bad_input_is_refused_by_name(rated, recommended, options, message):
    with pytest.raises(evaluation.DataError, match=message):
        evaluation.offline(rated, recommended, **options)


def test_three_of_four_against_one_of_one_shows_no_difference():
    rated = ratings(*(("u", item, int(item != "d")) for item in "abcd"))
    result = evaluation.offline(
        rated, lists(u="abcd"), baseline=lists(u="axyz"), metrics=["rated_precision@4"]
    ).metrics["rated_precision@4"]
    assert (result.value, result.baseline) == (0.75, 1)
    assert astuple(result.counts) == (3, 4, 1, 1, 1)


def test_the_tests_agree_with_scipy():
    places = np.random.default_rng(0).integers(4, size=(2, 60))
    ours, theirs = (
        lists(**{f"u{n}": "xyz"[:p] + "a" for n, p in enumerate(row)}) for row in places
    )
    rated = ratings(*((f"u{n}", "a") for n in range(60)))
    result = evaluation.offline(rated, ours, baseline=theirs, metrics=["mrr@4"]).metrics["mrr@4"]
    gaps = [1 / (places[0] + 1) - 1 / (places[1] + 1)]
    permuted = stats.permutation_test(gaps, np.mean, permutation_type="samples", rng=1)
    assert result.randomisation_p_value == pytest.approx(permuted.pvalue, abs=0.03)
    for end, (found, adverse) in enumerate(
        [(result.difference.lower, -1), (result.difference.upper, 1)]
    ):
        padded = [np.append(gaps, [adverse] * 2)]
        interval = stats.bootstrap(
            padded, np.mean, confidence_level=0.9, method="percentile", rng=1
        )
        assert found == pytest.approx(interval.confidence_interval[end], abs=0.005)
    assert [result.wins, result.ties, result.losses] == [
        (np.sign(gaps) == s).sum() for s in (1, 0, -1)
    ]


def test_three_unanimous_users_leave_a_wide_interval():
    rated = ratings(*((user, "a") for user in "uvw"))
    ours, theirs = (lists(**dict.fromkeys("uvw", order)) for order in ("ab", "ba"))
    found = evaluation.offline(rated, ours, baseline=theirs, metrics=["mrr@2"]).metrics["mrr@2"]
    assert found.difference.lower < 0 < found.difference.value == 0.5 < found.difference.upper


def test_propensity_weighted_metrics():
    rated = ratings(("u", "a", 1), ("v", "b", 1), ("v", "a", 0)).assign(propensity=[0.5, 0.1, 0.5])
    scored = pd.DataFrame(
        {"user_id": ["u", "v", "v"], "item_id": list("aab"), "score": [1, 0.5, 0]}
    )
    expected = {
        "ips_mae": (2 * 0.5 + 10) / 14,
        "ips_rmse": ((2 * 0.25 + 10) / 14) ** 0.5,
        "ips_recall@1": 2 / 12,
        "ips_dcg@2": (2 + 10 / np.log2(3)) / 12,
    }
    assert {name: value(rated, scored, name) for name in expected} == pytest.approx(expected)
    unweighted = rated.drop(columns="propensity")
    assert value(unweighted, scored, "ips_recall@1") is None
    assert value(unweighted, scored, "ips_recall@1", popularity_power=1) == pytest.approx(1 / 3)


def test_beyond_accuracy():
    rated, shown = ratings(("u", "a"), ("v", "a"), ("v", "b"), ("w", "a")), lists(u="ab", v="ac")
    items = pd.DataFrame({"item_id": list("abcd"), "kind": list("xxyy"), "price": [0, 5, 10, 10]})
    expected = {
        "coverage@2": 3 / 4,
        "gini@2": np.abs(np.subtract.outer([2, 1, 1, 0], [2, 1, 1, 0])).mean() / 2,
        "popularity@2": (1 + 1 / 3 + 1 + 0) / 4,
        "novelty@2": (0 + 1 + 0 + 2) / 4,
        "diversity@2": (0.25 + 1) / 2,
    }
    assert {name: value(rated, shown, name, items=items) for name in expected} == pytest.approx(
        expected
    )
