"""The bounds on a candidate's surplus over its control. docs/statistics.md gives the reasoning."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluation.ope.contest import Role
from evaluation.ope.estimators import IPS, Estimator, Rows
from evaluation.ope.pairs import Extremes, Pair, centred_total, for_control, logged_mean, side_of
from evaluation.results import Claim, Span, Spread
from evaluation.stats.intervals import (
    NO_SAMPLING_ERROR,
    Jackknife,
    Statistic,
    Sums,
    padded_bound,
    surplus,
)

# The most that unlogged items are taken to earn, as a multiple of the control's mean.
OPTIMISM = 10
_CHANCE_ERRORS = 3.3


@dataclass(frozen=True)
class Support:
    """`unseen` is a side's mass that no logged row stands for, given production's policy.

    Unless that is `complete`, more may be missing that production could have shown but did not.
    """

    unseen: float = 0.0
    complete: bool = True


@dataclass(frozen=True)
class Evidence:
    """One metric's sums per cluster, and the extremes that imaginary rows may take.

    A side whose `support` is None could lack any part of its mass. `usual` is the range of what is
    subtracted from a dense metric. A candidate that `may_exceed` has chances that may sum above 1.
    """

    sums: Sums
    estimator: Estimator
    extremes: Extremes
    values: Span
    predictions: Span
    support: Mapping[Role, Support | None]
    # The most impressions that a sampled row stands for, where the metric is 0 and where it is not.
    sampling: Span = (1.0, 1.0)
    usual: Span | None = None
    may_exceed: bool = False

    def centres(self, role: Role) -> bool:
        """Subtracting gives missing mass the usual value, so all of that mass must be known."""
        support = self.support[role]
        return self.usual is not None and support is not None and support.complete


@dataclass(frozen=True)
class Reading:
    """One side's mean, and how far its unseen mass could move that, in the claim's direction."""

    mean: Statistic
    doubt: float = 0.0


@dataclass(frozen=True)
class Rule:
    """Mass that the log lacks counts against whichever verdict is sought, on both sides."""

    claim: Claim
    evidence: Evidence
    alpha: float

    def bounds(self) -> Span:
        """On the surplus."""
        best_control = self.reading("control", 1)
        lower = self._bound(self.reading("candidate", -1), best_control, -1)
        if self.evidence.may_exceed:
            lower = min(lower, self._bound(self.without_excess(), best_control, -1))
        worst_control = self.reading("control", -1)
        upper = self._bound(self.reading("candidate", 1), worst_control, 1)
        # Where the mean weight is above 1 by chance, the good anchor is the lower one. For a rare
        # harm the bad anchor is at the top of the range, and its bound is nearly all noise.
        if self.evidence.support["candidate"] is None and self.claim.higher_is_better:
            upper = max(upper, self._bound(self.reading("candidate", -1), worst_control, 1))
        if self._is_ips or self._tightens:
            return lower, upper
        ours, theirs = Reading(self.estimated("candidate")), Reading(self.estimated("control"))
        return min(lower, self._bound(ours, theirs, -1)), max(upper, self._bound(ours, theirs, 1))

    def spread(self) -> Spread:
        """Of the lower bound, in the metric's units."""
        ours, theirs = self.reading("candidate", -1), self.reading("control", 1)
        deciding = surplus(self.claim, ours.mean, theirs.mean)
        found = Jackknife.of(deciding, self.sums)
        padded = padded_bound(deciding, self.sums, self.possible_rows, NO_SAMPLING_ERROR, -1)
        # Mass that is missing by chance is part of the error. Only what is beyond chance stays.
        missing = Jackknife.of(lambda sums: self.centre(sums) - deciding(sums), self.sums)
        lasting = missing.value if missing.value > _CHANCE_ERRORS * missing.error else 0.0
        doubt = self._doubt(ours, theirs) + lasting
        return Spread(found.error, max(found.value - padded, 0), doubt)

    @property
    def sums(self) -> Sums:
        return self.evidence.sums

    @property
    def span(self) -> Span:
        return self.evidence.values

    @property
    def centre(self) -> Statistic:
        return surplus(self.claim, self.estimated("candidate"), self.estimated("control"))

    def logged(self, sums: Sums) -> Any:
        return logged_mean(sums)

    def estimated(self, role: Role) -> Statistic:
        """A side's mean by the deciding estimator."""
        estimator = self.evidence.estimator
        if self.evidence.centres(role):
            return lambda sums: centred_total(role, sums) / side_of(role, sums)["n"]
        if self._is_ips or f"{role} mass" not in self.evidence.sums:
            return self._anchored(role, self._neutral)
        finish = (estimator if role == "candidate" else for_control(estimator)).formula.finish
        return lambda sums: finish(side_of(role, sums))

    @cached_property
    def control(self) -> float:
        return Jackknife.of(self.estimated("control"), self.sums).value

    @property
    def _is_ips(self) -> bool:
        return self.evidence.estimator.formula is IPS.formula

    @property
    def _tightens(self) -> bool:
        """Whether the estimator may replace the IPS bound, and not only add to it."""
        support, unbiased = (
            self.evidence.support["candidate"],
            self.evidence.estimator.formula.bias == "none",
        )
        return support is not None and support.complete and unbiased and not self._is_ips

    @property
    def _neutral(self) -> float:
        low, high = self.evidence.values
        return min(max(0.0, low), high)

    def _anchored(self, role: Role, anchor: float) -> Statistic:
        """IPS that gives any missing mass, 1 - mean(w), the value `anchor`."""

        def mean(sums: Sums) -> Any:
            side = side_of(role, sums)
            value = anchor + (side["earned"] - anchor * side["mass"]) / side["n"]
            if self.claim.absolute or "missing from both" not in sums:
                return value
            return value + (self._neutral - anchor) * sums["missing from both"] / sums["n"]

        return mean

    def _extreme(self, role: Role, direction: int) -> float:
        """What a side's unlogged items are worth at best (1) or at worst (-1)."""
        (low, high), declared = self.evidence.values, self.claim.unlogged_bound
        if direction < 0 and declared is not None:
            return declared
        if direction * self.claim.sign < 0:
            return low
        if role == "candidate" and direction < 0:
            return high
        return min(high, low + OPTIMISM * max(self.control - low, 0))

    def reading(self, role: Role, direction: int) -> Reading:
        support, extreme = self.evidence.support[role], self._extreme(role, direction)
        if support is None or (not support.complete and role == "candidate" and direction < 0):
            return Reading(self._anchored(role, extreme))
        # What each reading already takes the unseen mass to be worth.
        if not support.complete:
            mean, assumed = self._anchored(role, self.control), [self.control]
        elif self.evidence.centres(role):
            mean, assumed = self.estimated(role), list(self.evidence.usual or ())
        elif self._tightens:
            mean, assumed = (
                self.estimated(role),
                [*self.evidence.values, *self.evidence.predictions],
            )
        else:
            mean, assumed = self._anchored(role, self._neutral), [self._neutral]
        gap = max(direction * self.claim.sign * (extreme - value) for value in assumed)
        return Reading(mean, support.unseen * max(gap, 0))

    def without_excess(self) -> Reading:
        """The candidate, with any mass beyond a total of 1 taken away at the control's mean."""
        worst = self.reading("candidate", -1)
        if self.evidence.centres("candidate"):
            return worst
        return replace(worst, mean=self._anchored("candidate", self.control))

    def _doubt(self, candidate: Reading, control: Reading) -> float:
        of_control = 0 if self.claim.absolute else 1 + abs(self.claim.threshold)
        return candidate.doubt + of_control * control.doubt

    def _bound(self, candidate: Reading, control: Reading, side: int) -> float:
        statistic = surplus(self.claim, candidate.mean, control.mean)
        bound = padded_bound(statistic, self.sums, self.possible_rows, self.alpha, side)
        return bound + side * self._doubt(candidate, control)

    @cached_property
    def possible_rows(self) -> Sums:
        """The terms of a row at each corner of the observed weights and the metric's range."""
        evidence = self.evidence
        corners = itertools.product(evidence.extremes.rows, evidence.values, evidence.predictions)
        w, times, c, its_times, r, q = np.array([(*weights, r, q) for weights, r, q in corners]).T
        pair = Pair(
            Rows(w, r, probability=w, q=q, v=q, mass=w, times=times),
            Rows(c, r, probability=c, mass=c, times=its_times),
            shared=np.minimum(w, c),
            usual=evidence.usual and evidence.sums["r"].sum() / evidence.sums["n"].sum(),
        )
        sampled, terms = np.where(r == 0, *evidence.sampling), pair.terms(evidence.estimator)
        return {key: sampled * terms.get(key, 1) for key in evidence.sums}
