"""One pass over a weighted log that yields every estimate and every comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evaluation.intervals import Jackknife, Sums
from evaluation.ope import lift
from evaluation.ope.clusters import Accumulator, Clusters
from evaluation.ope.coverage import WeightSummary
from evaluation.ope.estimators import IPS, Estimator, Rows
from evaluation.ope.lift import Span
from evaluation.ope.support import unseen_mass
from evaluation.ope.weights import Policy, as_production, weigh, with_predictions
from evaluation.results import Claim, Comparison, Coverage, Estimate
from evaluation.tables import Table, name

SAME_POLICY = "The candidate is the same policy as production, so there is nothing to test."

# How far a logged propensity may lie from the logging policy's probability, relatively.
PROPENSITY_TOLERANCE = 0.005


@dataclass(frozen=True)
class Question:
    """What to estimate and what to decide. `alpha` is one-sided and already shared."""

    estimators: Sequence[Estimator]
    claims: Sequence[Claim]
    alpha: float
    deciding: Estimator = IPS
    ranges: Mapping[str, Span] = field(default_factory=dict)


@dataclass(frozen=True)
class Answer:
    baseline: Estimate
    rows: int
    estimates: dict[str, Estimate]
    comparisons: list[Comparison]
    coverage: Coverage
    weight_bins: tuple[int, ...]


@dataclass(frozen=True)
class _Scan:
    weights: WeightSummary
    by_estimator: dict[str, Sums]
    by_metric: dict[str, Sums]
    predictions: Span


def evaluate_policy(
    logs: Table,
    policy: Policy,
    question: Question,
    predictions: Table | None = None,
    production: Table | None = None,
) -> Answer:
    """Evaluate a candidate on tables whose profiles show no fault that stops computation."""
    metrics = dict.fromkeys(["reward", *(claim.metric for claim in question.claims)])
    spans = {metric: question.ranges.get(metric) or value_range(logs, metric) for metric in metrics}
    weighted, no_model = _join(logs, policy, predictions, question)
    usable = [e for e in question.estimators if not (no_model and e.formula.uses_predictions)]
    deciders = {metric: _decider(question, metric, no_model) for metric in metrics}

    clusters = Clusters(logs)
    scan = _scan(clusters, weighted, usable, deciders, spans)
    if scan.weights.same_policy:
        scan = _scan(clusters, as_production(weighted), usable, deciders, spans)

    unseen = None
    if production and policy.table:
        largest = scan.weights.most * (1 + PROPENSITY_TOLERANCE)
        unseen = sum(mass for _, mass in unseen_mass(logs, policy.table, production, largest))

    def compare(claim: Claim) -> Comparison:
        if no_model and claim.metric == "reward" and question.deciding.formula.uses_predictions:
            return Comparison(claim, "no evidence", reason=no_model)
        decider, span = deciders[claim.metric], spans[claim.metric]
        evidence = lift.Evidence(
            scan.by_metric[claim.metric],
            decider,
            weights=(scan.weights.least, scan.weights.most),
            values=span,
            predictions=scan.predictions if decider.formula.uses_predictions else span,
            unseen=unseen,
        )
        comparison = lift.compare(claim, evidence, question.alpha)
        if scan.weights.same_policy and not claim.absolute and comparison.value is not None:
            return Comparison(claim, "unsettled", 0, 0, 0, comparison.baseline, reason=SAME_POLICY)
        return comparison

    return Answer(
        baseline=Jackknife.of(lift.logged_mean, scan.by_metric["reward"]).estimate(question.alpha),
        rows=scan.weights.rows,
        estimates={
            e.label: _estimate(e, scan.by_estimator[e.label], spans["reward"], question.alpha)
            if e in usable
            else Estimate(reason=no_model)
            for e in question.estimators
        },
        comparisons=[compare(claim) for claim in question.claims],
        coverage=scan.weights.coverage(),
        weight_bins=scan.weights.bins,
    )


def value_range(logs: Table, metric: str) -> Span:
    """From 0, or the least seen if that is lower, to the most seen."""
    column = name(metric)
    least, most = logs.engine.row(f"SELECT min({column}), max({column}) FROM {logs.view}")
    return min(0.0, least), most


def _join(
    logs: Table, policy: Policy, predictions: Table | None, question: Question
) -> tuple[Table, str | None]:
    """The weighted log, and the reason if it has no usable predictions."""
    weighted = weigh(logs, policy)
    if not any(e.formula.uses_predictions for e in (*question.estimators, question.deciding)):
        return weighted, None
    if predictions is None:
        return weighted, "There are no predicted rewards: give the candidate `predictions`."
    if policy.table is None:
        return weighted, "Predictions need a policy table: a log column has only one item."
    modelled = with_predictions(weighted, policy.table, predictions)
    if lacking := modelled.count("abgate_v IS NULL"):
        return weighted, (
            f"{predictions.title} lacks items that the candidate may show in {lacking:,} logged "
            "rows: predict every item that has a probability above 0."
        )
    return modelled, None


def _decider(question: Question, metric: str, no_model: str | None) -> Estimator:
    """Predictions are of the reward alone, so IPS stands in on other columns."""
    lacks_model = question.deciding.formula.uses_predictions and (no_model or metric != "reward")
    return IPS if lacks_model else question.deciding


def _scan(
    clusters: Clusters,
    weighted: Table,
    estimators: Sequence[Estimator],
    deciders: Mapping[str, Estimator],
    spans: Mapping[str, Span],
) -> _Scan:
    aliases = {metric: f"m{index}" for index, metric in enumerate(deciders)}
    columns = {"w": "abgate_weight", "p": "abgate_probability"}
    columns |= {alias: name(metric) for metric, alias in aliases.items()}
    if any(e.formula.uses_predictions for e in (*estimators, *deciders.values())):
        columns |= {"q": "abgate_q", "v": "abgate_v"}

    weights, extremes = WeightSummary(), []
    by_estimator = {e.label: Accumulator(clusters.size) for e in estimators}
    by_metric = {metric: Accumulator(clusters.size) for metric in deciders}
    for index, batch in clusters.stream(weighted.view, columns):
        weights.add(batch["w"])
        shared = Rows(batch["w"], None, batch["p"], batch.get("q"), batch.get("v"))
        rows = {m: replace(shared, r=np.clip(batch[a], *spans[m])) for m, a in aliases.items()}
        for estimator in estimators:
            by_estimator[estimator.label].add(index, estimator.terms(rows["reward"]))
        for metric, decider in deciders.items():
            by_metric[metric].add(index, lift.paired_terms(decider, rows[metric]))
        if "q" in batch:
            extremes += [edge(batch[key]) for key in "qv" for edge in (np.min, np.max)]
    return _Scan(
        weights,
        {label: sums.sums() for label, sums in by_estimator.items()},
        {metric: sums.sums() for metric, sums in by_metric.items()},
        (float(min(extremes, default=0)), float(max(extremes, default=0))),
    )


def _estimate(estimator: Estimator, sums: Sums, span: Span, alpha: float) -> Estimate:
    estimate = Jackknife.of(estimator.formula.finish, sums).estimate(alpha)
    if estimate.value is None:
        return Estimate(reason="The candidate agrees with no logged row.")
    notes = []
    if estimator.formula.bias == "unbounded":
        notes.append("Biased, however large the log.")
    slack = 1e-9 * (span[1] - span[0])
    if not span[0] - slack <= estimate.value <= span[1] + slack:
        notes.append(f"Outside the reward's range, {span[0]:g} to {span[1]:g}.")
    return replace(estimate, note=" ".join(notes) or None)
