"""Step 2, Sum: all that later steps know of the rows, by cluster, day and segment."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from evaluation.data.groupings import Grouping, by_period, by_segment
from evaluation.data.joins import ONE, Joined, joins_of
from evaluation.data.positions import count_slots, opens_request, slot_of
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope.click_models.base import ClickModel, Weighted, Weights, has_whole_lists
from evaluation.ope.comparison import ROLES, Role
from evaluation.ope.estimators import ITEM_WISE, Estimator, Rows, Values, importance_terms
from evaluation.ope.inference import MISSING_FROM_BOTH, Evidence, sums_of_policy
from evaluation.ope.own_lists import on_own_lists
from evaluation.ope.reward_model import Predictions
from evaluation.ope.scan import Scan
from evaluation.ope.summaries import Group, TermSums, WeightGaps, WeightSummary
from evaluation.ope.support import Support, declared_support
from evaluation.ope.variations import Variations, variations
from evaluation.ope.weighing import Weighing
from evaluation.policies.logged import has_design, is_shown_as_chosen
from evaluation.results import Span
from evaluation.stats.intervals import Sums

# Items with too much weight may earn this many times the mean. A dense metric varies far less.
_EXCESS = 2


class ModelSums:
    """The sums under one click model's weights: each estimator's, and each compared metric's.

    With no `model`, the weights only test the deciding ones, and have totals by cluster alone.
    """

    def __init__(
        self, weighing: Weighing, scan: Scan, model: ClickModel | None, weighted: Weighted
    ) -> None:
        self._weighing, self._scan, self._model, self._logs = weighing, scan, model, weighing.logs
        self._ask(weighted)

    def as_control(self) -> None:
        """Ask again with the control's weights, for a candidate that differs only by rounding."""
        ours, theirs = self.weighted.values()
        same = replace(ours, weight=theirs.weight, mass=theirs.mass)
        self._ask({"candidate": same, "control": theirs})

    def paired(self, column: str, group: Group | None = None) -> Sums:
        """Both policies' sums of a metric for each cluster, beside the log's own "n" and "r"."""
        logged = self._logged[column]
        own = logged.by_cluster(group)
        sums = {"n": own["n"], "r": own["earned"]}
        for role, summary in self._paired[column]:
            found = summary.by_cluster(group, like=logged)
            if not self.weighted[role].arm_weight:
                del found["n"]
            sums |= {f"{role} {key}": values for key, values in found.items()}
        if self._missing_from_both:
            sums[MISSING_FROM_BOTH] = self._missing_from_both.by_cluster(group, logged)["earned"]
        return sums

    def _ask(self, weighted: Weighted) -> None:
        weighing, logs, self.weighted = self._weighing, self._logs, weighted
        pair = tuple(x for w in weighted.values() for x in (w.weight, w.arm_weight or 1.0))
        self.gaps = self._scan.add(logs, WeightGaps(pair))
        self.by_estimator = {
            variant: self._sums(weighted["candidate"], "reward", variant)
            for each in weighing.question.estimators
            if each.click_model == self._model and not weighing.lack(each)
            for variant in each.variants
        }
        if self._model in (None, weighing.click_model):
            self._ask_to_compare(weighted)

    def _ask_to_compare(self, weighted: Weighted) -> None:
        weighing = self._weighing
        self._logged: dict[str, TermSums] = {}
        self._paired: dict[str, list[tuple[Role, TermSums]]] = {}
        for column, metric in weighing.metrics.items():
            groupings = groupings_of(weighing, column)
            self._logged[column] = self._sums(Weights(), column, None, groupings)
            groupings = groupings if self._model else ()
            self._paired[column] = [
                (role, self._sums(weighted[role], column, estimator, groupings))
                for role, own in metric.estimators.items()
                for estimator in ([None] if own.is_ips else [None, own])
            ]
        self._missing_from_both = None
        if shared := weighing.click_model.shared_probability(weighing.comparison):
            ours, theirs = (weights.weight for weights in weighted.values())
            value = f"{shared.value} - least({ours.value}, {theirs.value})"
            rows = Rows(ONE, Joined(value, shared.joins + ours.joins + theirs.joins), ONE)
            every = dict.fromkeys(g for each in self._logged.values() for g in each.groupings)
            summary = TermSums(rows, importance_terms, Weights().impressions(self._logs), (*every,))
            self._missing_from_both = self._scan.add(self._logs, summary)

    def _sums(
        self,
        weights: Weights,
        column: str,
        estimator: Estimator | None,
        groupings: tuple[Grouping, ...] = (),
    ) -> TermSums:
        """Of an estimator's terms, or else of the importance terms."""
        logs, variate = self._logs, self._weighing.metrics[column].variate
        rows = Rows(weights.weight, Joined(f"l.{sql.column(column)}"))
        if estimator:
            rows = _with_inputs(rows, estimator, self._weighing)
        else:
            b = variate.value if variate and not weights.are_logged else None
            rows = rows._replace(mass=weights.mass, b=b)
        terms, impressions = estimator or importance_terms, weights.impressions(logs)
        summary = TermSums(rows, terms, impressions, groupings)
        return self._scan.add(logs, summary)


class Aggregates:
    """One candidate's sums under each click model. They can be read once the scan has run."""

    def __init__(self, weighing: Weighing, scan: Scan) -> None:
        self.weighing, self._scan = weighing, scan
        comparison, deciding = weighing.comparison, weighing.click_model
        weights = dict(weighing.weights)
        # A control with no tables has item weights, so only those tell if the two are one policy.
        self._alike = [deciding] if has_whole_lists(comparison.control) else [deciding, ITEM_WISE]
        weights |= {model: model.weigh(comparison) for model in self._alike if model not in weights}
        self.by_model = {
            model: ModelSums(weighing, scan, model, weighted)
            for model, weighted in weights.items()
            if not isinstance(weighted, Unavailable)
        }
        self.deciding = self.by_model[deciding]
        self.on_own_lists = None
        if deciding.is_item_wise and (own := weighing.own_lists) and own.are_a_challengers:
            weighted = on_own_lists(comparison, weighing.deciding_weights, own)
            self.on_own_lists = ModelSums(weighing, scan, None, weighted)
        self.against_ranker = None
        other = deciding.weigh(weighing.against_ranker) if weighing.against_ranker else None
        if other and not isinstance(other, Unavailable):
            self.against_ranker = ModelSums(weighing, scan, None, other)
        self._variations: dict[Hashable, Variations] = {}
        self.agreement = self._ask_for_agreement()
        self._ask_for_weights()

    def round_to_control(self) -> None:
        """Where the scan found the candidate to be its control, ask for the control's sums."""
        for sums in self.by_model.values():
            if not sums.gaps.differing:
                sums.as_control()
        self._ask_for_weights()

    @property
    def is_same_policy(self) -> bool:
        return any(not self.by_model[model].gaps.differing for model in self._alike)

    @cached_property
    def support(self) -> Mapping[Role, Support | None]:
        """What is verified or declared. None for a policy that could lack any part of its mass."""
        return {role: self._support(role) for role in ROLES}

    def evidence(
        self, column: str, sums: ModelSums | None = None, group: Group | None = None
    ) -> Evidence:
        """On one metric: by the deciding weights or by other `sums`, in the log or in one group."""
        weighing, sums, support = self.weighing, sums or self.deciding, self.support
        metric, predictions = weighing.metrics[column], weighing.predictions
        if metric.variate:
            support = {role: support[role] or weighing.revealed_support(role) for role in ROLES}
        predicted, comparison, excess = metric.span, weighing.comparison, None
        is_verified = comparison.logger or is_shown_as_chosen(weighing.logs)
        if comparison.candidate.parts and not (comparison.candidate.tables and is_verified):
            excess = 1 if metric.is_dense else _EXCESS
        if metric.estimators["candidate"].formula.uses_predictions:
            assert isinstance(predictions, Predictions), "IPS stands in where there are none."
            predicted = predictions.span
        whole = Evidence(
            sums.paired(column),
            metric.estimators,
            sums.gaps.extremes,
            metric.span,
            predicted,
            support,
            _largest_sampling_weights(weighing.logs, column),
            metric.variate.span if metric.variate else None,
            excess,
            expects_support=has_design(weighing.logs),
        )
        return whole.of_part(sums.paired(column, group)) if group else whole

    def variations(
        self, model: ClickModel, variants: Sequence[ClickModel], column: str
    ) -> Variations:
        if (key := (model, *variants, column)) not in self._variations:
            groupings = groupings_of(self.weighing, column)
            self._variations[key] = variations(self.weighing, model, variants, column, groupings)
        return self._variations[key]

    def _ask_for_agreement(self) -> TermSums | None:
        """By day, the share of their probability that the two policies have in common."""
        logs, both = self.weighing.logs, self.deciding.weighted.values()
        if self.weighing.comparison.is_test or not (period := by_period(logs)):
            return None
        ours, theirs = (each.mass_in_log for each in both)
        common = Joined(f"least({ours.value}, {theirs.value})", joins_of([ours, theirs]))
        summary = TermSums(Rows(ONE, common), _earned, Weights().impressions(logs), (period,))
        return self._scan.add(logs, summary)

    def _ask_for_weights(self) -> None:
        self.weight_summaries = {
            role: summarise_weights(self._scan, self.weighing.logs, weights)
            for role, weights in self.deciding.weighted.items()
            if role == "candidate" or not weights.are_logged
        }

    def _support(self, role: Role) -> Support | None:
        weighing, weights = self.weighing, self.weighing.deciding_weights[role]
        if weights.are_logged or weighing.comparison.policy(role).is_logged_ranker:
            return Support()
        if role == "candidate" and weighing.own_lists:
            return Support(weighing.own_lists.unsupported)
        if (declared := weighing.declared_mass(role)) is not None:
            return declared_support(declared, sums_of_policy(role, self.deciding.paired("reward")))
        largest = self.weight_summaries[role].largest
        return weights.overlap.verified(largest) if weights.overlap else None


def summarise_weights(scan: Scan, logs: Table, weights: Weights) -> WeightSummary:
    return scan.add(logs, WeightSummary(weights.weight, weights.mass, weights.impressions(logs)))


def groupings_of(weighing: Weighing, column: str) -> tuple[Grouping, ...]:
    """The segments in which a metric is shown, and the days over which it may vary."""
    question, logs, part = weighing.question, weighing.logs, weighing.question.of_each_part
    is_sliced = part is not None and column in part.columns
    segments = [by_segment(logs, each) for each in question.segments] if is_sliced else []
    is_ruled = any(column in claim.columns for claim in question.claims)
    period = by_period(logs) if is_sliced or is_ruled else None
    return (*segments, period) if period else (*segments,)


def _earned(rows: Rows) -> Values:
    return {"earned": rows.r}


def _with_inputs(rows: Rows, estimator: Estimator, weighing: Weighing) -> Rows:
    """Add the columns that an estimator needs beyond the weight and the metric."""
    formula, logs = estimator.formula, weighing.logs
    if formula.uses_propensity:
        rows = rows._replace(propensity=Joined("l.propensity"))
    if formula.uses_predictions and isinstance(predictions := weighing.predictions, Predictions):
        rows = rows._replace(q=predictions.q, v=predictions.v)
    if formula.per_request:
        opens, slot = Joined(opens_request(logs)), Joined(slot_of(logs))
        rows = rows._replace(opens=opens, slot=slot, slots=count_slots(logs))
    return rows


def _largest_sampling_weights(logs: Table, column: str) -> Span:
    """Where the metric is 0, and where it is not."""
    if not logs.has("sampling_weight"):
        return 1.0, 1.0
    zero, other, most = logs.engine.row(f"""
        SELECT max(sampling_weight) FILTER ({sql.column(column)} = 0),
            max(sampling_weight) FILTER ({sql.column(column)} != 0), max(sampling_weight)
        FROM {logs.view}""")
    return zero or most, other or most
