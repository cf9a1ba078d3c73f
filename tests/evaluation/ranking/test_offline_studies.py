from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import abgate
from tests import shop
from tests.evaluation.ranking.test_offline import lists, ratings

pytestmark = pytest.mark.slow

TREC_NAMES = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut", "map": "map_cut"}


def judged(work, rated, candidate, baseline=shop.ABSENT, **sections):
    model = candidate if isinstance(candidate, dict) else {"recommendations": candidate}
    study = {"candidates": {"new": model}, "baseline": {"recommendations": baseline}}
    return work.judge(shop.ABSENT, ratings=rated, **study, **sections)


def test_trec_files_match_trec_eval(work, reference):
    folder = reference / "trec"
    lines = (line.split() for line in (folder / "out.test.a").read_text().splitlines())
    expected = {name: value for name, _, value in lines}
    names = {
        f"{ours}@{k}": f"{theirs}_{k}"
        for ours, theirs in TREC_NAMES.items()
        for k in (5, 100, 1000)
    }
    names |= {
        "r_precision": "Rprec",
        "bpref": "bpref",
        "mrr@1000": "recip_rank",
        "hit_rate@10": "success_10",
    }
    qrels, run = (
        {"path": str(folder / f), "format": "trec"} for f in ("qrels.test", "results.test")
    )
    offline = judged(work, qrels, {"recommendations": run}, offline={"metrics": list(names)})[
        "offline"
    ]
    assert {n: f"{offline[n]['value']:.4f}" for n in names} == {
        n: expected[t] for n, t in names.items()
    }


def test_a_file_that_is_not_trec(work):
    with pytest.raises(abgate.DataError, match="must be TREC"):
        judged(work, {"path": ratings(("u", "a")), "format": "trec"}, lists(u="a"))


def test_the_stage_that_loses_and_the_ceiling(work):
    rated = ratings(*(("u", item) for item in "abcdefgh"))
    model = {"retrieved": lists(u="abcxyz"), "recommendations": lists(u="axbc")}
    metrics = ["recall@2", "retrieved.recall@6", "reranked.recall@2"]
    candidate = judged(work, rated, model, offline={"metrics": metrics})
    assert [candidate["offline"][name]["value"] for name in metrics] == [1 / 8, 3 / 8, 1 / 3]
    diagnosis = candidate["diagnosis"]
    losses = {"not_retrieved": 5 / 8, "no_room": 1 / 8, "ranked_too_low": 1 / 8, "shown": 1 / 8}
    assert diagnosis["stages"] == {"candidate": losses}
    assert diagnosis["recall"]["ceiling"] == [k / 8 for k in diagnosis["cutoffs"]]
    assert "retrieved.recall@6 asks for 55% of the 11 known items" in candidate["text"]


def test_the_winner_that_changes_with_the_treatment_is_named(work):
    rated = ratings(("u", "a", 1), ("u", "b", 1), ("u", "c", 0))
    candidate = judged(
        work, rated, lists(u="xyabc"), lists(u="acxyb"), offline={"metrics": ["precision@2"]}
    )
    effect = candidate["diagnosis"]["unrated"]["precision@2"]
    assert effect["rated_share"] == {"candidate": 0, "baseline": 1}
    assert (effect["worst"], effect["best"]) == (
        {"candidate": 0, "baseline": 0.5},
        {"candidate": 1, "baseline": 0.5},
    )
    assert "the candidate leads under exclude, the baseline under zero" in candidate["text"]
    assert candidate["diagnosis"]["overlap"] == 0


def test_p_values_are_corrected_across_candidates_and_values_kept_per_user(work):
    users = [f"u{n}" for n in range(12)]

    def model(wins):
        return {
            "recommendations": lists(**{u: "ab" if n < wins else "ba" for n, u in enumerate(users)})
        }

    decision = work.decide(
        shop.ABSENT,
        ratings=ratings(*((user, "a") for user in users)),
        baseline=model(0),
        candidates={"six": model(6), "four": model(4)},
        offline={"metrics": ["mrr@2"]},
    )
    six, four = (each["offline"]["mrr@2"] for each in decision["candidates"].values())
    assert (six["adjusted_p_value"], four["adjusted_p_value"]) == (
        2 * six["p_value"],
        four["p_value"],
    )
    assert six["adjusted_randomisation_p_value"] == 2 * six["randomisation_p_value"]
    per_user = pd.read_parquet(Path(decision["report"]).parent / "candidates/1/per_user.parquet")
    assert per_user["mrr@2"][["u3", "u4"]].tolist() == [1, 0.5]


@pytest.mark.parametrize(
    ("rule", "verdict"),
    [
        ({"metric": "coverage@1", "max_drop": 0.1}, "fail"),
        ({"metric": "coverage@2", "max_drop": 0}, "pass"),
        ({"metric": "gini@1", "max_value": 0.1}, "fail"),
        ({"metric": "popularity@1", "max_rise": 0.1}, "fail"),
        ({"metric": "diversity@2", "min_value": 0.5}, "blocked"),
    ],
)
def test_guardrails_beyond_accuracy(work, rule, verdict):
    users = [f"u{n}" for n in range(200)]
    rated = ratings(*((user, "a") for user in users))
    baseline = lists(**{user: "ab" if n % 2 else "ba" for n, user in enumerate(users)})
    gate = {"goal": {"metric": "mrr@2"}, "guardrails": [rule]}
    assert (
        judged(work, rated, lists(**dict.fromkeys(users, "ab")), baseline, gate=gate)["verdict"]
        == verdict
    )


def test_position_bias_hides_the_better_order_until_it_is_corrected(work):
    """A logger with no propensities always put the duller item first."""
    rng, users = np.random.default_rng(0), np.repeat(np.arange(4000), 2)
    slot = np.tile([0, 1], 4000)
    clicks = rng.random(8000) < np.array([0.2, 0.4])[slot] * np.array([1, 0.25])[slot]
    log = pd.DataFrame({"user_id": users, "position": slot + 1, "item_id": slot, "reward": clicks})
    shown = log[["user_id", "item_id"]]
    candidate = work.judge(
        {"path": log, "position_bias": [1, 0.25]},
        ratings={"from": "logs", "min_propensity": 0.25},
        baseline={"recommendations": shown.assign(rank=slot + 1)},
        candidates={"new": {"recommendations": shown.assign(rank=2 - slot)}},
        offline={"metrics": ["recall@1"]},
        gate={"goal": {"metric": "ips_recall@1"}},
    )
    plain, corrected = candidate["offline"].values()
    assert plain["value"] < plain["baseline"]
    assert corrected["value"] == pytest.approx(2 / 3, abs=0.03) and candidate["verdict"] == "pass"


def test_a_log_that_a_rule_needs_still_blocks(work):
    log = shop.log().drop(columns="propensity")
    assert work.judge(log, ratings={"from": "logs"})["verdict"] == "blocked"


def test_an_exact_tie_does_not_meet_a_goal(work):
    same, gate = lists(u="ab"), {"goal": {"metric": "coverage@2"}}
    assert judged(work, ratings(("u", "a")), same, same, gate=gate)["verdict"] == "inconclusive"
