"""Jackknife intervals for any function of sums that are kept per cluster."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import special

from evaluation.results import Claim, Estimate, RuleResult, Span, finite

Array = NDArray[np.float64]
# Named sums: one value per cluster, or one total. "n" counts rows, and so does "control n"
# for a side that is estimated on only some of them.
Sums = Mapping[str, Any]
Statistic = Callable[[Sums], Any]

Interval = TypeVar("Interval", Estimate, RuleResult)

POWER = 0.8
PSEUDO_OBSERVATIONS = 2
# At this alpha a bound has no sampling error in it, only the padding and the missing mass.
NO_SAMPLING_ERROR = 0.5
TOO_FEW_USERS = "Too few users carry weight for an interval."


@dataclass(frozen=True)
class Jackknife:
    """A statistic with its leave-one-cluster-out standard error. Either may be NaN."""

    value: float
    error: float
    degrees: float

    @classmethod
    def of(cls, statistic: Statistic, clusters: Sums) -> Self:
        totals = {key: values.sum() for key, values in clusters.items()}
        sizes = clusters["n"]
        with np.errstate(all="ignore"):
            value = float(statistic(totals))
            left_out = statistic({key: totals[key] - values for key, values in clusters.items()})
            error = float(np.sqrt((len(sizes) - 1) * np.var(left_out)))
        return cls(value, error, _degrees(clusters))

    def reach(self, alpha: float) -> float:
        """The distance from the value to a one-sided bound that is wrong `alpha` of the time."""
        return critical_value(self.degrees, alpha) * self.error

    def estimate(self, alpha: float) -> Estimate:
        reach = self.reach(alpha)
        lower, upper = finite(self.value - reach), finite(self.value + reach)
        reason = "Too few users or rows carry weight for an interval." if lower is None else None
        return Estimate(finite(self.value), lower, upper, reason)


def _degrees(clusters: Sums) -> float:
    """Unequal clusters carry less information than their number suggests."""
    counts = [sizes for key, sizes in clusters.items() if key == "n" or key.endswith(" n")]
    with np.errstate(all="ignore"):
        return float(np.min([sizes.sum() ** 2 / (sizes**2).sum() - 1 for sizes in counts]))


def critical_value(degrees: float, alpha: float) -> float:
    """Student's t. Under one degree of freedom there is no evidence to speak of."""
    return float(special.stdtrit(degrees, 1 - alpha)) if degrees >= 1 else np.inf


def padded_bound(
    statistic: Statistic, clusters: Sums, possible_rows: Sums, alpha: float, side: int
) -> float:
    """The lower (side -1) or upper (side 1) bound after adding the most adverse possible rows.

    A rare, costly outcome that the sample happened to miss leaves no trace in its variance. The
    imaginary rows stand in for it.
    """
    with np.errstate(all="ignore"):
        outcomes = statistic(
            {
                key: sums.sum() + PSEUDO_OBSERVATIONS * possible_rows[key]
                for key, sums in clusters.items()
            }
        )
    adverse = int(np.argmax(side * outcomes))
    padded = Jackknife.of(
        statistic,
        {
            key: np.append(sums, [possible_rows[key][adverse]] * PSEUDO_OBSERVATIONS)
            for key, sums in clusters.items()
        },
    )
    bound = padded.value + side * critical_value(_degrees(clusters), alpha) * padded.error
    return side * np.inf if np.isnan(bound) else bound


def surplus(claim: Claim, candidate: Statistic, baseline: Statistic) -> Statistic:
    """By how much the candidate beats what the claim asks of it, in the metric's units."""
    if claim.absolute:
        return lambda sums: claim.sign * (candidate(sums) - claim.threshold)
    return lambda sums: (
        claim.sign * (candidate(sums) - baseline(sums)) - claim.threshold * np.abs(baseline(sums))
    )


def judge(
    claim: Claim,
    centre: Jackknife,
    bounds: tuple[float, float],
    baseline: Jackknife | None,
    size: int,
    alpha: float,
) -> RuleResult:
    """Turn a surplus and its bounds into an outcome, restated as a lift or as the metric."""
    lower, upper = min(bounds[0], centre.value), max(bounds[1], centre.value)
    level = abs(baseline.value) if baseline else 0.0
    if not claim.absolute and level == 0:
        reason = f"The baseline's {claim.metric} is 0, so a relative change has no meaning."
        return RuleResult(claim, "unsettled", baseline=0.0, size=size, reason=reason)
    scale = claim.sign if claim.absolute else 1 / level
    low, high = sorted(claim.threshold + scale * bound for bound in (lower, upper))
    detectable = centre.value - lower + float(special.ndtri(POWER)) * centre.error
    return RuleResult(
        claim,
        "met" if lower > 0 else "missed" if upper < 0 else "unsettled",
        finite(claim.threshold + scale * centre.value),
        finite(low),
        finite(high),
        baseline=baseline.value if baseline else None,
        size=size,
        detectable=finite(abs(scale) * detectable),
        baseline_error=finite(baseline.error / level) if baseline and level else None,
        reason=None if np.isfinite(low - high) else TOO_FEW_USERS,
    )


def possible_range(claim: Claim, span: Span, control: float | None) -> Span:
    """What a claim's figure can be, for a metric within `span`."""
    if claim.absolute:
        return span
    if control:
        least, most = ((end - control) / abs(control) for end in span)
    else:
        least, most = -1.0 if span[0] >= 0 else -np.inf, np.inf
    return (least, most) if claim.higher_is_better else (-most, -least)


def within(found: Interval, possible: Span) -> Interval:
    """Without the part of its interval that is impossible. An impossible value is left to show."""
    if found.value is None or found.lower is None or found.upper is None:
        return found
    least, most = min(possible[0], found.value), max(possible[1], found.value)
    return replace(found, lower=max(found.lower, least), upper=min(found.upper, most))
