"""Our checks in a team's suites, and a team's suite in our runs."""

import json
from pathlib import Path

import pytest

import abgate
from abgate.cli import main
from abgate.pipeline.reproduce import differences
from tests import shop
from tests.fixtures import ROOT
from tests.pipeline import recorded_run
from tests.test_examples import blocks
from validations.library import great_expectations, own_context
from validations.team_suite import read_suite

pytestmark = pytest.mark.slow


def on_frame(frame, *expectations):
    with own_context() as context:
        asset = context.data_sources.add_pandas("ours").add_dataframe_asset("log")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        return batch.validate(great_expectations().ExpectationSuite("ours", expectations)).results


def test_named_expectations_judge_a_team_s_own_frame():
    from validations import expectations as ours

    log = shop.log().rename(columns={"propensity": "p"})
    log["new"], given = shop.BETTER[log["item_id"]], {"columns": {"propensity": "p"}}
    suite = [getattr(ours, name)(policy_column="new", **given) for name in ours.__all__]
    found = {each.expectation_config.type: each for each in on_frame(log, *suite)}
    assert len(found) == 6 and all(each.success for each in found.values())
    weights = log["new"] / log["p"]
    ess = found["expect_effective_sample_size"].result["observed_value"]
    assert ess == pytest.approx(weights.sum() ** 2 / (weights**2).sum())

    coverage = ours.ExpectPropensityCoverage
    for frame, expectation in (
        (log.assign(p=log["p"] / 2), coverage(policy_column="new", **given)),
        (log.assign(p=-1), coverage(policy_column="new", **given)),
        (log, coverage(**given)),
        (log, ours.ExpectEffectiveSampleSize(policy_column="new", min_value=ess + 1, **given)),
    ):
        [result] = on_frame(frame, expectation)
        assert not result.success and result.result["details"]["statements"]


def test_a_run_keeps_its_suites_and_results_as_gx_loads_them_and_has_data_docs(work, capsys):
    import validations.expectations  # noqa: F401

    decision = abgate.evaluate(work.study(validation={"min_ess": 1e6}))
    folder = Path(decision.report).parent
    saved = json.loads((folder / "expectations/candidate-1/suite.json").read_text())
    suite = great_expectations().ExpectationSuite(**saved)
    assert len(suite.expectations) == len(decision.candidates["new"].findings)
    assert "ExpectEffectiveSampleSize" in [type(each).__name__ for each in suite.expectations]
    assert main(["data-docs", decision.id]) == 0 and main(["data-docs", "../runs"]) == 2
    [page] = (folder / "data_docs/validations/candidate-1").rglob("*.html")
    assert "effective sample size: at least 1e+06" in page.read_text()


def with_suite(work, *expectations, **logs):
    suite = great_expectations().ExpectationSuite("ours", expectations)
    (work.folder / "suite.json").write_text(json.dumps(suite.to_json_dict()))
    log = shop.log().rename(columns={"reward": "click"}).assign(zip="007")
    log.loc[:9, "zip"] = "abroad"
    logs |= {"path": log, "columns": {"reward": "click"}}
    return work.study(logs, validation={"suite": "suite.json"})


def test_a_team_s_suite_sees_the_rows_that_decide_under_their_own_names(work):
    gxe = great_expectations().expectations
    expectations = [
        gxe.ExpectColumnMeanToBeBetween(column="click", min_value=0.05, max_value=0.1),
        gxe.ExpectColumnValuesToBeUnique(column="request_id"),
        gxe.ExpectColumnValuesToMatchRegex(column="zip", regex="^007$"),
    ]
    blocked = abgate.evaluate(with_suite(work, *expectations))
    [finding] = [each for each in blocked.findings if each.blocks]
    assert blocked.candidates["new"].verdict == "blocked"
    assert (finding.observed, finding.examples[0]) == (10, "abroad")
    run = recorded_run(with_suite(work, *expectations, window={"since": "2026-03-02"}))
    (work.folder / "suite.json").unlink()
    assert run.decision.read().any_pass and not differences(run.request.id)


def test_the_suite_in_the_docs_warns_of_an_unknown_device(work, monkeypatch):
    monkeypatch.chdir(work.folder)
    exec(*blocks(ROOT / "docs/expectations.md", "py"), {})
    new = work.judge(shop.log().assign(device="tv"), validation={"suite": "log_suite.json"})
    assert new["verdict"] == "pass"
    assert [check for check in new["failed"] if check.startswith("expect_")] == [
        "expect_column_values_to_be_in_set"
    ]


@pytest.mark.parametrize(("severity", "verdict"), [("critical", "blocked"), ("warning", "pass")])
def test_an_expectation_that_cannot_run_fails_at_its_own_severity(work, severity, verdict):
    absent = great_expectations().expectations.ExpectColumnValuesToNotBeNull
    decision = abgate.evaluate(with_suite(work, absent(column="absent", severity=severity)))
    assert decision.candidates["new"].verdict == verdict
    assert "could not run" in decision.findings[-1].message


@pytest.mark.parametrize("content", ["{", '{"name": "ours", "expectations": []}', None])
def test_a_suite_that_checks_nothing_is_refused(work, content):
    if content:
        (work.folder / "suite.json").write_text(content)
    with pytest.raises(abgate.DataError, match=r"suite\.json"):
        work.decide(validation={"suite": "suite.json"})


def test_a_suite_with_an_unknown_expectation_is_refused_and_not_run_without_it():
    types = ["expect_column_to_exist", "expect_column_to_exits"]
    expectations = [{"type": each, "kwargs": {"column": "reward"}} for each in types]
    with pytest.raises(abgate.DataError, match="expect_column_to_exits"):
        read_suite(json.dumps({"name": "ours", "expectations": expectations}).encode(), "ours.json")


def test_a_suite_keeps_one_of_our_expectations_for_each_candidate():
    from validations.expectations import ExpectEffectiveSampleSize

    with own_context():
        suite = great_expectations().ExpectationSuite("ours")
        for column in ("new", "newer"):
            suite.add_expectation(ExpectEffectiveSampleSize(policy_column=column))
    assert len(suite.expectations) == 2
