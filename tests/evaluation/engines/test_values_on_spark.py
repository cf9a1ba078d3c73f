"""The checks of ids, times, amounts and lists find the same on both engines."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from abgate.pipeline.extract import extract
from abgate.pipeline.run import Run
from abgate.study.load import load_study
from abgate.study.request import Request
from tests import shop
from tests.evaluation.engines.test_spark import light_spark, on_both, pytestmark, verdicts  # noqa: F401

LOG = shop.log(300)


def failed(decision):
    findings = (
        f for each in (decision, *decision["candidates"].values()) for f in each["findings"]
    )
    return {finding["check"] for finding in findings if not finding["passed"]}


def test_a_log_its_events_and_a_column_of_lists(work):
    log = LOG.assign(timestamp=LOG.timestamp.dt.strftime("%Y%m%d%H"), shortlist="0|1|2|3|1.2E+11")
    work.save("logs/a.parquet", log[:150])
    work.save("logs/b.parquet", log[150:].astype({"user_id": "float32"}))
    orders = LOG[["request_id"]].assign(amount=5)
    orders["timestamp"] = LOG.timestamp.dt.strftime("%Y-%m-%d %I:%M %p")
    events = {"reward": {"path": orders, "within_hours": 1}}
    _, spark = on_both(work, {"path": "logs", "eligible": "shortlist", "events": events})
    assert failed(spark) == {"unused_amounts", "exact_ids"}


def test_what_the_joins_leave_over(work):
    log = LOG.assign(device=LOG.index % 2, request_id=LOG.request_id.map("{:04}".format))
    orders = log[["request_id", "user_id", "item_id", "timestamp"]].assign(
        order_id=log.index, value=1
    )[100::2]
    again = orders[:5].assign(timestamp=orders.timestamp + pd.Timedelta(minutes=1))
    orders = pd.concat([orders, again, orders[5:7].assign(request_id=["110", None])])
    log["timestamp"] = log.timestamp.dt.strftime("%d %b %Y %H:%M:%S")
    policy = pd.DataFrame({"device": [0, 1], "item_id": ["01", "2"], "score": [1, 2]})
    logs = {"path": log, "events": {"reward": {"path": orders, "within_hours": 1}}}
    _, spark = on_both(work, logs, policy)
    left = {"events_matched", "repeated_events", "rows_with_events", "ids_spelt_alike"}
    assert failed(spark) >= {*left, "unused_key"}


def test_ratings_and_lists(work):
    ratings = pd.DataFrame({"user_id": ["u1", "u2", "u3"], "item_id": "a", "rating": [1, 1, 0]})
    lists = ratings.assign(user_id=["u1", "U2", "u3"], score=[1, 1, -np.inf], rank=1)
    both = pd.concat([lists.assign(model="a"), lists.assign(model="b", item_id="b")])
    _, spark = on_both(
        work,
        shop.ABSENT,
        ratings=ratings,
        candidates={"few": {"recommendations": lists}, "both": {"recommendations": both}},
        offline={"metrics": ["mrr@1"]},
        gate={"guardrails": [{"metric": "mae", "max_value": 1}]},
    )
    expected = {"padded_scores", "users_served", "nothing_relevant", "scored_pairs", "one_model"}
    assert failed(spark) == expected and verdicts(spark) == ["blocked", "blocked"]


def fingerprint(path):
    study, now = load_study(path), datetime.now(UTC)
    request = Request(id="run", study_path=path, study=study, candidates=["new"], as_of=now)
    extract(run := Run(path.parent / study.engine), request)
    return run.snapshot.fingerprints[0]


@pytest.mark.parametrize("policy", [{"column": "p_new"}, {"callable": "model:policy"}], ids=str)
def test_a_column_and_a_function_have_the_same_fingerprint(work, policy):
    (work.folder / "model.py").write_text("def policy(r): return r.assign(item_id=3)")
    log = shop.log(1500).assign(p_new=lambda rows: shop.BETTER[rows.item_id])
    duck, spark = (fingerprint(work.study(log, policy, engine=e)) for e in ("duckdb", "spark"))
    assert len(duck.answers) > 200 and spark.answers == pytest.approx(duck.answers)
