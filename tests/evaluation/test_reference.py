"""Agreement with other tools' results on the reference data."""

import json

import pandas as pd
import pytest

import evaluation


def read(path):
    return pd.read_csv(path, engine="pyarrow")


OBP_NAMES = {"ips": "ipw", "clipped_ips": "ipw_clipped", "snips": "snipw", "sg_ips": "sg_ipw"}


def test_estimators_match_obp_and_vw(reference):
    folder = reference / "ope"
    expected = json.loads((folder / "expected.json").read_text())
    plain = ["ips", "snips", "dm", "dr", "sndr"]
    tuned = [
        {"name": name, "lambda": expected["lambdas"][OBP_NAMES.get(name, name)]}
        for name in ["clipped_ips", "switch_dr", "dros", "sg_ips", "sg_dr"]
    ]
    result = evaluation.off_policy(
        read(folder / "log.csv"),
        read(folder / "candidate.csv"),
        predictions=read(folder / "predictions.csv"),
        estimators=plain + tuned,
    )
    ours = {OBP_NAMES.get(name, name): e.value for name, e in result.estimates.items()}
    assert ours == pytest.approx(expected["obp"], abs=1e-9)
    assert ours["ipw"] == pytest.approx(expected["vw"]["ips"], abs=1e-9)
    assert ours["snipw"] == pytest.approx(expected["vw"]["snips"], abs=1e-9)
    for figure in ["ess", "mean_weight", "max_weight", "zero_weight_rows"]:
        assert getattr(result.coverage, figure) == pytest.approx(expected["diagnostics"][figure])


@pytest.fixture(scope="module")
def ranking(reference):
    folder = reference / "ranking"
    tables = {name: read(folder / f"{name}.csv") for name in ["ratings", "baseline", "candidate"]}
    return tables, json.loads((folder / "expected.json").read_text())


@pytest.mark.parametrize("threshold", [1, 3])
@pytest.mark.parametrize("unrated", ["zero", "exclude"])
def test_ranking_metrics_match_trec_eval(ranking, threshold, unrated):
    tables, answers = ranking
    expected = answers["ranking"]["item_id_desc"][f"threshold_{threshold}"]["users_with_relevant"]
    names = {
        theirs.removeprefix("judged_").replace("_linear", ""): theirs
        for theirs in expected["candidate"]
        if theirs.startswith("judged_") == (unrated == "exclude")
    }
    result = evaluation.offline(
        tables["ratings"],
        tables["candidate"],
        baseline=tables["baseline"],
        metrics=list(names),
        relevant_from=threshold,
        unrated=unrated,
    )
    assert len(names) >= 6
    for ours, theirs in names.items():
        metric = result.metrics[ours]
        assert metric.users == expected["n_users"]
        assert metric.value == pytest.approx(expected["candidate"][theirs], abs=1e-9), ours
        assert metric.baseline == pytest.approx(expected["baseline"][theirs], abs=1e-9), ours
        if theirs in expected["paired_t"]:
            assert metric.p_value == pytest.approx(expected["paired_t"][theirs]["p_value"]), ours


@pytest.mark.parametrize(("metric", "tested"), [("rmse", "mse"), ("mae", "mae")])
def test_errors_match_scikit_learn(ranking, metric, tested):
    tables, answers = ranking
    expected = answers["error"]
    pair = tables["ratings"], tables["candidate"]
    alone = evaluation.offline(*pair, metrics=[metric]).metrics[metric]
    paired = evaluation.offline(*pair, baseline=tables["baseline"], metrics=[metric]).metrics[
        metric
    ]
    assert alone.value == pytest.approx(expected["own_pairs"]["candidate"][metric], abs=1e-9)
    assert paired.value == pytest.approx(expected["common_pairs"]["candidate"][metric], abs=1e-9)
    assert paired.baseline == pytest.approx(expected["common_pairs"]["baseline"][metric], abs=1e-9)
    assert paired.p_value == pytest.approx(expected["paired_t"][tested]["p_value"])
