"""Runs off-policy evaluation and offline metrics for one candidate."""

from dataclasses import replace

import pandas as pd

from abgate.files import write_atomically
from abgate.gate.decision import Control, WeightCoverage
from abgate.gate.evidence import OfflineEvidence, OffPolicyEvidence
from abgate.pipeline.inputs import Inputs, inputs_of, off_policy_question, offline_question
from abgate.pipeline.run import CandidateRun, Run
from abgate.pipeline.tracking import step
from abgate.study.model import Study
from evaluation.checks.weights import EFFECTIVE_SAMPLE_SIZE, MEAN_WEIGHT, SUPPORTED_MASS
from evaluation.errors import Unavailable
from evaluation.ope.contest import Contest
from evaluation.ope.evaluate import Answer, Question
from evaluation.ope.options import Limits, best_option
from evaluation.results import Estimate, MetricResult, Option, RuleResult
from evaluation.stats.traffic import traffic_of
from evaluation.workflow.off_policy import NO_POLICY

_OF_WEIGHTS = {SUPPORTED_MASS.id, MEAN_WEIGHT.id, EFFECTIVE_SAMPLE_SIZE.id}
_INVALID = Unavailable("Its inputs did not pass validation.")


def evaluate_off_policy(run: Run, index: int) -> None:
    candidate = run.candidate(index)
    with step(run, f"Estimating the reward of {candidate.name}"), inputs_of(run) as inputs:
        candidate.off_policy.write(_off_policy(run, candidate, inputs))


def evaluate_offline(run: Run, index: int) -> None:
    candidate = run.candidate(index)
    with step(run, f"Computing offline metrics of {candidate.name}"), inputs_of(run) as inputs:
        candidate.offline.write(_offline(run, candidate, inputs))


def _off_policy(run: Run, candidate: CandidateRun, inputs: Inputs) -> OffPolicyEvidence:
    question = off_policy_question(run, candidate)
    answer: Answer | Unavailable
    if run.study.logs is None:
        answer = Unavailable("The study has no logs.")
    elif candidate.checks.read().off_policy:
        answer = inputs.trial(candidate).answer(question)
    else:
        answer = _INVALID if candidate.spec.policy else NO_POLICY
    if isinstance(answer, Unavailable):
        reason = answer.reason
        return OffPolicyEvidence(
            estimates={each.label: Estimate(reason=reason) for each in question.estimators},
            comparisons=[RuleResult(c, "no evidence", reason=reason) for c in question.claims],
            coverage=WeightCoverage(reason=reason),
        )
    trial = inputs.trial(candidate)
    first = next(iter(answer.comparisons), None)
    table = trial.source.table if trial.source else None
    write_atomically(candidate.totals, pd.DataFrame(answer.totals).to_parquet())
    return OffPolicyEvidence(
        estimates={label: _labelled(each, run.study) for label, each in answer.estimates.items()},
        comparisons=answer.comparisons,
        slices=answer.slices,
        model=answer.model,
        control=Control(name=trial.control.name, value=answer.control),
        option=_option(run, candidate, trial.contest, question, answer),
        traffic=traffic_of(trial.logs, first.claim)
        if first and first.claim.is_goal and first.outcome == "met"
        else None,
        coverage=WeightCoverage(
            ess=answer.coverage.ess,
            mean_weight=answer.coverage.mean_weight,
            max_weight=answer.coverage.max_weight,
            rows=answer.rows,
            histogram=list(answer.weight_bins),
            keys=list(table.keys if table else ()),
            ignored_columns=list(table.ignored if table else ()),
        ),
    )


def _option(
    run: Run, candidate: CandidateRun, contest: Contest, question: Question, answer: Answer
) -> Option | None:
    """Another estimator or input can help only if nothing but the weights stands in the way."""
    findings = run.checks.read().findings + candidate.checks.read().findings
    blocking = {finding.check for finding in findings if finding.blocks}
    if blocking - _OF_WEIGHTS or run.study.estimates_propensities:
        return None
    limits = Limits(run.study.validation.min_ess, run.study.validation.min_coverage)
    return best_option(contest, question, answer, limits, blocked=bool(blocking))


def _labelled(estimate: Estimate, study: Study) -> Estimate:
    if not study.estimates_propensities:
        return estimate
    return replace(estimate, note=f"From estimated propensities. {estimate.note or ''}".strip())


def _offline(run: Run, candidate: CandidateRun, inputs: Inputs) -> OfflineEvidence:
    question = offline_question(run, candidate)
    if not (inputs.holdout and candidate.checks.read().offline):
        has_lists = candidate.spec.recommendations or candidate.spec.retrieved
        reason = _INVALID.reason if has_lists else "The candidate has no `recommendations`."
        return OfflineEvidence(
            metrics={metric.label: MetricResult(reason=reason) for metric in question.metrics},
            comparisons=[RuleResult(c, "no evidence", reason=reason) for c in question.claims],
        )
    answer = inputs.holdout.answer(inputs.lists(candidate), question)
    write_atomically(candidate.per_user, answer.per_user.to_parquet())
    return OfflineEvidence(
        metrics=answer.metrics,
        diagnosis=answer.diagnosis,
        comparisons=answer.comparisons,
        slices=answer.slices,
    )
