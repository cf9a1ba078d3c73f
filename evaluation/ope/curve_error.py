"""Widens intervals by the error of an estimated position-bias curve.

The curve and a figure come from the same clicks, and may err together. So both are worked out
again without each group of users in turn, and the jackknife over the groups gives their joint
error. An interval is never made narrower.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from evaluation.ope import curves
from evaluation.ope.contest import Contest
from evaluation.ope.estimators import Weighting
from evaluation.ope.evaluate import Answer, Question, lack_of, possible_estimates
from evaluation.ope.ratios import span_of
from evaluation.results import Claim, Estimate, RuleResult
from evaluation.stats.intervals import (
    NO_SAMPLING_ERROR,
    TOO_FEW_USERS,
    Interval,
    critical_value,
    possible_range,
    within,
)


def widened(found: Interval, replicates: Sequence[Interval], alpha: float) -> Interval:
    figures = np.array([_figures(found), *map(_figures, replicates)], np.float64)
    if np.isnan(figures).any() or len(replicates) < 2:
        reason = found.reason or TOO_FEW_USERS
        return replace(found, lower=None, upper=None, reason=reason)
    (value, lower, upper), values, bounds = figures[0], figures[1:, :1], figures[1:, 1:]
    degrees = len(replicates) - 1
    low, high = value + (bounds - values).mean(axis=0)
    below, above = critical_value(degrees, alpha) * np.sqrt(degrees * bounds.var(axis=0))
    return replace(
        found, lower=float(min(lower, low - below)), upper=float(max(upper, high + above))
    )


def widened_rule(found: RuleResult, replicates: Sequence[RuleResult], alpha: float) -> RuleResult:
    if found.lower is None or found.upper is None:
        return found
    wide = widened(found, replicates, alpha)
    if wide.lower is None or wide.upper is None:
        return replace(wide, outcome="unsettled", detectable=None)
    added = max(found.lower - wide.lower, wide.upper - found.upper)
    return replace(
        wide,
        outcome=found.outcome if _settles(found.claim, wide) else "unsettled",
        detectable=found.detectable and found.detectable + added,
        spread=None,
    )


def widened_answer(
    found: Answer,
    question: Question,
    contest: Contest,
    answer_of: Callable[[Contest, Question], Answer],
) -> Answer:
    """Only the estimators that use an estimated curve are worked out again."""
    for weighting in dict.fromkeys(
        e.formula.weighting for e in (*question.estimators, question.deciding)
    ):
        affected = [
            each
            for each in question.estimators
            if each.formula.weighting == weighting and found.estimates[each.label].value is not None
        ]
        decides = question.deciding.formula.weighting == weighting
        if not ((replicates := _replicates(contest, weighting)) and (affected or decides)):
            continue
        again = replace(question, estimators=affected, alpha=NO_SAMPLING_ERROR)
        if not decides:
            again = replace(again, claims=[], deciding=affected[0], of_each_part=None)
        possible = (each for each in replicates if not lack_of(each, again.deciding))
        others = [answer_of(each, again) for each in possible]
        if len(others) < len(replicates):
            others = []
        estimates = {
            e.label: within(
                widened(
                    found.estimates[e.label], [o.estimates[e.label] for o in others], question.alpha
                ),
                possible_estimates(e, found.spans["reward"]),
            )
            for e in affected
        }
        found = replace(found, estimates=found.estimates | estimates)
        if decides:
            found = _with_wide_rules(found, others, question)
    return found


def _replicates(contest: Contest, weighting: Weighting) -> list[Contest]:
    curve = contest.setting.curve
    if weighting == "cascade":
        return [replace(contest, left_out=group) for group in range(curves.REPLICATES)]
    estimated = curve.replicates if curve and weighting == "examination" else []
    return [replace(contest.under(values), left_out=n) for n, values in enumerate(estimated)]


def _with_wide_rules(found: Answer, others: Sequence[Answer], question: Question) -> Answer:
    rules = [
        within(
            widened_rule(own, [other.comparisons[n] for other in others], question.alpha),
            possible_range(own.claim, span_of(own.claim, found.spans), own.baseline),
        )
        for n, own in enumerate(found.comparisons)
    ]
    if (claim := question.of_each_part) is None:
        return replace(found, comparisons=rules)
    slices = []
    for own in found.slices:
        same = [s.lift for o in others for s in o.slices if (s.by, s.value) == (own.by, own.value)]
        peers = sum(each.is_segment == own.is_segment for each in found.slices)
        lift = widened(own.lift, same, question.alpha / peers)
        lift = within(lift, possible_range(claim, span_of(claim, found.spans), None))
        slices.append(replace(own, lift=lift, harmed=own.harmed and _settles(claim, lift)))
    return replace(found, comparisons=rules, slices=slices)


def _figures(found: Estimate | RuleResult) -> tuple[float | None, ...]:
    return found.value, found.lower, found.upper


def _settles(claim: Claim, found: Estimate | RuleResult) -> bool:
    if found.lower is None or found.upper is None:
        return False
    return not found.lower <= claim.threshold <= found.upper
