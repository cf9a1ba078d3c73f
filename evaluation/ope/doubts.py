"""Unsettles a rule whose outcome rests on an assumption that the log does not bear out."""

from collections.abc import Callable
from dataclasses import replace

from evaluation.ope.contest import Contest
from evaluation.ope.estimators import Weighting
from evaluation.ope.evaluate import Answer, Question
from evaluation.ope.stopping import stopping_in
from evaluation.ope.weightings import SCHEMES
from evaluation.results import RuleResult
from evaluation.stats.intervals import NO_SAMPLING_ERROR

_SETTLED = ("met", "missed")


def ignores_stopping(contest: Contest, weighting: Weighting) -> bool:
    stopping = stopping_in(contest.logs) if SCHEMES[weighting].item_wise else None
    return stopping is not None and stopping.is_shown


def doubted_answer(
    found: Answer,
    question: Question,
    contest: Contest,
    answer_of: Callable[[Contest, Question], Answer],
) -> Answer:
    weighting, rules = question.deciding.formula.weighting, found.comparisons
    if ignores_stopping(contest, weighting):
        reason = (
            "Users stop at a click, so a slot's reward depends on the items above it. "
            f"{question.deciding.label} takes no account of that, so it cannot settle a rule."
        )
        rules = [rule if rule.reason else _unsettled(rule, reason) for rule in rules]
        slices = [replace(each, harmed=False) for each in found.slices]
        return replace(found, comparisons=rules, slices=slices, doubted=True)
    again = replace(question, estimators=[], of_each_part=None, alpha=NO_SAMPLING_ERROR)
    for description, other in _alternatives(contest, weighting).items():
        if any(rule.outcome in _SETTLED for rule in rules):
            moved = zip(rules, answer_of(other, again).comparisons, strict=True)
            rules = [_held_to(rule, under_other, description) for rule, under_other in moved]
    return replace(found, comparisons=rules, doubted=rules != found.comparisons)


def _alternatives(contest: Contest, weighting: Weighting) -> dict[str, Contest]:
    curve = contest.setting.curve
    if weighting == "cascade":
        return {"more patient users": replace(contest, patient=True)}
    doubts = curve.doubts if curve and weighting == "examination" else {}
    return {description: contest.under(values) for description, values in doubts.items()}


def _held_to(rule: RuleResult, other: RuleResult, description: str) -> RuleResult:
    """The interval moves with the estimate, and must stay on its side of the threshold."""
    if rule.outcome not in _SETTLED or rule.value is None:
        return rule
    threshold = rule.claim.threshold
    nearest = rule.lower if rule.value > threshold else rule.upper
    if nearest is not None and other.value is not None:
        moved = nearest + other.value - rule.value
        if (moved - threshold) * (rule.value - threshold) > 0:
            return rule
    reason = f"That would settle it, but not with {description}, which the log cannot rule out."
    return _unsettled(rule, reason)


def _unsettled(rule: RuleResult, reason: str) -> RuleResult:
    return replace(rule, outcome="unsettled", detectable=None, reason=reason)
