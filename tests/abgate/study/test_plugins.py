"""Estimators and metrics of a user's own, and old decisions that are read without them."""

import math

import numpy as np
import pytest

import abgate
import evaluation
from abgate.cli import main
from abgate.ledger.decisions import find_records
from abgate.pipeline.run import Run
from abgate.report.render import render_report
from abgate.study.model import Study
from tests import shop
from tests.abgate.gate.test_gate import ranking_study
from tests.pipeline import recorded_run

pytestmark = pytest.mark.slow

PLUGINS = """
import evaluation

class Ratio(evaluation.CustomEstimator):
    def terms(self, rows):
        return {"r": rows.weight * rows.reward, "w": rows.weight}

    def finish(self, sums):
        return sums["r"] / sums["w"]

class Flattering(evaluation.CustomEstimator):
    def terms(self, rows):
        rows.weight[:] *= 2
        return {"value": rows.weight * rows.reward}

class FirstHit(evaluation.CustomMetric):
    better, range = "lower", (1, 4)

    def value(self, user):
        return [*user.relevant, True].index(True) + 1

class Broken(evaluation.CustomEstimator):
    def terms(self, rows):
        return {"value": rows.rewards}

ratio, number = Ratio(), 7
"""


@pytest.fixture
def work(work):
    (work.folder / "ours.py").write_text(PLUGINS)
    return work


def first_hit(metric="ours:FirstHit@3"):
    return ranking_study() | {"gate": {"goal": {"metric": metric}}}


@pytest.mark.parametrize("name", ["ours:Ratio", "ours:ratio"])
def test_an_estimator_beside_the_study(work, name):
    estimates = work.judge(ope={"estimators": ["snips", name]})["ope"]
    assert estimates[name] == pytest.approx(estimates["snips"])


def test_an_estimator_can_decide_but_cannot_loosen_the_gate(work):
    assert work.judge(gate={"estimator": "ours:Ratio"})["verdict"] == "pass"
    study = {"candidate": shop.WORSE, "logging_policy": shop.PRODUCTION}
    flattered = work.judge(**study, gate={"estimator": "ours:Flattering"})
    assert flattered["lift"]["value"] > 0 and flattered["verdict"] == "inconclusive"
    assert flattered["ope"]["ips"] == work.judge(**study)["ope"]["ips"]


@pytest.mark.parametrize("metric", ["ours:FirstHit@3", "ours:FirstHit"])
def test_a_metric_brings_its_own_direction(work, metric):
    candidate = work.judge(**first_hit(metric))
    assert (candidate["verdict"], candidate["lift"]["value"]) == ("pass", 0.5)
    with pytest.raises(abgate.DataError, match="A lower ours:FirstHit"):
        work.judge(**ranking_study(), gate={"guardrails": [{"metric": metric, "max_drop": 0.1}]})


def test_a_log_column_with_a_colon_is_still_a_column(work):
    log = shop.log().assign(**{"event:click": lambda rows: rows.reward})
    assert work.judge(log, gate={"goal": {"metric": "event:click"}})["verdict"] == "pass"


def test_an_unbounded_metric_is_padded_on_its_own_scale(work):
    def lift(scale):
        code = f"class M(evaluation.CustomMetric):\n def value(s, u): return {scale} * u.ratings[0]"
        (work.folder / f"by{scale}.py").write_text(f"import evaluation\n{code}")
        return work.judge(**first_hit(f"by{scale}:M@3"))["lift"]

    assert lift(1000) == pytest.approx(lift(1))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("nowhere:Ratio", "There is no module nowhere"),
        ("ours:Other", "has nothing named 'Other'"),
        ("ours:number", "must be an evaluation.CustomEstimator"),
        ("ours:FirstHit", "must be an evaluation.CustomEstimator"),
        ("ours:Broken", "Broken failed: AttributeError"),
    ],
)
def test_a_bad_plugin_is_named(work, name, message):
    with pytest.raises(abgate.DataError, match=message):
        work.judge(ope={"estimators": [name]})


class Recall(evaluation.CustomMetric):
    k, range = 2, (0, 1)

    def value(self, user):
        return user.relevant.sum() / user.relevant_count


class PooledRecall(Recall):
    def weight(self, user):
        return user.relevant_count


def holdout():
    rng = np.random.default_rng(0)
    ratings = ranking_study()["ratings"].assign(rating=rng.integers(2, size=900), propensity=1)
    return ratings, ratings.assign(score=rng.random(900))


def test_objects_in_python_equal_the_metrics_that_they_copy():
    metrics = [Recall(), "recall@2", PooledRecall(), "ips_recall@2"]
    values = evaluation.offline(*holdout(), metrics=metrics).to_frame().value.tolist()
    assert values[::2] == pytest.approx(values[1::2]) and values[0] != values[2]


@pytest.mark.parametrize("value", [2, math.nan])
def test_a_value_outside_the_declared_range_is_refused(monkeypatch, value):
    monkeypatch.setattr(Recall, "value", lambda *_: value)
    with pytest.raises(evaluation.DataError, match="from 0 to 1"):
        evaluation.offline(*holdout(), metrics=[Recall()])


def test_an_old_decision_needs_neither_its_plugins_nor_today_s_rules(work, monkeypatch, capsys):
    sections = first_hit() | {"logs": shop.log(), "ope": {"estimators": ["ours:Ratio"]}}
    sections["candidates"]["new"]["policy"] = shop.BETTER
    run = recorded_run(work.study(**sections))
    (work.folder / "ours.py").unlink()
    monkeypatch.setattr(Study, "check", lambda _: pytest.fail("An old study was checked."))

    [record] = find_records()
    assert Run(run.folder).request == record.request
    page = render_report(record.decision, record.request.study, record.snapshot)
    assert page == run.report.read_text()
    assert main(["decisions"]) == main(["outcome", run.request.id, "new", "--lift", "3%"]) == 0
    assert main(["reproduce", run.request.id]) == 2
    assert "There is no module ours" in capsys.readouterr().err
