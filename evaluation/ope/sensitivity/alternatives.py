"""An interval is widened over every reading of the log that the log itself cannot rule out."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from evaluation.ope.inference import Rule
from evaluation.results import Interval, Span
from evaluation.stats import planning
from evaluation.stats.groups import GROUPS
from evaluation.stats.intervals import Jackknife, critical_value, outcome_of, widened, within

# An alternative that adds this share to an interval's width is worth a mention.
_NOTABLE = 0.25
_SHOWN_ALPHA = 0.01
# With rewards in fewer groups of users, an effect's error cannot be told.
LEAST_GROUPS = 10


class Alternative(NamedTuple):
    """The bounds of a claim if `title` holds. `remedy` is how a user can rule that out."""

    title: str
    bounds: Span
    remedy: str | None = None


class Effect(NamedTuple):
    """A figure fitted on groups of users, with its standard error. By default it is unknown."""

    value: float = 0.0
    error: float = math.inf

    def is_shown(self, alpha: float) -> bool:
        return abs(self.value) > critical_value(GROUPS - 1, alpha) * self.error


def widened_over(found: Interval, rule: Rule, alternatives: Iterable[Alternative]) -> Interval:
    """The interval that holds under all of them. It names the one that leaves its claim open."""
    told = set()
    for title, (low, high), remedy in alternatives:
        if found.lower is None or found.upper is None:
            break
        below, above = max(found.lower - low, 0), max(high - found.upper, 0)
        if not below + above:
            continue
        wide = _with_plan(within(widened(found, below, above), rule.possible), found, rule.alpha)
        if not math.isfinite(below + above):
            wide = replace(wide, lower=None, upper=None)
        said = f"The interval allows for {title}, which the log cannot rule out."
        if outcome_of(rule.claim, wide) != outcome_of(rule.claim, found) or wide.lower is None:
            wide = replace(wide, detectable=None, reason=said, remedy=remedy)
            told.add(title)
        elif below + above > _NOTABLE * (found.upper - found.lower) and title not in told:
            wide = replace(wide, note=f"{wide.note} {said}" if wide.note else said)
            told.add(title)
        found = wide
    return found


def _with_plan(wide: Interval, found: Interval, alpha: float) -> Interval:
    """A plan takes what the lower bound has lost as more error, which falls with more data."""
    lost = bounds_of(found)[0] - bounds_of(wide)[0]
    if not (found.spread and math.isfinite(lost)):
        return wide
    spread = replace(
        found.spread, error=found.spread.error + lost / critical_value(math.inf, alpha)
    )
    return replace(wide, spread=spread, detectable=planning.detectable(spread, alpha))


def bounds_of(found: Interval) -> Span:
    lower, upper = found.lower, found.upper
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def rescaled(
    found: Interval, rule: Rule, factors: Callable[[float], Span], effect: Effect, unseen: float
) -> Span:
    """The bounds if the candidate's mean and the control's are multiplied by `factors(effect)`.

    The effect's error is independent of the interval's. One that the log does not show is taken to
    be no larger than `unseen`.
    """
    assert found.value is not None, "Only an estimate can be rescaled."
    claim, candidate = rule.claim, Jackknife.of(rule.value("candidate"), rule.sums).value

    def figure(strength: float) -> float:
        ours, theirs = factors(strength)
        if claim.absolute:
            return candidate * ours
        return claim.sign * (candidate * ours / (rule.control * theirs) - 1)

    reach = critical_value(GROUPS - 1, rule.alpha) * effect.error
    limit = math.inf if effect.is_shown(_SHOWN_ALPHA) else unseen
    centre, *ends = (figure(min(max(effect.value + x, -limit), limit)) for x in (0, -reach, reach))
    value, (lower, upper) = found.value + centre - figure(0), bounds_of(found)
    return (
        value - math.hypot(found.value - lower, max(centre - min(ends), 0)),
        value + math.hypot(upper - found.value, max(max(ends) - centre, 0)),
    )
