"""Step 4, Bound: the one interval that is shown for each claim, each slice and each estimator.

It starts from the error of sampling users. Variation between days, the error of an estimated click
model and the sensitivity analysis each widen it. Nothing here decides.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from evaluation.data.groupings import NO_TIME, by_period
from evaluation.data.positions import count_slots
from evaluation.errors import Unavailable
from evaluation.ope.aggregates import Aggregates, ModelSums, groupings_of
from evaluation.ope.comparison import ROLES
from evaluation.ope.estimators import IPS, Estimator, slope
from evaluation.ope.inference import Rule, rule_for
from evaluation.ope.summaries import Group
from evaluation.results import Claim, Estimate, Interval, Slice, Span, finite
from evaluation.stats import planning
from evaluation.stats.intervals import (
    NO_SAMPLING_ERROR,
    Jackknife,
    Statistic,
    Sums,
    critical_value,
    outcome_of,
    surplus,
    widened,
    with_replicates,
    within,
    without_bounds,
)

# How often days are wrongly found to differ, for all of a candidate's rules together.
_FALSE_ALARMS = 0.015
_LEAST_PERIODS = 3


class Bound(NamedTuple):
    """The interval of a claim. It `rests_on_model` if only trust in the click model is wanting."""

    interval: Interval | Unavailable
    rests_on_model: bool = False


def bound_claim(aggregates: Aggregates, claim: Claim) -> Bound:
    """The interval that decides a claim."""
    weighing, alpha = aggregates.weighing, aggregates.weighing.question.alpha
    if "reward" in claim.columns and (lack := weighing.lack(weighing.question.deciding)):
        return Bound(lack)
    rule = _rule(aggregates, claim, alpha)
    if isinstance(found := rule.interval(), Unavailable):
        return Bound(found)
    found = replace(_with_spread(found, rule), note=_contradiction(aggregates))
    found = _with_days(found, rule, aggregates)
    found = _with_model_error(found, rule, aggregates)
    if weighing.click_model.is_refuted(weighing.logs):
        return Bound(_refuted(found, weighing.question.deciding), rests_on_model=True)
    return _with_alternatives(found, rule, aggregates)


def bound_slices(aggregates: Aggregates, claim: Claim) -> list[Slice]:
    """The lift by IPS in each segment and each day.

    Segments share alpha, so that one of many is not called harmed by chance. So do days.
    """
    weighing, slices = aggregates.weighing, []
    groupings = groupings_of(weighing, claim.columns[0])
    for grouping in groupings:
        peers = sum(
            len(each.values) for each in groupings if each.is_segment == grouping.is_segment
        )
        for place, value in enumerate(grouping.values):
            group, alpha = (grouping, place), weighing.question.alpha / peers
            rule = _rule(aggregates, claim, alpha, group=group, by_ips=True)
            found = _with_model_error(_interval(rule), rule, aggregates, group)
            if weighing.click_model.is_refuted(weighing.logs):
                found = _refuted(found, weighing.question.deciding)
            harmed = grouping.is_segment and outcome_of(claim, found) == "missed"
            rows = round(rule.sums["n"].sum())
            slices.append(
                Slice(grouping.title, value, grouping.is_segment, rows, found.estimate, harmed)
            )
    return slices


def bound_estimator(aggregates: Aggregates, estimator: Estimator) -> Estimate:
    """The candidate's mean reward by one estimator."""
    weighing, formula, model = aggregates.weighing, estimator.formula, estimator.click_model
    if lack := weighing.lack(estimator):
        return Estimate(reason=lack.reason)

    def jackknife(sums: ModelSums, variant: Estimator) -> Jackknife:
        return Jackknife.of(formula.finish, sums.by_estimator[variant].by_cluster())

    tried = {each: jackknife(aggregates.by_model[model], each) for each in estimator.variants}
    chosen = slope(tried)
    pulls = _pulls(aggregates, estimator)
    found, notes = tried[chosen].estimate(weighing.question.alpha, pulls), []
    if found.value is None:
        return Estimate(reason="The candidate agrees with no logged row.")
    if replicates := aggregates.replicates[model]:
        again = [
            jackknife(each, chosen).estimate(NO_SAMPLING_ERROR, pulls) if each else Estimate()
            for each in replicates
        ]
        found = with_replicates(found, again, weighing.question.alpha)
    low, high = weighing.metrics["reward"].span
    if estimator.tuned:
        notes.append(f"SLOPE chose lambda {chosen.parameter:.3g}.")
    if formula.bias == "unbounded":
        notes.append("Biased, however large the log.")
    if formula.per_request:
        low, high = 0.0 if low >= 0 else -np.inf, np.inf
        notes.append("Per request.")
    if formula.per_request or not model.is_plain:
        notes.append(model.assumption)
    elif not low - 1e-9 * (high - low) <= tried[chosen].value <= high + 1e-9 * (high - low):
        notes.append(f"Outside the reward's range, {low:g} to {high:g}.")
    return replace(within(found, (low, high)), note=" ".join(notes) or None)


def _pulls(aggregates: Aggregates, estimator: Estimator) -> Span:
    """How far one more row of the largest weight could lower and raise the mean reward."""
    evidence, gaps = aggregates.evidence("reward"), aggregates.by_model[estimator.click_model].gaps
    weight = max(1, *(w * arm for w, arm, *_ in gaps.extremes)) * max(evidence.sampling)
    slots = count_slots(aggregates.weighing.logs) if estimator.formula.per_request else 1
    (low, high), size = evidence.values, evidence.sums["n"].sum()
    mean, share = evidence.sums["r"].sum() / size, weight * slots / size
    return share * (mean - low), share * (high - mean)


def _rule(
    aggregates: Aggregates,
    claim: Claim,
    alpha: float,
    sums: ModelSums | None = None,
    group: Group | None = None,
    by_ips: bool = False,
) -> Rule:
    evidence = [aggregates.evidence(column, sums, group) for column in claim.columns]
    if by_ips:
        evidence = [replace(each, estimators=dict.fromkeys(ROLES, IPS)) for each in evidence]
    return rule_for(claim, evidence, alpha)


def _interval(rule: Rule) -> Interval:
    found = rule.interval()
    return Interval(reason=found.reason) if isinstance(found, Unavailable) else found


def _with_spread(found: Interval, rule: Rule) -> Interval:
    """Say what data of this size could show, by the deciding bound's own error."""
    if found.detectable is None:
        return found
    reach = finite(planning.detectable(spread := rule.spread(), rule.alpha))
    return replace(found, spread=spread, detectable=reach) if reach else found


def _contradiction(aggregates: Aggregates) -> str | None:
    for role, support in aggregates.support.items():
        if support is None and aggregates.weighing.declared_mass(role) is not None:
            return f"The {role}'s mean weight contradicts `unlogged_mass`, which is ignored."
    return None


def _with_days(found: Interval, rule: Rule, aggregates: Aggregates) -> Interval:
    """Widen an interval if the lift differs from day to day by more than chance explains.

    Users are then not the only thing that was sampled. The days were too, and there are few.
    """
    claim, period = rule.claim, by_period(aggregates.weighing.logs)
    if not period or claim.absolute or found.value is None or None in (found.lower, found.upper):
        return found
    groups = [(period, place) for place, day in enumerate(period.values) if day != NO_TIME]
    periods = [_rule(aggregates, claim, rule.alpha, group=each).sums for each in groups]
    # At the lift that was found, so that a busy day with the same relative lift does not differ.
    at_estimate = replace(claim, threshold=found.value)
    residual = surplus(at_estimate, rule.value("candidate"), rule.value("control"))
    if not _disagree(residual, periods, _FALSE_ALARMS / len(aggregates.weighing.question.claims)):
        return found
    totals = {key: np.array([each[key].sum() for each in periods]) for key in periods[0]}
    by_day, by_user = Jackknife.of(residual, totals), Jackknife.of(residual, rule.sums)
    reach = critical_value(max(by_day.degrees, 1), rule.alpha) * by_day.error
    if not (added := (reach - by_user.reach(rule.alpha)) / abs(rule.control)) > 0:
        return found
    found, unit = within(widened(found, added, added), rule.possible), period.title
    more_error = max(by_day.error - by_user.error, 0) / abs(rule.control)
    note = (
        f"The lift in {claim.metric} differs from {unit} to {unit} beyond chance, so its interval "
        f"is widened to what {len(periods)} {unit}s can show. More {unit}s narrow it; more rows in "
        f"the same {unit}s do not."
    )
    return replace(
        found,
        detectable=found.detectable and found.detectable + more_error,
        note=f"{found.note} {note}" if found.note else note,
    )


def _disagree(residual: Statistic, periods: Sequence[Sums], false_alarms: float) -> bool:
    """Cochran's Q. A period with few rewards seems steadier than it is, so errors are pooled."""
    found = [(Jackknife.of(residual, each), each["n"].sum()) for each in periods]
    known = [(j.value, j.error**2, size) for j, size in found if np.isfinite(j.value + j.error)]
    if len(known) < _LEAST_PERIODS:
        return False
    values, variances, sizes = np.array(known).T
    variances = np.maximum(variances, (variances * sizes**2).sum() / sizes.sum() / sizes)
    if not variances.all():
        return False
    q = ((values - np.average(values, weights=1 / variances)) ** 2 / variances).sum()
    return bool(special.chdtrc(len(known) - 1, q) < false_alarms)


def _with_model_error(
    found: Interval, rule: Rule, aggregates: Aggregates, group: Group | None = None
) -> Interval:
    """Widen an interval by the error of what the click model estimated from the same log."""
    if not (replicates := aggregates.replicates[aggregates.weighing.click_model]):
        return found
    again = [
        each and _rule(aggregates, rule.claim, NO_SAMPLING_ERROR, each, group)
        for each in replicates
    ]
    # A small segment may lie wholly in the group of users that is left out.
    intervals = [_interval(r) if r else Interval() for r in again if not r or len(r.sums["n"])]
    return within(with_replicates(found, intervals, rule.alpha), rule.possible)


def _with_alternatives(found: Interval, rule: Rule, aggregates: Aggregates) -> Bound:
    """Sensitivity analysis: widen an interval over the click models that fit the log.

    Under each, the interval moves as the estimate does.
    """
    claim, value, lower, upper = rule.claim, found.value, found.lower, found.upper
    if value is None or lower is None or upper is None:
        return Bound(found)
    wide, settling = found, outcome_of(claim, found) != "unsettled"
    for title, sums in aggregates.alternatives.items():
        other = _interval(_rule(aggregates, claim, NO_SAMPLING_ERROR, sums)).value if sums else None
        if other is None or wide.lower is None or wide.upper is None:
            wide = replace(wide, lower=None, upper=None)
        else:
            low, high = (
                min(wide.lower, lower + other - value),
                max(wide.upper, upper + other - value),
            )
            wide = within(replace(wide, lower=low, upper=high), rule.possible)
        if settling and not wide.reason and outcome_of(claim, wide) == "unsettled":
            reason = f"The interval allows for {title}, which the log cannot rule out."
            wide = replace(wide, detectable=None, reason=reason)
    return Bound(wide, rests_on_model=wide.reason != found.reason)


def _refuted(found: Interval, estimator: Estimator) -> Interval:
    return without_bounds(
        found,
        "Users stop at a click, so a slot's reward depends on the items above it. "
        f"{estimator.label} takes no account of that, so it cannot settle a rule.",
    )
