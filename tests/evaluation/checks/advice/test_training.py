"""Following the advice on a split and a training set gives the honest model's own figure."""

import pandas as pd
import pytest
from pytest import approx

from tests import tastes
from tests.abgate.cli.test_no_propensities import TEST, TRAIN, offline_study
from tests.evaluation.checks.advice.following import follows, setting_in

pytestmark = pytest.mark.slow

HONEST = tastes.lists(hidden=TRAIN)
RECALL = approx(len(HONEST.merge(TEST)) / len(TEST))


def recall(user, lists=HONEST, **sections):
    return user.retries(**offline_study(lists, **sections))["offline"]["recall@10"]["value"]


@follows("split_parts")
def test_split_within_the_ratings_span(user):
    late, inside = (
        {"path": tastes.ratings(), "split": {"at": f"2026-{m}-10"}} for m in ("04", "03")
    )
    finding = user.meets({"split_parts": "both sides"}, **offline_study(HONEST, ratings=late))
    assert "to 2026-03-12" in finding["message"]
    assert recall(user, ratings=inside) == RECALL


@follows("held_out", "leaked_pairs")
def test_train_without_the_held_out_rows(user):
    for check, leaked in {"held_out": TEST, "leaked_pairs": TEST[:50]}.items():
        study = offline_study(HONEST, ratings=TEST, training=pd.concat([TRAIN, leaked]))
        user.meets({check: "Train without"}, **study)
    assert recall(user, ratings=TEST, training=TRAIN) == RECALL


@follows("plausible_hits", "some_hits")
def test_show_the_model_only_the_training_set(user):
    learnt, filtered = tastes.lists(TEST, TRAIN), tastes.lists(hidden=tastes.ratings())
    user.meets({"plausible_hits": "`abgate split`"}, **offline_study(learnt))
    user.meets({"some_hits": "only the training set"}, **offline_study(filtered))
    assert recall(user) == RECALL


@follows("plausible_hits")
def test_say_that_a_far_better_model_has_not_leaked(user):
    study = offline_study(tastes.lists(TEST[::2], TRAIN))
    fix = user.meets({"plausible_hits": "under `offline`"}, **study)["fix"]
    assert user.retries(**study, offline=setting_in(fix))["verdict"] == "pass"


@follows("partner_ids")
@pytest.mark.parametrize(
    ("table", "column"), [("baseline", "item_id"), ("training", "item_id"), ("training", "user_id")]
)
def test_keep_the_leading_zeros_of_ids(user, table, column):
    def spelt(rows, lost=False):
        ids = rows[column].astype(str)
        return rows.assign(**{column: ids.where(lost & (rows[column] % 2 == 1), ids.str.zfill(4))})

    def study(lossy=None):
        return offline_study(
            spelt(HONEST),
            ratings=spelt(TEST),
            training=spelt(TRAIN, lossy == "training"),
            baseline={"recommendations": spelt(HONEST, lossy == "baseline")},
        )

    finding = user.meets({"partner_ids": "leading zeros"}, **study(table))
    assert "0001 and 1" in finding["message"] and "pass" in finding["withholds"]
    assert user.lift(**study()) == 0


@follows("partner_ids", "catalogued_items")
def test_list_every_item_even_those_that_differ_only_by_case(user):
    def named(rows):
        return rows.assign(item_id=[f"{'aA'[n % 2]}{n // 2}" for n in rows.item_id])

    items = named(pd.DataFrame({"item_id": range(tastes.ITEMS)}))
    gate = {"guardrails": [{"metric": "coverage@10", "min_value": 0.01}]}
    study = offline_study(named(HONEST), ratings=named(TEST), baseline={}, gate=gate)
    advice = {"partner_ids": "in `items`", "catalogued_items": "a row for every item"}
    user.meets(advice, **study, items=items[::2])
    found = user.retries(**study, items=items)["offline"]["coverage@10"]["value"]
    assert found == approx(HONEST.item_id.nunique() / tastes.ITEMS)


@follows("seen_items", "shortened_lists")
def test_leave_out_seen_items_from_longer_lists(user):
    fix = user.meets({"seen_items": "exclude_seen"}, **offline_study(tastes.lists(TRAIN)))["fix"]
    offline = {"exclude_seen": setting_in(fix)["offline.exclude_seen"]}
    user.meets({"shortened_lists": "longer"}, **offline_study(tastes.lists(TRAIN), offline=offline))
    assert recall(user, tastes.lists(TRAIN, length=20), offline=offline) == RECALL


@follows("training_popularity")
def test_give_the_training_set_for_popularity(user):
    sections = {
        "ratings": TEST,
        "baseline": {},
        "gate": {},
        "offline": {"metrics": ["popularity@10"]},
    }
    user.meets({"training_popularity": "`training`"}, **offline_study(HONEST, **sections))
    found = user.retries(**offline_study(HONEST, training=TRAIN, **sections))["offline"]
    raters = HONEST.item_id.map(TRAIN.item_id.value_counts()).fillna(0)
    assert found["popularity@10"]["value"] == approx(raters.mean() / tastes.USERS)
