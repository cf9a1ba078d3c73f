"""From one file of ratings to a verdict, and what a log with no propensities can say."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import abgate
import evaluation
from abgate.cli import main
from abgate.pipeline.reproduce import differences
from tests import shop, tastes
from tests.pipeline import recorded_run

pytestmark = pytest.mark.slow

TRAIN, TEST = tastes.parts()
GOAL = {"goal": {"metric": "recall@10"}}


def offline_study(lists, **sections):
    return {
        "logs": shop.ABSENT,
        "ope": shop.ABSENT,
        "ratings": {"path": tastes.ratings(), "split": {"last": 3}},
        "baseline": {"recommendations": {"builtin": "popular"}},
        "candidates": {"new": {"recommendations": lists}},
        "gate": GOAL,
        **sections,
    }


def test_the_split_that_is_written_is_the_one_that_is_judged(work, capsys):
    rated = tastes.ratings().assign(note="kept").rename(columns={"item_id": "film"})
    source = {"path": rated, "columns": {"item_id": "film"}, "split": {"at": "2026-03-10"}}
    study = work.study(**offline_study("not-yet.csv", ratings=source))
    assert [main(["split", str(study)]) for _ in range(2)] == [0, 0]
    written = pd.read_parquet(work.folder / "train.parquet")
    assert written.astype(TRAIN.dtypes).equals(TRAIN.assign(note="kept").reset_index(drop=True))
    assert len(pd.read_parquet(work.folder / "users.parquet")) == tastes.USERS

    work.save("not-yet.csv", lists := tastes.lists(hidden=TRAIN))
    run = recorded_run(study)
    candidate = run.decision.read().candidates["new"]
    same = evaluation.offline(TEST, lists, baseline="popular", training=TRAIN).metrics["recall@10"]
    assert candidate.lift.value == approx(same.value / same.baseline - 1)
    assert not [finding for finding in candidate.findings if not finding.passed]
    assert not differences(run.request.id) and "items: cold" in run.report.read_text()

    work.save("train.parquet", TRAIN)
    assert main(["split", str(study)]) == 2 and "left as it is" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("column", "advice"), [("rating", "not a finite number"), ("timestamp", "ISO 8601")]
)
def test_a_split_refuses_a_cell_that_it_would_write_as_empty(work, capsys, column, advice):
    rated = tastes.ratings().assign(rating=1).sort_values("timestamp").astype({column: str})
    rated.loc[rated.index[0], column] = "n/a"
    study = work.study(**offline_study("later.csv", ratings={"path": rated, "split": {"last": 3}}))
    assert main(["split", str(study)]) == 2 and advice in capsys.readouterr().err
    assert not (work.folder / "train.parquet").exists()


def test_init_splits_at_a_day_where_users_come_back(work, monkeypatch):
    monkeypatch.chdir(work.folder)
    assert main(["init", work.save("ratings.csv", tastes.ratings())]) == 0
    work.save("my_lists.csv", tastes.lists(hidden=TRAIN))
    assert "split: {at: 2026-03-10}" in (work.folder / "study.yaml").read_text()
    assert abgate.evaluate("study.yaml").any_pass


def test_a_study_with_no_goal_shows_a_leaderboard_and_counts_as_a_try(work, capsys):
    models = {"chance": {"builtin": "random"}, "taste": tastes.lists(hidden=TRAIN)}
    sections = {"candidates": {name: {"recommendations": m} for name, m in models.items()}}
    assert main(["evaluate", str(work.study(**offline_study(None, gate={}, **sections)))]) == 3
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    board = [row for row in rows if len(row) == 5 and row[1][0] in "0p"]
    assert [row[0] for row in board] == ["Model", "taste", "chance", "(baseline)"]
    expected = evaluation.offline(TEST, models["taste"]).to_frame().value
    assert list(map(float, board[1][1:])) == approx(list(expected), rel=1e-3)
    assert work.judge(**offline_study(models["taste"]))["look"]["rivals"] == 1


@pytest.mark.parametrize("split", [True, False], ids=["with a training set", "without"])
def test_a_model_that_saw_the_test_rows_does_not_pass(work, split):
    alone = {"ratings": TEST, "baseline": {"recommendations": tastes.lists()}}
    lists = tastes.lists(boosted=TEST, hidden=TRAIN)
    candidate = work.judge(**offline_study(lists, **({} if split else alone)))
    assert candidate["verdict"] == "inconclusive" and "It would pass" in candidate["text"]
    assert "has 600 of the 600 hits" in candidate["text"]


def test_hits_that_the_baseline_nearly_matches_raise_no_doubt(work):
    more, served = (tastes.lists(boosted=TEST[:rows], hidden=TRAIN) for rows in (600, 450))
    assert (
        work.judge(**offline_study(more, baseline={"recommendations": served}))["verdict"] == "pass"
    )
    assert "plausible_hits" in work.judge(**offline_study(served))["failed"]


def test_the_doubt_is_where_a_reader_looks_first(work):
    decision = abgate.evaluate(work.study(**offline_study(tastes.lists(TEST, TRAIN), gate={})))
    verdicts = decision.report_page().partition("<h2>Verdicts")[2].partition("</section>")[0]
    assert "600 of the 600 hits" in verdicts and "600 of the 600 hits" in repr(decision)


@pytest.mark.parametrize(("flawed", "shown"), [("candidate", "fail"), ("baseline", "pass")])
def test_lists_that_are_full_of_seen_items_lose_only_if_production_shows_those(work, flawed, shown):
    models = [tastes.lists(boosted=TRAIN), tastes.lists(hidden=TRAIN)]
    ours, theirs = models if flawed == "candidate" else models[::-1]
    study = offline_study(ours, baseline={"recommendations": theirs})
    candidate = work.judge(**study)
    assert candidate["verdict"] == "inconclusive" and "90% of the top 10" in candidate["text"]
    assert candidate["failed"]["seen_items"]["withholds"] == [shown]
    assert work.judge(**study, offline={"exclude_seen": False})["verdict"] == shown


def test_copies_of_rows_change_no_figure_of_a_split_by_a_number(work):
    rated = tastes.ratings()
    rated = rated.assign(visit=rated.pop("timestamp").dt.day)
    source = {"path": pd.concat([rated, rated[::4]]), "split": {"last": 3, "by": "visit"}}
    lists = tastes.lists(hidden=TRAIN)
    candidate = work.judge(**offline_study(lists, ratings=source))
    assert not candidate["failed"]
    assert candidate["offline"]["recall@10"]["value"] == approx(len(lists.merge(TEST)) / len(TEST))
    assert main(["split", str(work.folder / "study.yaml")]) == 0
    assert pd.read_parquet(work.folder / "train.parquet").visit.astype(int).max() == 9


def test_tuning_splits_the_held_out_users_and_not_the_training_set(work):
    sections = offline_study(tastes.lists(), tuning={}, offline={"metrics": ["popularity@10"]})
    candidate = work.judge(**sections)
    assert 70 < candidate["offline"]["recall@10"]["users"] < 130
    assert not [each for each in candidate["offline_slices"] if each["by"] == "users"]


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"ratings": TEST}, "`builtin` lists need the training set"),
        ({"ratings": {"path": TEST, "split": {"at": "2026-03-01", "last": 1}}}, "either `at`"),
        ({"baseline": {"recommendations": {"builtin": "best"}}}, "'popular' or 'random'"),
    ],
)
def test_a_wrong_offline_study(work, sections, words):
    with pytest.raises(abgate.DataError, match=words):
        work.judge(**offline_study(tastes.lists(), **sections))


def test_a_log_s_own_column_named_auc_is_still_a_column(work):
    log = shop.log().assign(auc=lambda log: log.reward)
    assert work.judge(log, gate={"goal": {"metric": "auc"}})["verdict"] == "pass"


def personalised(rows=12_000):
    """Production favours the item of a user's age group, and the old click more on everything."""
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 60, rows)
    group = ((age - 20) // 10).astype(int)
    item = np.where(rng.random(rows) < 0.6, group, rng.integers(4, size=rows))
    clicked = rng.random(rows) < 0.1 + 0.15 * group
    log = pd.DataFrame({"user_id": np.arange(rows), "age": age, "item_id": item})
    ranker = pd.DataFrame({"user_id": log.user_id, "item_id": group})
    return log.assign(reward=clicked * 1, device=rng.choice(["app", "web"], rows)), ranker


def estimated(work, policy, features):
    logs = {"path": personalised()[0], "propensities": "estimated", "features": features}
    return work.judge(logs, policy, ope={"estimators": []})


def test_features_remove_the_bias_that_an_item_s_overall_share_has(work):
    """No item is better than another, so every true lift is 0."""
    oldest = pd.DataFrame({"item_id": [3]})
    assert estimated(work, oldest, [])["lift"]["lower"] > 0.2
    for policy in (oldest, personalised()[1]):
        candidate = estimated(work, policy, ["age", "device"])
        assert candidate["verdict"] == "inconclusive"
        assert candidate["lift"]["lower"] < 0 < candidate["lift"]["upper"]


def test_without_what_production_chose_by_the_log_cannot_answer(work):
    candidate = estimated(work, personalised()[1], ["device"])
    assert candidate["verdict"] == "blocked" and "this log cannot answer" in candidate["text"]
    assert "logged propensities" not in candidate["text"]
    assert estimated(work, {"builtin": "production"}, [])["verdict"] == "inconclusive"
