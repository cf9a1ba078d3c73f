"""The gate's rule alone, on evidence that is written by hand."""

import itertools
from pathlib import Path

import pytest

from abgate.gate.decision import Baseline
from abgate.gate.verdict import Case, verdict_of
from abgate.study.load import parse_study
from abgate.study.methods import Methods
from evaluation.results import Estimate, RuleResult, Slice
from validations.findings import Finding

OUTCOMES = ("met", "missed", "unsettled", "no evidence")
HARMED = [Slice("device", "web", True, 100, Estimate(-0.5), harmed=True)]


def finding(severity="critical", passed=True):
    return Finding("log", "no_nulls", severity, passed, 0, "0", "Seen.")


def verdict(outcomes, findings=None, slices=(), logs=(), gate=(), **sections):
    content = {
        "name": "n",
        "logs": {"path": "log.csv", "segments": ["device"], **dict(logs)},
        "candidates": {"c": {"policy": "p.csv"}},
        "gate": {"guardrails": [{"metric": "revenue", "max_drop": 0.1}], **dict(gate)},
        **sections,
    }
    study = parse_study(content, "test", Path())
    rules = [RuleResult(*pair) for pair in zip(study.claims(), outcomes, strict=False)]
    findings = [finding()] if findings is None else findings
    return verdict_of(Case(Methods.of(study, Path()), rules, findings, slices, Baseline(), None))


@pytest.mark.parametrize("outcomes", list(itertools.product(OUTCOMES, repeat=2)), ids="/".join)
def test_the_worst_outcome_decides(outcomes):
    worst_first = {
        "no evidence": "blocked",
        "missed": "fail",
        "unsettled": "inconclusive",
        "met": "pass",
    }
    assert verdict(outcomes) == next(v for outcome, v in worst_first.items() if outcome in outcomes)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_critical_finding_blocks_whatever_the_outcome(outcome):
    assert verdict([outcome] * 2, [finding(), finding(passed=False)]) == "blocked"


@pytest.mark.parametrize("severity", ["warning", "info"])
def test_other_findings_do_not(severity):
    assert verdict(["met"] * 2, [finding(severity, passed=False)]) == "pass"


@pytest.mark.parametrize(("outcomes", "findings"), [(["met"], None), (["met"] * 2, [])])
def test_evidence_that_is_missing_is_an_error_and_no_pass(outcomes, findings):
    with pytest.raises(RuntimeError):
        verdict(outcomes, findings)


def test_a_harmed_segment_fails_only_under_a_rule():
    assert verdict(["met"] * 2, slices=HARMED) == "pass"
    assert verdict(["met"] * 2, slices=HARMED, gate={"segments": {"max_drop": 0.1}}) == "fail"


def test_estimated_propensities_can_fail_but_never_pass():
    logs = {"propensities": "estimated"}
    assert verdict(["met"] * 2, logs=logs) == "inconclusive"
    assert verdict(["missed"] * 2, logs=logs) == "fail"
