"""The paired comparison with the control that decides."""

from collections.abc import Mapping
from dataclasses import astuple, replace

import numpy as np

from evaluation.ope.ratios import RatioRule
from evaluation.ope.rule import Evidence, Rule
from evaluation.results import Claim, RuleResult, Spread, finite
from evaluation.stats.intervals import Jackknife, judge, possible_range, within
from evaluation.stats.planning import detectable

# By column of the log.
Evidences = Mapping[str, Evidence]


def rule_for(claim: Claim, evidences: Evidences, alpha: float) -> Rule:
    first, *per = (evidences[column] for column in claim.columns)
    return RatioRule(claim, first, alpha, per[0]) if per else Rule(claim, first, alpha)


def compare(claim: Claim, evidences: Evidences, alpha: float) -> RuleResult:
    rule = rule_for(claim, evidences, alpha)
    sums, (low, high) = rule.sums, rule.span
    rows, logged = round(sums["n"].sum()), Jackknife.of(rule.logged, sums)
    if low == high and claim.absolute:
        reason = f"{claim.metric} is {low:g} in every row: declare its range in `logs.ranges`."
        return RuleResult(claim, "unsettled", baseline=low, size=rows, reason=reason)
    if claim.ratio and (evidences[per := claim.ratio[1]].values[0] < 0 or np.isnan(logged.value)):
        reason = f"To divide by {per}, it must be above 0 in some rows and below 0 in none."
        return RuleResult(claim, "no evidence", size=rows, reason=reason)
    centre = Jackknife.of(rule.centre, sums)
    if not np.isfinite(centre.value):
        role = "candidate" if np.isfinite(rule.control) else "control"
        counting = f" that has any {claim.ratio[1]}" if claim.ratio else ""
        reason = f"The {role} agrees with no logged row{counting}."
        return RuleResult(claim, "unsettled", baseline=logged.value, size=rows, reason=reason)
    # An A/B test will observe the control directly, so the log's own error is what sizes it.
    control = replace(logged, value=rule.control)
    comparison = judge(claim, centre, rule.bounds(), control, rows, alpha)
    comparison = within(comparison, possible_range(claim, rule.span, rule.control))
    if not claim.absolute and logged.value != 0 and logged.error <= 1e-12 * abs(logged.value):
        reason = f"{claim.metric} never varies in the log, so no difference can be shown."
        return replace(comparison, outcome="unsettled", detectable=None, reason=reason)
    return comparison


def with_spread(found: RuleResult, rule: Rule) -> RuleResult:
    """What the data could show, by the deciding bound's own error and not the estimate's."""
    if found.detectable is None:
        return found
    level = 1.0 if found.claim.absolute else abs(rule.control)
    spread = Spread(*(float(part / level) for part in astuple(rule.spread())))
    reach = finite(detectable(spread, rule.alpha))
    return replace(found, spread=spread, detectable=reach) if reach else found


def control_value(evidence: Evidence) -> float | None:
    return finite(Rule(Claim("any"), evidence, alpha=0).control)
