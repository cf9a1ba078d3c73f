"""What ids, times and amounts mean in a whole study."""

import numpy as np
import pandas as pd
import pytest

from tests import shop
from tests.evaluation.checks.advice.following import ips_lift
from tests.evaluation.checks.advice.test_ratings import study as offline_study

pytestmark = pytest.mark.slow

LOG = shop.log(2000)
LARGE = 2.0**60


def written(rows, spelling):
    return rows.assign(timestamp=rows.timestamp.dt.strftime(spelling))


def test_training_rows_are_left_out_of_a_log_with_compact_times(work):
    own = {"policy": shop.BETTER, "trained_until": "2026-03-06"}
    candidate = work.judge(written(LOG, "%Y%m%d%H%M%S"), candidates={"new": own})
    assert candidate["lift"]["value"] == pytest.approx(ips_lift(LOG[LOG.timestamp > "2026-03-06"]))


def test_events_meet_a_log_whose_files_each_store_times_in_their_own_way(work):
    log, clicks = LOG.drop(columns="reward"), LOG[LOG.reward == 1][["request_id", "timestamp"]]
    zoned = log.timestamp.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    work.save("logs/a.parquet", log[:500])
    work.save("logs/b.parquet", log.assign(timestamp=zoned)[500:1000])
    work.save("logs/c.parquet", log.assign(timestamp=zoned.map(pd.Timestamp.timestamp))[1000:1500])
    work.save("logs/d.csv", written(log[1500:], "%Y%m%dT%H%M%SZ"))
    events = {"path": written(clicks, "%Y-%m-%d %I:%M:%S %p"), "within_hours": 1}
    candidate = work.judge({"path": "logs", "events": {"reward": events}})
    mature = LOG[LOG.timestamp <= clicks.timestamp.max() - pd.Timedelta(hours=1)]
    assert candidate["lift"]["value"] == pytest.approx(ips_lift(mature))


def test_an_event_in_the_year_20260_is_named(work):
    clicks = pd.DataFrame({"request_id": [1, 2], "timestamp": ["2026-03-02", "20260-03-02"]})
    candidate = work.judge({"path": LOG, "events": {"reward": {"path": clicks, "within_hours": 1}}})
    [example] = candidate["failed"]["window_times"]["examples"]
    assert candidate["verdict"] == "blocked" and ".csv, row 2: timestamp is 20260-03-02" in example


@pytest.mark.parametrize("table", ["events", "eligible", "list column", "ratings from the log"])
def test_rounded_ids_block_in_tables_that_only_a_study_has(work, table):
    rounded = LOG.assign(item_id=np.where(LOG.index == 4, LARGE, LOG.item_id))
    lists = LOG.assign(shortlist=[[0, 1, 2, 3, each] for each in rounded.item_id])
    ranked = {"recommendations": LOG[["user_id"]].drop_duplicates().assign(item_id=3, rank=1)}
    study = {
        "events": {
            "logs": {"path": LOG, "events": {"reward": {"path": rounded, "within_hours": 1}}}
        },
        "eligible": {"logs": {"path": LOG, "eligible": rounded}},
        "list column": {"logs": {"path": lists, "eligible": "shortlist"}},
        "ratings from the log": {
            "logs": rounded,
            "ratings": {"from": "logs"},
            "candidates": {"new": ranked},
            "gate": {"goal": {"metric": "recall@1"}},
        },
    }[table]
    candidate = work.judge(**study)
    finding = candidate["failed"]["exact_ids"]
    assert (candidate["verdict"], finding["severity"]) == ("blocked", "critical")
    assert "row 5:" in finding["examples"][0]


def test_events_with_no_amount_do_not_block_whatever_their_metric_is_called(work):
    events = LOG[["request_id", "timestamp"]][::9].assign(orderId=7, sales=1, device="web")
    logs = {"path": LOG, "events": {"sales": {"path": events, "within_hours": 1}}}
    candidate = work.judge(logs, gate={"goal": {"metric": "sales"}})
    assert candidate["trusted"] and "unused_amounts" not in candidate["failed"]


def test_a_log_s_own_score_is_never_padding(work):
    log = LOG.assign(score=np.where(LOG.index % 2, 1, -np.inf))
    candidate = work.judge(log, gate={"goal": {"metric": "score"}})
    assert candidate["failed"]["finite_numbers"]["observed"] == 1000


def test_a_masked_item_is_not_explored(work):
    scores = pd.DataFrame({"item_id": range(4), "score": [-np.inf, 1, 2, 3]})
    candidate = work.judge(LOG, {"path": scores, "epsilon": 0.3})
    assert candidate["lift"]["value"] == pytest.approx(ips_lift(LOG, [0, 0.1, 0.1, 0.8]))
    assert candidate["failed"]["padded_scores"]["observed"] == 1


def test_pairs_that_only_the_baseline_lacks_do_not_block(work):
    ratings = pd.DataFrame({"user_id": range(100), "item_id": 1, "rating": np.arange(100) % 5})
    baseline = {"recommendations": ratings[:80].assign(score=2)}
    study = offline_study(ratings.assign(score=ratings.rating), ratings, "rmse", baseline=baseline)
    candidate = work.judge(**study, gate={"goal": {"metric": "rmse"}})
    assert candidate["verdict"] == "pass"
    assert candidate["failed"]["unscored_pairs"]["observed"] == 0.8
