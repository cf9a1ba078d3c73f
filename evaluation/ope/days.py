"""Widens an interval when the lift differs from day to day by more than chance explains.

Users are then not the only thing that was sampled. The days were too, and there are few of them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from evaluation.ope.rule import Rule
from evaluation.results import RuleResult
from evaluation.stats.intervals import Jackknife, Statistic, Sums, critical_value, surplus

# For all of a candidate's rules together.
FALSE_ALARMS = 0.015
_LEAST_PERIODS = 3


def widened_by_days(
    found: RuleResult, rule: Rule, periods: Sequence[Sums], unit: str, false_alarms: float
) -> RuleResult:
    """`periods` has the sums for each cluster in each day, or in each longer `unit`."""
    claim = found.claim
    if claim.absolute or found.value is None or found.lower is None or found.upper is None:
        return found
    # At the lift that was found, so that a busy day with the same relative lift does not differ.
    at_estimate = replace(claim, threshold=found.value)
    residual = surplus(at_estimate, rule.estimated("candidate"), rule.estimated("control"))
    if not _disagree(residual, periods, false_alarms):
        return found
    totals = {key: np.array([period[key].sum() for period in periods]) for key in periods[0]}
    by_period, by_user = Jackknife.of(residual, totals), Jackknife.of(residual, rule.sums)
    reach = critical_value(max(by_period.degrees, 1), rule.alpha) * by_period.error
    added = (reach - by_user.reach(rule.alpha)) / abs(rule.control)
    if not added > 0:
        return found
    lower, upper = found.lower - added, found.upper + added
    more_error = max(by_period.error - by_user.error, 0) / abs(rule.control)
    note = (
        f"The lift in {claim.metric} differs from {unit} to {unit} beyond chance, so its interval "
        f"is widened to what {len(periods)} {unit}s can show. More {unit}s narrow it; more rows in "
        f"the same {unit}s do not."
    )
    return replace(
        found,
        outcome="unsettled" if lower <= claim.threshold <= upper else found.outcome,
        lower=lower,
        upper=upper,
        detectable=found.detectable and found.detectable + added + more_error,
        spread=None,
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
