"""Compares a candidate with a baseline on one metric, from each user's sums."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evaluation.ranking.names import Metric
from evaluation.results import Claim, Counts, Interval, MetricResult, RuleResult, Span, finite
from evaluation.stats import significance
from evaluation.stats.intervals import (
    Array,
    Jackknife,
    Statistic,
    adverse_bound,
    decide,
    interval_of,
    possible_range,
    surplus,
    with_replicates,
    within,
)

NO_BASELINE = "There is no baseline for it."


def finite_span(span: Span, seen: Array) -> Span:
    """Replace an infinite end by the extreme seen, or by 0 if that is further."""
    low, high = span
    return (
        low if np.isfinite(low) else min(float(seen.min()), 0.0),
        high if np.isfinite(high) else max(float(seen.max()), 0.0),
    )


@dataclass(frozen=True)
class Scores:
    """Each user's sum and count of one metric, for each model.

    A model's metric is (its sum / its count) to the power 1 / `power`. A pseudo-observation is a
    user with the count `heaviest` and a mean term within `span`.
    """

    users: Any
    sums: Mapping[str, Array]
    span: tuple[float, float]
    power: int = 1
    heaviest: float = 1.0
    pooled: bool = False

    @classmethod
    def of(cls, users: Any, models: Mapping[str, tuple[Array, Array]], **details: Any) -> Self:
        """Build from each role's sums and counts, without the users who count for neither."""
        size = np.mean([counts for _, counts in models.values()], axis=0)
        sums = {"n": size[kept := size > 0]}
        for role, (terms, counts) in models.items():
            sums |= {role: terms[kept], f"{role} count": counts[kept]}
        return cls(users[kept], sums, **details)

    def mean(self, role: str) -> Statistic:
        def statistic(sums: Mapping[str, Any]) -> Any:
            with np.errstate(all="ignore"):
                mean = sums[role] / sums[f"{role} count"]
            # Rounding can leave a sum of squares just below 0.
            return mean if self.power == 1 else np.maximum(mean, 0) ** (1 / self.power)

        return statistic

    def value(self, role: str) -> float | None:
        if role not in self.sums:
            return None
        return finite(self.mean(role)({key: sums.sum() for key, sums in self.sums.items()}))

    def per_user(self) -> Any:
        return self.mean("candidate")(self.sums)

    @property
    def all_tie(self) -> bool:
        """Whether there are two models, and no user tells them apart."""
        return "baseline" in self.sums and bool(
            (abs(self._differences()) <= significance.TIE).all()
        )

    def result(self, metric: Metric, alpha: float) -> MetricResult:
        value, baseline, users = self.value("candidate"), self.value("baseline"), len(self.users)
        counts = self._counts() if metric.kind.counts_items else None
        if value is None or baseline is None:
            reason = self._lack()
            return MetricResult(value, baseline, users=users, reason=reason, counts=counts)
        differences = self._differences() * (-1 if metric.kind.lower_is_better else 1)
        p_value = significance.paired_t(differences)

        def difference(sums: Mapping[str, Any]) -> Any:
            return self.mean("candidate")(sums) - self.mean("baseline")(sums)

        return MetricResult(
            value,
            baseline,
            p_value,
            users,
            reason="Too few users count for a test." if p_value is None else None,
            randomisation_p_value=significance.randomisation(differences),
            difference=significance.bootstrap(difference, self.sums, self._possible_users(), alpha),
            wins=int((differences > significance.TIE).sum()),
            ties=int((abs(differences) <= significance.TIE).sum()),
            losses=int((differences < -significance.TIE).sum()),
            counts=counts,
        )

    def compare(
        self, claim: Claim, alpha: float, replicates: Sequence[Interval] = ()
    ) -> RuleResult:
        """`replicates` give the error of an estimated position curve, if the ratings use one."""
        paired = self.value("baseline") is not None
        if self.value("candidate") is None or not (paired or claim.absolute):
            return RuleResult(claim, "no evidence", reason=self._lack())
        statistic = surplus(claim, self.mean("candidate"), self.mean("baseline"))
        possible = self._possible_users()
        lower, upper = (adverse_bound(statistic, self.sums, possible, alpha, s) for s in (-1, 1))
        baseline = Jackknife.of(self.mean("baseline"), self.sums) if paired else None
        centre = Jackknife.of(statistic, self.sums)
        found = interval_of(claim, centre, (lower, upper), baseline, len(self.users))
        # The top of a span may be only the most that was seen.
        span = (0.0 if self.span[0] >= 0 else -np.inf), np.inf
        found = within(found, possible_range(claim, span, found.baseline))
        return decide(claim, with_replicates(found, replicates, alpha) if replicates else found)

    def _possible_users(self) -> dict[str, Array]:
        """The sums of a heaviest user at each corner of the span."""
        ours, theirs = self.heaviest * np.array(list(itertools.product(self.span, repeat=2))).T
        possible = {key: np.full(4, self.heaviest) for key in self.sums}
        return possible | {"candidate": ours, "baseline": theirs}

    def _lack(self) -> str:
        alone = "baseline" not in self.sums and self.value("candidate") is not None
        return NO_BASELINE if alone else "One of the models has no rated item that counts in it."

    def _differences(self) -> Array:
        """Each user's difference. In a pooled metric a user weighs as much as their count."""
        sums = self.sums
        both = (sums["candidate count"] > 0) & (sums["baseline count"] > 0)
        ours, theirs = (sums[r][both] / sums[f"{r} count"][both] for r in ("candidate", "baseline"))
        return np.asarray(
            (ours - theirs) * (sums["n"][both] / sums["n"].mean() if self.pooled else 1)
        )

    def _counts(self) -> Counts:
        totals = {key: round(sums.sum()) for key, sums in self.sums.items()}
        ours = totals["candidate"], totals["candidate count"]
        if "baseline" not in totals:
            return Counts(*ours)
        theirs = totals["baseline"], totals["baseline count"]
        return Counts(*ours, *theirs, significance.exact_test(ours, theirs))


@dataclass(frozen=True)
class Census:
    """A figure of all the lists together. It describes these lists exactly, with no interval."""

    candidate: float
    baseline: float | None
    size: int

    def result(self, metric: Metric, alpha: float) -> MetricResult:
        reason = "It is exact for these lists, so there is no test."
        return MetricResult(self.candidate, self.baseline, users=self.size, reason=reason)

    def compare(
        self, claim: Claim, alpha: float, replicates: Sequence[Interval] = ()
    ) -> RuleResult:
        if self.baseline is None and not claim.absolute:
            return RuleResult(claim, "no evidence", reason=NO_BASELINE)
        margin = surplus(claim, lambda _: self.candidate, lambda _: self.baseline)({})
        baseline = None if self.baseline is None else Jackknife(self.baseline, 0, np.inf)
        exact = Jackknife(margin, 0, np.inf)
        found = decide(claim, interval_of(claim, exact, (margin, margin), baseline, self.size))
        # With no sampling error, a value right at a guardrail's limit is within it.
        at_limit = margin == 0 and found.value is not None and not claim.is_goal
        return replace(found, outcome="met") if at_limit else found
