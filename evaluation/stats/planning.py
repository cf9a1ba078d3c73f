"""How much more data would settle a question, and how large the A/B test must be.

The plan for more rows is solved on the bound that decides, with its padding and missing mass, at
the next try's share of alpha. A candidate that earned less than its control is given the variance
that it would have if it were level. If less than a quarter of the way from the estimate to the
upper bound is above the threshold, the advice is to drop the candidate.

A longer A/B test meets the same users again, so the part of the variance that lies between users
does not shrink, and new users are counted from how many came only once or twice (Chao and others,
2014). If the users are too few for that lift, the plan says so and gives the lift that four weeks
can confirm. The reward at risk is what the test costs if the candidate is instead worse by that
much.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from statistics import NormalDist

from evaluation.results import RuleResult, Spread, Traffic
from evaluation.stats.intervals import POWER, PSEUDO_OBSERVATIONS

_ROUND_LIFTS = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)
_TEST_ALPHA = 0.05
_z = NormalDist().inv_cdf
_TEST_ERRORS = _z(1 - _TEST_ALPHA / 2) + _z(POWER)
_STEPS_TO_DOUBLE = 2**32
_WEEK, _LONGEST_DAYS = 7, 28
# If differences between users take more of the allowed variance, the length needed is mostly noise.
_MOST_LASTING = 0.75


def detectable(spread: Spread, alpha: float, growth: float = 1) -> float:
    """How far beyond the threshold the truth must lie, for `growth` times the data to show it."""
    error, padding = spread.error / math.sqrt(growth), spread.padding / growth
    padded_error = math.hypot(error, padding / math.sqrt(PSEUDO_OBSERVATIONS))
    return spread.doubt + padding + _z(1 - alpha) * padded_error + _z(POWER) * error


def size_to_settle(
    comparison: RuleResult, alpha: float, next_alpha: float
) -> tuple[float, int] | None:
    """A round distance from the threshold that this data is too small for, and the size for it."""
    claim, now = comparison.claim, comparison.detectable
    if not now:
        return None
    spread = comparison.spread or Spread(now / (_z(1 - alpha) + _z(POWER)))
    unit = abs(claim.threshold) or 1.0 if claim.absolute else 1.0
    gaps = [unit * lift for lift in _ROUND_LIFTS if 1.2 * spread.doubt < unit * lift < now / 1.2]
    gap = gaps[0] if gaps else (now + spread.doubt) / 2
    # A guardrail is expected to hold with no change at all, so its margin is the distance.
    if not claim.absolute and 0 < -claim.threshold < now:
        gap = -claim.threshold
    if gap <= spread.doubt:
        return None

    def growth(step: int) -> float:
        return float(2 ** (step / _STEPS_TO_DOUBLE - 60))

    steps = range(260 * _STEPS_TO_DOUBLE)
    enough = bisect_left(
        steps, True, key=lambda n: detectable(spread, next_alpha, growth(n)) <= gap
    )
    return gap, rounded_up(comparison.size * growth(enough))


@dataclass(frozen=True)
class Experiment:
    """A test that confirms `lift` with 80% power. `rows` and `users` are for each arm.

    Each arm has `share` of the users. `hoped_for` is a smaller lift that the users are too few for.
    """

    lift: float
    rows: float
    users: float | None
    days: int | None
    share: float
    hoped_for: float | None = None


def plan_test(comparison: RuleResult, traffic: Traffic, share: float) -> Experiment | None:
    """`share` is the most that an arm may have, of the users that `traffic` describes.

    An estimate that passed a gate is an overestimate on average, so the plan is for the lift
    halfway between it and its lower bound. The test is two-sided at 5%, and assigns by user.
    """
    claim, value, lower = comparison.claim, comparison.value, comparison.lower
    if claim.absolute or value is None or lower is None or not comparison.baseline_error:
        return None
    lift, margin, hoped_for = (value + lower) / 2, min(claim.threshold, 0.0), None
    # The variance of a count grows with its mean, so the two arms' differ.
    arms = 2 + max(claim.sign * lift, -1)
    needed = arms * (_TEST_ERRORS * comparison.baseline_error) ** 2
    # Relative to the log's. A longer test sees the same users again, so the `lasting` part stays.
    allowed, lasting = share * (lift - margin) ** 2 / needed, traffic.lasting
    days = traffic.days or _WEEK
    if lasting <= _MOST_LASTING * allowed:
        length = max((1 - lasting) / (allowed - lasting), _WEEK / days)
    else:
        length, hoped_for = max(_LONGEST_DAYS / days, 1), lift
    if traffic.days:
        length = math.ceil(round(length * days, 6)) / days
    needed *= lasting + (1 - lasting) / length
    lift = max(lift, margin + math.sqrt(needed / share)) if hoped_for else lift
    share = needed / (lift - margin) ** 2
    return Experiment(
        lift,
        traffic.rows * length * share,
        _users(traffic.visits, length) * share if traffic.visits else None,
        round(length * days) if traffic.days else None,
        share,
        hoped_for if hoped_for != lift else None,
    )


def days_to_grow(traffic: Traffic, growth: float) -> int | None:
    """How many more days make a running test as precise as `growth` times its users would.

    None if no length would, since the same users return and go on differing.
    """
    if traffic.days is None or traffic.lasting * growth > _MOST_LASTING:
        return None
    length = (1 - traffic.lasting) / (1 / growth - traffic.lasting)
    # Its rows are whole days, so the last one adds to their span.
    return max(math.ceil((traffic.days + 1) * (length - 1)), 1)


def _users(visits: dict[int, int], length: float) -> float:
    """How many would come in `length` times the log's time (Chao and others, 2014)."""
    if length <= 1:
        return sum(users * (1 - (1 - length) ** count) for count, users in visits.items())
    seen, once, twice = sum(visits.values()), visits.get(1, 0), visits.get(2, 0)
    unseen = once * (once - 1) / (2 * (twice + 1))
    return seen + (unseen and unseen * -math.expm1(-(length - 1) * once / unseen))


def rounded_up(size: float) -> int:
    """Two significant digits, since a plan is no more exact than that."""
    step = 10 ** max(0, math.floor(math.log10(max(size, 1))) - 1)
    return int(math.ceil(size / step) * step)
