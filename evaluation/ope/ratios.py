"""The rule for one total over another, such as revenue per click."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluation.ope.contest import Role
from evaluation.ope.pairs import logged_mean
from evaluation.ope.rule import OPTIMISM, Evidence, Reading, Rule
from evaluation.results import Claim, Span
from evaluation.stats.intervals import Statistic, Sums

_PER = "per "


def span_of(claim: Claim, spans: Mapping[str, Span]) -> Span:
    """What a claim's metric can be."""
    return _ratio_span(spans[claim.ratio[0]]) if claim.ratio else spans[claim.metric]


def _ratio_span(numerator: Span) -> Span:
    return 0.0 if numerator[0] >= 0 else -np.inf, np.inf


@dataclass(frozen=True)
class RatioRule(Rule):
    """`evidence` is of the numerator. What is worst for it is best for the `denominator`."""

    denominator: Evidence

    @cached_property
    def sums(self) -> Sums:
        return _joined(self.evidence.sums, self.denominator.sums)

    @property
    def span(self) -> Span:
        return _ratio_span(self.evidence.values)

    def logged(self, sums: Sums) -> Any:
        return _over(logged_mean, logged_mean)(sums)

    def estimated(self, role: Role) -> Statistic:
        return _over(self._top.estimated(role), self._bottom.estimated(role))

    def reading(self, role: Role, direction: int) -> Reading:
        top, bottom = (rule.reading(role, direction) for rule in (self._top, self._bottom))
        return _moved(top, bottom, direction * self.claim.sign)

    def without_excess(self) -> Reading:
        return _moved(self._top.without_excess(), self._bottom.without_excess(), -self.claim.sign)

    @cached_property
    def possible_rows(self) -> Sums:
        """Each corner of the numerator with each of the denominator."""
        top, bottom = self._top.possible_rows, self._bottom.possible_rows
        return _joined(
            {key: np.repeat(values, len(bottom["n"])) for key, values in top.items()},
            {key: np.tile(values, len(top["n"])) for key, values in bottom.items()},
        )

    @cached_property
    def _top(self) -> Rule:
        return Rule(self.claim, self.evidence, self.alpha)

    @cached_property
    def _bottom(self) -> Rule:
        rises = self.claim.higher_is_better
        claim = replace(self.claim, higher_is_better=not rises, unlogged_bound=None)
        level = Rule(claim, self.denominator, self.alpha).control
        most = min(OPTIMISM * level, self.denominator.values[1]) if rises else None
        return Rule(replace(claim, unlogged_bound=most), self.denominator, self.alpha)


def _joined(top: Sums, bottom: Sums) -> Sums:
    return {**top, **{_PER + key: values for key, values in bottom.items()}}


def _over(top: Statistic, bottom: Statistic) -> Statistic:
    def ratio(sums: Sums) -> Any:
        own = {key.removeprefix(_PER): sums[key] for key in sums if key.startswith(_PER)}
        divisor = bottom(own)
        return np.where(divisor > 0, top(sums) / divisor, np.nan)

    return ratio


def _moved(top: Reading, bottom: Reading, sign: int) -> Reading:
    """The ratio, raised (1) or lowered (-1) as far as the unseen mass allows."""
    return Reading(
        _over(
            lambda sums: top.mean(sums) + sign * top.doubt,
            lambda sums: bottom.mean(sums) - sign * bottom.doubt,
        )
    )
