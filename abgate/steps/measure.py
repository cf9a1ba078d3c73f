"""Runs off-policy evaluation and offline metrics for one candidate."""

from dataclasses import replace

from abgate.decision import WeightCoverage
from abgate.evidence import Checked, OfflineEvidence, OffPolicyEvidence
from abgate.inputs import Inputs
from abgate.run import Run
from abgate.steps.tracking import step
from abgate.study.model import Study
from evaluation.ope.evaluate import Question, evaluate_policy
from evaluation.ope.reward_model import Features
from evaluation.ranking.evaluate import Scorer
from evaluation.ranking.metrics import names_a_metric, parse_metric, parse_unrated
from evaluation.ranking.ratings import Ratings
from evaluation.results import Comparison, Estimate, MetricResult

_INVALID = "Its inputs did not pass validation."
_NO_POLICY = (
    "The candidate has no `policy`, and its recommendations can serve as one only where the log "
    "has user_id and position."
)


def evaluate_off_policy(run: Run, index: int) -> None:
    title = f"Estimating the reward of {run.request.candidates[index]}"
    with step(run, title), Inputs(run) as inputs:
        run.write(f"candidates/{index}/off_policy", _off_policy(run, index, inputs))


def evaluate_offline(run: Run, index: int) -> None:
    title = f"Computing offline metrics of {run.request.candidates[index]}"
    with step(run, title), Inputs(run) as inputs:
        run.write(f"candidates/{index}/offline", _offline(run, index, inputs))


def _off_policy(run: Run, index: int, inputs: Inputs) -> OffPolicyEvidence:
    study, candidate = run.study, run.candidate(index)
    claims = [claim for claim in study.claims() if not names_a_metric(claim.metric)]
    estimators = study.estimators(candidate) if study.logs else []
    computable = run.read(f"candidates/{index}/checks", Checked).off_policy
    if not (study.logs and computable and (policy := inputs.policy(index))):
        reason = _INVALID if candidate.policy else _NO_POLICY
        reason = reason if study.logs else "The study has no logs."
        return OffPolicyEvidence(
            estimates={estimator.label: Estimate(reason=reason) for estimator in estimators},
            comparisons=[Comparison(claim, "no evidence", reason=reason) for claim in claims],
            coverage=WeightCoverage(reason=reason),
        )
    question = Question(
        estimators,
        claims,
        run.alpha(index),
        study.deciding_estimator(),
        study.logs.ranges,
        study.part_claim(),
        study.logs.segments,
    )
    features = Features([*study.logs.segments, *study.logs.features], inputs.items)
    rewards = inputs.predictions(index) or features
    answer = evaluate_policy(inputs.logs_for(index), policy, question, rewards, inputs.production)
    return OffPolicyEvidence(
        estimates={label: _labelled(e, study) for label, e in answer.estimates.items()},
        comparisons=answer.comparisons,
        slices=answer.slices,
        model=answer.model,
        coverage=WeightCoverage(
            ess=answer.coverage.ess,
            mean_weight=answer.coverage.mean_weight,
            max_weight=answer.coverage.max_weight,
            rows=answer.rows,
            histogram=list(answer.weight_bins),
            keys=list(policy.table.keys if policy.table else ()),
            ignored_columns=list(policy.table.ignored if policy.table else ()),
        ),
    )


def _labelled(estimate: Estimate, study: Study) -> Estimate:
    if not study.estimates_propensities:
        return estimate
    return replace(estimate, note=f"From estimated propensities. {estimate.note or ''}".strip())


def _offline(run: Run, index: int, inputs: Inputs) -> OfflineEvidence:
    study, settings = run.study, run.study.offline
    labels = study.offline_metrics()
    if inputs.ratings and run.read(f"candidates/{index}/checks", Checked).offline:
        ratings = Ratings(inputs.ratings, settings.relevant_from, parse_unrated(settings.unrated))
        scorer = Scorer(ratings, inputs.lists(index), inputs.lists(None))
        scores = {label: scorer.scores(parse_metric(label)) for label in labels}
    else:
        candidate = run.candidate(index)
        listless = not (candidate.recommendations or candidate.retrieved)
        reason = "The candidate has no `recommendations`." if listless else _INVALID
        scores = dict.fromkeys(labels, reason)
    return OfflineEvidence(
        metrics={
            label: MetricResult(reason=found) if isinstance(found, str) else found.result()
            for label, found in scores.items()
        },
        comparisons=[
            Comparison(claim, "no evidence", reason=found)
            if isinstance(found := scores[claim.metric], str)
            else found.compare(claim, run.alpha(index))
            for claim in study.claims()
            if names_a_metric(claim.metric)
        ],
    )
