"""A notebook, `validate` and `evaluate` see the same data in the same way."""

import pytest

import abgate
import evaluation
from abgate.cli import main
from tests import shop
from tests.abgate.gate.test_gate import ranking_study
from tests.evaluation.ope.click_models.test_lists import fixed, shuffled

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("columns", "reading"),
    [
        ({"reward": "click"}, {"features": ["click"]}),
        ({"reward": "click"}, {"features": ["Click"]}),
        ({"reward": "click"}, {"keys": ["click"]}),
        ({"reward": "click", "age": "click"}, {"features": ["age"]}),
    ],
)
def test_a_notebook_refuses_the_reward_under_any_name(columns, reading):
    log = shop.log(300).rename(columns={"reward": "click"})
    with pytest.raises(evaluation.DataError, match="only after the item is chosen"):
        evaluation.off_policy(log, shop.policy(shop.BETTER), columns=columns, **reading)


def test_a_notebook_and_a_study_give_the_same_figures(work):
    result = evaluation.off_policy(shop.log(), shop.policy(shop.BETTER))
    candidate = abgate.evaluate(work.study()).candidates["new"]
    assert vars(candidate.lift) == pytest.approx(vars(result.lift))
    assert candidate.coverage.ess == pytest.approx(result.coverage.ess)


@pytest.mark.parametrize("estimator", ["sips", "pseudo_inverse", "rips", "ips"])
def test_the_effective_sample_size_shown_is_the_one_judged(work, estimator):
    candidate = work.judge(shuffled(), fixed(5, 4, 3), gate={"estimator": estimator})
    [judged] = [
        finding["observed"]
        for finding in candidate["findings"]
        if (finding["suite"], finding["check"]) == ("coverage", "effective_sample_size")
    ]
    assert candidate["coverage"]["ess"] == pytest.approx(judged)


def test_a_cap_reaches_the_checks_too(work):
    log = shop.log()
    log.loc[3, "reward"] = 1e6
    assert {"largest_row", "largest_user"} <= set(work.judge(log)["failed"])
    failed = work.judge({"path": log, "ranges": {"reward": [0, 1]}})["failed"]
    assert "within_range" in failed and not {"largest_row", "largest_user"} & set(failed)


def test_validate_refuses_what_evaluate_refuses(work, capsys):
    study = work.study(**ranking_study() | {"offline": {"metrics": ["mrr@3"]}})
    assert [main([verb, str(study)]) for verb in ("validate", "evaluate")] == [2, 2]
    assert capsys.readouterr().err.count("need `relevant_from`") == 2


@pytest.mark.parametrize(
    "sections",
    [
        ranking_study() | {"baseline": shop.ABSENT, "gate": {"goal": {"metric": "mrr@3"}}},
        ranking_study() | {"gate": {"goal": {"metric": "ips_recall@3"}}},
        {"candidates": ranking_study()["candidates"]},
        {"gate": {"estimator": "mips"}},
    ],
    ids=["no baseline", "no propensities", "no policy", "no categories"],
)
def test_validate_finds_what_evaluate_blocks_on(work, sections):
    assert work.judge(**sections)["verdict"] == "blocked"
    assert main(["validate", str(work.study(**sections))]) == 3
