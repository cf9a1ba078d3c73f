"""Runs off-policy evaluation for all candidates together, and offline metrics for each."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from abgate.files import write_atomically
from abgate.gate.decision import Control, WeightCoverage
from abgate.gate.evidence import OfflineEvidence, OffPolicyEvidence
from abgate.pipeline.inputs import Inputs, inputs_of, off_policy_question, offline_question
from abgate.pipeline.run import CandidateRun, Run
from abgate.pipeline.tracking import step
from abgate.pipeline.validate import thresholds_of
from abgate.study.model import Study
from evaluation.errors import Unavailable
from evaluation.results import Estimate, MetricResult, RuleResult
from evaluation.workflow import (
    INVALID,
    NO_POLICY,
    OffPolicyTrial,
    TrialResult,
    profiles_to_json,
    run_trials,
)


def evaluate_off_policy(run: Run, candidates: Sequence[CandidateRun]) -> None:
    """Write each candidate's evidence, and the observations that its validation then judges."""
    whose = candidates[0].name if len(candidates) == 1 else f"{len(candidates)} candidates"
    with step(run, f"Estimating the reward of {whose}"), inputs_of(run) as inputs:
        if not run.checks.read().off_policy:
            for candidate in candidates:
                lack = INVALID if candidate.spec.policy or candidate.spec.arm else NO_POLICY
                reason = lack.reason if run.study.logs else "The study has no logs."
                candidate.off_policy.write(_no_evidence(run, candidate, reason))
            return
        trials = list(map(inputs.trial, candidates))
        results = run_trials(trials, thresholds_of(run))
        for candidate, trial, result in zip(candidates, trials, results, strict=True):
            write_atomically(candidate.observations, profiles_to_json(result.profiles))
            candidate.off_policy.write(_evidence(run, candidate, trial, result))


def evaluate_offline(run: Run, index: int) -> None:
    candidate = run.candidate(index)
    with step(run, f"Computing offline metrics of {candidate.name}"), inputs_of(run) as inputs:
        candidate.offline.write(_offline(run, candidate, inputs))


def _evidence(
    run: Run, candidate: CandidateRun, trial: OffPolicyTrial, result: TrialResult
) -> OffPolicyEvidence:
    if isinstance(answer := result.answer, Unavailable):
        return _no_evidence(run, candidate, answer.reason)
    table = trial.source.table if trial.source else None
    write_atomically(candidate.totals, pd.DataFrame(answer.totals).to_parquet())
    return OffPolicyEvidence(
        estimates={label: _labelled(each, run.study) for label, each in answer.estimates.items()},
        comparisons=answer.rules,
        slices=answer.slices,
        model=answer.model,
        control=Control(name=trial.control.name, value=answer.control),
        option=result.option,
        traffic=result.traffic,
        estimator=trial.question.deciding.label,
        position_bias=answer.position_bias,
        is_challenger=answer.is_challenger,
        breakdown=answer.breakdown,
        coverage=WeightCoverage(reason="An arm is judged on its own rows.")
        if run.study.is_test
        else WeightCoverage(
            ess=answer.coverage.ess,
            mean_weight=answer.coverage.mean_weight,
            max_weight=answer.coverage.max_weight,
            rows=answer.rows,
            histogram=answer.weight_bins,
            keys=list(table.keys if table else ()),
            ignored_columns=list(table.ignored if table else ()),
        ),
    )


def _no_evidence(run: Run, candidate: CandidateRun, reason: str) -> OffPolicyEvidence:
    question = off_policy_question(run, candidate)
    return OffPolicyEvidence(
        estimates={each.label: Estimate(reason=reason) for each in question.estimators},
        comparisons=[RuleResult(c, "no evidence", reason=reason) for c in question.claims],
        coverage=WeightCoverage(reason=reason),
    )


def _labelled(estimate: Estimate, study: Study) -> Estimate:
    if not study.estimates_propensities:
        return estimate
    return replace(estimate, note=f"From estimated propensities. {estimate.note or ''}".strip())


def _offline(run: Run, candidate: CandidateRun, inputs: Inputs) -> OfflineEvidence:
    question = offline_question(run, candidate)
    if not (inputs.holdout and candidate.checks.read().offline):
        has_lists = candidate.spec.recommendations or candidate.spec.retrieved
        reason = INVALID.reason if has_lists else "The candidate has no `recommendations`."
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
