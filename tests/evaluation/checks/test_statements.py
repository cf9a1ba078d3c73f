"""What no data could tell: without the statement the figures are shown, and there is no pass."""

from datetime import UTC, datetime

import numpy as np
import pytest

from tests import shop
from tests.pipeline import recorded_run

pytestmark = pytest.mark.slow

LOG = shop.log()


def test_the_next_step_has_every_line_to_add(work):
    log = shop.log(production=np.full(4, 0.25)).drop(columns="user_id")
    log["reward"] *= np.random.default_rng(0).uniform(10, 30, len(log))
    unstated = {"new": {"policy": shop.BETTER, "trained_until": shop.ABSENT}}
    found = work.judge(log, candidates=unstated)
    assert found["verdict"] == "inconclusive" and found["lift"]["lower"] > 0
    lines = "trained_until: never", "returning_users: false", "baseline: {logged: true}"
    assert all(
        f"`{line}`" in found["reasons"][-1] for line in (*lines, "ranges: {reward: [0, 31]}")
    )
    logs = {"path": log, "returning_users": False, "ranges": {"reward": [0, 31]}}
    assert work.judge(logs, baseline={"logged": True})["verdict"] == "pass"


def test_a_loser_fails_without_them(work):
    candidates = {"new": {"policy": shop.WORSE, "trained_until": shop.ABSENT}}
    found = work.judge(shop.log(20_000), candidates=candidates, logging_policy=shop.PRODUCTION)
    assert found["verdict"] == "fail"


@pytest.mark.parametrize(
    ("values", "limited"),
    [
        (lambda rng, n: rng.random(n), True),
        (lambda rng, n: rng.integers(2, 11, n) / 2, True),
        (lambda rng, n: rng.poisson(1, n), False),
        (lambda rng, n: np.full(n, 19.99), False),
    ],
    ids=["a fraction", "stars", "a count", "a price"],
)
def test_only_an_amount_needs_a_range(work, values, limited):
    log = LOG.assign(reward=values(np.random.default_rng(0), len(LOG)))
    assert ("range_stated" not in work.judge(log)["failed"]) == limited


@pytest.mark.parametrize(("sizes", "random"), [((8, 9, 10), True), ((2, 4, 4), False)])
def test_a_random_bucket_is_told_from_round_propensities(work, sizes, random):
    rng = np.random.default_rng(0)
    size = rng.choice(sizes, len(LOG))
    item = rng.integers(size) if random else rng.choice(3, len(LOG), p=1 / np.array(sizes))
    log = LOG.assign(item_id=item, propensity=1 / (size if random else np.array(sizes)[item]))
    assert ("random_control" in work.judge(log, np.eye(3)[1])["failed"]) == random


def test_a_nightly_model_s_training_follows_the_run_s_date(work):
    nightly = {"new": {"policy": shop.BETTER, "trained_until": {"lag_days": 2}}}
    run = recorded_run(work.study(candidates=nightly), datetime(2026, 3, 11, 3, tzinfo=UTC))
    [rule] = run.decision.read().candidates["new"].rules
    assert rule.size == (LOG.timestamp > "2026-03-09").sum()


def test_ratings_from_the_log_must_be_later_than_the_training(work):
    lists = LOG[["user_id"]].drop_duplicates().assign(item_id=3, rank=1)
    study = {
        "ratings": {"from": "logs"},
        "baseline": {"recommendations": lists.assign(item_id=0)},
        "candidates": {"new": {"recommendations": lists, "trained_until": "2026-03-06"}},
        "gate": {"goal": {"metric": "hit_rate@1"}},
    }
    fix = work.judge(**study)["failed"]["training_stated"]["fix"]
    assert "`window: {since: 2026-03-06T00:00:00Z}`" in fix
    later = {"path": LOG, "window": {"since": "2026-03-06T00:00:00Z"}}
    assert "training_stated" not in work.judge(later, **study)["failed"]
