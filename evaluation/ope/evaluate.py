"""Evaluates one candidate on a log: every estimate, and the evidence on every claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluation.data.positions import has_lists
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope import lift
from evaluation.ope.breakdown import break_down, parts_of
from evaluation.ope.contest import ROLES, Contest, Role
from evaluation.ope.days import FALSE_ALARMS, widened_by_days
from evaluation.ope.estimators import IPS, Estimator, Weighting
from evaluation.ope.groupings import NO_TIME, Grouping, by_period, by_segment
from evaluation.ope.modelled import Model, model_of
from evaluation.ope.pairs import centred_total, logged_mean, side_of
from evaluation.ope.reward_model import Features
from evaluation.ope.rule import Evidence, Support
from evaluation.ope.scan import Measure, Scan, scan_log
from evaluation.ope.tuning import slope, variants
from evaluation.ope.unseen import Supports
from evaluation.ope.usual import Usual, is_dense, usual_value
from evaluation.ope.weighted import Weighted, weigh
from evaluation.ope.weightings import NO_LISTS, SCHEMES
from evaluation.policies.policy import with_value
from evaluation.results import Claim, Coverage, Estimate, ModelQuality, RuleResult, Slice, Span
from evaluation.stats.clusters import Clusters
from evaluation.stats.intervals import Jackknife, Sums, possible_range, within

SAME_POLICY = "The candidate is the same policy as its control, so there is nothing to test."
_USUAL = "abgate: usual "


@dataclass(frozen=True)
class Question:
    """What to estimate and what to decide. `alpha` is one-sided and already shared.

    `of_each_part` is a claim to test within each of the `segments` and each day.
    """

    estimators: Sequence[Estimator]
    claims: Sequence[Claim]
    alpha: float
    deciding: Estimator = IPS
    ranges: Mapping[str, Span] = field(default_factory=dict)
    of_each_part: Claim | None = None
    segments: Sequence[str] = ()


@dataclass(frozen=True)
class Answer:
    """`baseline` is the log's mean reward, and `control` the control's.

    `totals` has the candidate's sums of the first claim's metric, for each cluster. The estimator
    is `doubted` where a rule would be settled if only its assumption could be relied on.
    `dense` says of each dense metric whether it was centred.
    """

    baseline: Estimate
    control: float | None
    rows: int
    estimates: dict[str, Estimate]
    comparisons: list[RuleResult]
    coverage: Coverage
    weight_bins: tuple[int, ...]
    slices: list[Slice]
    model: ModelQuality | None
    support: Mapping[Role, Support | None]
    spans: Mapping[str, Span]
    totals: Sums
    dense: Mapping[str, bool]
    doubted: bool = False


def evaluate_policy(
    contest: Contest, question: Question, rewards: Table | Features, like: Answer | None = None
) -> Answer | Unavailable:
    """`rewards` are predictions, or what to fit them on. The tables' profiles must be usable.

    A variation `like` an earlier answer takes that one's support and ranges.
    """
    if lack := lack_of(contest, question.deciding):
        return Unavailable(f"{question.deciding.label} cannot decide. {lack.reason}")
    return _Evaluation(contest, question, rewards, like).answer()


def lack_of(contest: Contest, estimator: Estimator) -> Unavailable | None:
    """What an estimator needs of the log and the policies, and has not got."""
    if isinstance(weighted := weigh(contest, estimator.formula.weighting), Unavailable):
        return weighted
    return NO_LISTS if estimator.formula.per_request and not has_lists(contest.logs) else None


class _Evaluation:
    def __init__(
        self, contest: Contest, question: Question, rewards: Table | Features, like: Answer | None
    ) -> None:
        self._contest, self._question, self._rewards, self._like = contest, question, rewards, like
        self._weighting = question.deciding.formula.weighting
        ruled = (column for claim in question.claims for column in claim.columns)
        self._metrics = list(dict.fromkeys(["reward", *ruled]))
        self._scans: dict[Weighting, Scan] = {}

    def answer(self) -> Answer:
        question, scan = self._question, self._scan(self._weighting)
        weights, rewards = scan.weights["candidate"], self._evidence("reward")
        units = self._weighted(self._weighting).units("candidate", weights.rows)
        return Answer(
            baseline=Jackknife.of(logged_mean, rewards.sums).estimate(question.alpha),
            control=lift.control_value(rewards),
            rows=weights.rows,
            estimates={each.label: self._estimate(each) for each in question.estimators},
            comparisons=list(map(self._compare, question.claims)),
            coverage=weights.coverage(units),
            weight_bins=weights.bins,
            slices=self._slices(),
            model=self._model.quality if isinstance(self._model, Model) else None,
            support=self._support,
            spans=self._spans,
            totals=self._totals(),
            dense={m: self._evidence(m).centres("candidate") for m in self._dense},
        )

    @cached_property
    def _spans(self) -> Mapping[str, Span]:
        logs, declared = (
            self._contest.logs,
            self._like.spans if self._like else self._question.ranges,
        )
        return {
            metric: declared.get(metric) or value_range(logs, metric) for metric in self._metrics
        }

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(self._contest.logs)

    @cached_property
    def _model(self) -> Model | Unavailable:
        question = self._question
        if not any(e.formula.uses_predictions for e in (*question.estimators, question.deciding)):
            return Unavailable("No estimator uses predictions.")
        return model_of(self._contest, self._rewards, self._spans["reward"])

    def _lack(self, estimator: Estimator) -> Unavailable | None:
        if estimator.formula.uses_predictions and isinstance(self._model, Unavailable):
            return self._model
        return lack_of(self._contest, estimator)

    def _weighted(self, weighting: Weighting) -> Weighted:
        model = self._model if weighting == "item" and isinstance(self._model, Model) else None
        weighted = weigh(
            replace(self._contest, logs=model.logs) if model else self._contest, weighting
        )
        assert isinstance(weighted, Weighted), "Only estimators that lack nothing get this far."
        if model is None:
            return weighted
        return replace(weighted, rows=model.added_to(weighted.rows))

    def _scan(self, weighting: Weighting) -> Scan:
        if weighting not in self._scans:
            own = (e for e in self._question.estimators if e.formula.weighting == weighting)
            tried = [variant for each in own if not self._lack(each) for variant in variants(each)]
            weighted, measures = self._weighted(weighting), {"reward": Measure(IPS)}
            if weighting == self._weighting:
                measures = {metric: self._measure(metric) for metric in self._metrics}
                for metric, usual in self._usual.items():
                    rows = with_value(weighted.rows, _USUAL + metric, usual.value)
                    weighted = replace(weighted, rows=rows)
            scan = scan_log(self._clusters, weighted, tried, measures)
            if scan.same_policy:
                scan = scan_log(self._clusters, weighted.as_control(), tried, measures)
            self._scans[weighting] = scan
        return self._scans[weighting]

    def _measure(self, metric: str) -> Measure:
        question, part = self._question, self._question.of_each_part
        is_sliced = part is not None and metric in part.columns
        segments = question.segments if is_sliced else ()
        groupings = [by_segment(self._contest.logs, segment) for segment in segments]
        is_ruled = not self._like and any(metric in claim.columns for claim in question.claims)
        if (is_sliced or is_ruled) and self._period:
            groupings.append(self._period)
        usual = _USUAL + metric if metric in self._usual else None
        return Measure(self._decider(metric), usual, groupings)

    @cached_property
    def _period(self) -> Grouping | None:
        return by_period(self._contest.logs)

    @cached_property
    def _dense(self) -> list[str]:
        """The metrics that would be centred if the candidate's support were known."""
        by_ips = (m for m in self._metrics if self._decider(m).formula is IPS.formula)
        return [metric for metric in by_ips if is_dense(self._contest.logs, metric)]

    @cached_property
    def _usual(self) -> dict[str, Usual]:
        if not (self._dense and self._supports.is_known("candidate")):
            return {}
        logs, earlier = self._contest.logs, self._contest.setting.earlier
        weighted = self._weighted(self._weighting)
        return {
            metric: usual_value(logs, earlier, weighted, metric, self._spans[metric], f"habit{n}")
            for n, metric in enumerate(self._dense)
        }

    @cached_property
    def _supports(self) -> Supports:
        return Supports(self._contest, self._weighted(self._weighting), self._question.segments)

    @cached_property
    def _support(self) -> Mapping[Role, Support | None]:
        if self._like:
            return self._like.support
        return {role: self._supports.of(role, self._scan(self._weighting)) for role in ROLES}

    def _decider(self, metric: str) -> Estimator:
        """Predictions are of the reward alone, so IPS stands in on other columns.

        A list estimator decides by its weights, in the same paired comparison as IPS.
        """
        deciding = self._question.deciding
        formula = deciding.formula
        lacks_model = formula.uses_predictions and (metric != "reward" or self._lack(deciding))
        return IPS if lacks_model or formula.per_request or self._weighting != "item" else deciding

    @cached_property
    def _same_policy(self) -> bool:
        """Where the sides are weighed in different ways, only item weights can tell."""
        if self._scan(self._weighting).same_policy:
            return True
        control = self._contest.control.policy
        alike = self._weighting == "item" or (control and control.tables)
        return not (alike or self._like) and self._scan("item").same_policy

    def _evidence(self, metric: str) -> Evidence:
        scan, decider, span = (
            self._scan(self._weighting),
            self._decider(metric),
            self._spans[metric],
        )
        support, usual, policy = (
            self._support,
            self._usual.get(metric),
            self._contest.candidate.policy,
        )
        if usual:
            support = {role: support[role] or self._supports.revealed(role) for role in ROLES}
        return Evidence(
            scan.by_metric[metric],
            decider,
            scan.extremes,
            span,
            scan.predictions if decider.formula.uses_predictions else span,
            support,
            _sampling(self._contest.logs, metric),
            usual.span if usual else None,
            may_exceed=policy is not None and not policy.tables,
        )

    def _evidences(self, claim: Claim) -> lift.Evidences:
        return {column: self._evidence(column) for column in claim.columns}

    def _compare(self, claim: Claim) -> RuleResult:
        question, evidences = self._question, self._evidences(claim)
        if "reward" in claim.columns and (lack := self._lack(question.deciding)):
            return RuleResult(claim, "no evidence", reason=lack.reason)
        found = lift.compare(claim, evidences, question.alpha)
        if self._same_policy and not claim.absolute and found.value is not None:
            return RuleResult(claim, "unsettled", 0, 0, 0, found.baseline, reason=SAME_POLICY)
        if self._like:
            return found
        rule = lift.rule_for(claim, evidences, question.alpha)
        found = replace(lift.with_spread(found, rule), note=self._supports.doubted(self._support))
        if (period := self._period) is None:
            return found
        parts = parts_of(period, self._scan(self._weighting).by_group[period], evidences)
        periods = [
            lift.rule_for(claim, part, 0).sums for day, part in parts.items() if day != NO_TIME
        ]
        share = FALSE_ALARMS / len(question.claims)
        found = widened_by_days(found, rule, periods, period.title, share)
        return within(found, possible_range(claim, rule.span, found.baseline))

    def _slices(self) -> list[Slice]:
        claim = self._question.of_each_part
        if claim is None or self._same_policy:
            return []
        grouped = self._scan(self._weighting).by_group
        segments_first = dict(sorted(grouped.items(), key=lambda each: not each[0].is_segment))
        return break_down(segments_first, claim, self._evidences(claim), self._question.alpha)

    def _totals(self) -> Sums:
        [top, *per] = next((claim.columns for claim in self._question.claims), ["reward"])
        sums = self._evidence(top).sums
        divisor = self._earned(per[0]) if per else side_of("candidate", sums)["n"]
        return {"rows": sums["n"], "n": divisor, "earned": self._earned(top)}

    def _earned(self, metric: str) -> Any:
        evidence = self._evidence(metric)
        if evidence.centres("candidate"):
            return centred_total("candidate", evidence.sums)
        return side_of("candidate", evidence.sums)["earned"]

    def _estimate(self, estimator: Estimator) -> Estimate:
        if lack := self._lack(estimator):
            return Estimate(reason=lack.reason)
        formula = estimator.formula
        sums = self._scan(formula.weighting).by_estimator
        tried = {each: Jackknife.of(formula.finish, sums[each]) for each in variants(estimator)}
        chosen = slope(tried)
        estimate = tried[chosen].estimate(self._question.alpha)
        if estimate.value is None:
            return Estimate(reason="The candidate agrees with no logged row.")
        notes = [f"SLOPE chose lambda {chosen.parameter:.3g}."] if estimator.tuned else []
        if formula.bias == "unbounded":
            notes.append("Biased, however large the log.")
        if formula.per_request:
            notes.append("Per request.")
        low, high = possible = possible_estimates(estimator, self._spans["reward"])
        if formula.per_request or formula.weighting != "item":
            notes.append(SCHEMES[formula.weighting].assumption)
        elif not low - 1e-9 * (high - low) <= estimate.value <= high + 1e-9 * (high - low):
            notes.append(f"Outside the reward's range, {low:g} to {high:g}.")
        return replace(within(estimate, possible), note=" ".join(notes) or None)


def possible_estimates(estimator: Estimator, span: Span) -> Span:
    if estimator.formula.per_request:
        return 0.0 if span[0] >= 0 else -np.inf, np.inf
    return span


def value_range(logs: Table, metric: str) -> Span:
    """From 0, or the least seen if that is lower, to the most seen."""
    column = sql.column(metric)
    least, most = logs.engine.row(f"SELECT min({column}), max({column}) FROM {logs.view}")
    return min(0.0, least), most


def _sampling(logs: Table, metric: str) -> Span:
    if not logs.has("sampling_weight"):
        return 1.0, 1.0
    zero, other, most = logs.engine.row(f"""
        SELECT max(sampling_weight) FILTER ({sql.column(metric)} = 0),
            max(sampling_weight) FILTER ({sql.column(metric)} != 0), max(sampling_weight)
        FROM {logs.view}""")
    return zero or most, other or most
