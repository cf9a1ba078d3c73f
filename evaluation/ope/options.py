"""Whether another estimator, or one more input, would settle a rule.

Each is judged from its weights and the metric's overall size. What the candidate would score under
it is never looked at, so following the advice does not pick a lucky estimator.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist

from evaluation.data.positions import count_slots, has_lists, is_cut_short
from evaluation.data.tables import row_weight
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope import curves
from evaluation.ope.contest import Contest
from evaluation.ope.coverage import SAME_POLICY_TOLERANCE
from evaluation.ope.doubts import ignores_stopping
from evaluation.ope.estimators import FORMULAS, Weighting
from evaluation.ope.evaluate import Answer, Question
from evaluation.ope.rule import OPTIMISM
from evaluation.ope.weighted import Weighted, weigh
from evaluation.results import Option, RuleResult
from evaluation.stats.intervals import PSEUDO_OBSERVATIONS

# An option is worth a change, or one more input, if it leaves at most this much of the width.
_WORTHWHILE = 0.75
_CHANCE_ERRORS = 3.3


@dataclass(frozen=True)
class Limits:
    """What the checks ask of the deciding weights."""

    min_ess: float
    min_coverage: float


@dataclass(frozen=True)
class _Outlook:
    """How far each bound would lie from the estimate, in the metric's units.

    `optimistic` is the upper one where support is not verified, and `centred` is either one for an
    estimator that subtracts the mean.
    """

    reach: float
    optimistic: float
    centred: float
    covered: bool


def best_option(
    contest: Contest, question: Question, answer: Answer, limits: Limits, blocked: bool
) -> Option | None:
    """`blocked` says that the deciding weights failed their checks."""
    stuck, rules = blocked or answer.doubted, answer.comparisons
    if not blocked:
        missed = any(rule.outcome == "missed" for rule in rules)
        rules = [
            r for r in rules if r.outcome == "unsettled" and (stuck or r.detectable) and not missed
        ]
    if not (rules and rules[0].baseline) or rules[0].claim.ratio or rules[0].note:
        return None
    options = list(_options(contest, question, answer, rules[0], limits, stuck))
    best = present = None if stuck else options[0]
    # Those that ask for less come first.
    for option in sorted(options, key=lambda each: len(each.needs)):
        if best is None or option.reach < _WORTHWHILE * best.reach:
            best = option
    if best is None or best is present:
        return None
    return replace(best, present_reach=present.reach if present else None)


def _options(
    contest: Contest,
    question: Question,
    answer: Answer,
    rule: RuleResult,
    limits: Limits,
    stuck: bool,
) -> Iterator[Option]:
    """The study as it is comes first, unless its weights are `stuck`."""
    deciding, logger, claim = question.deciding, contest.setting.logger, rule.claim
    verified = bool(logger and logger.tables)
    logger_input = "`logs.arms.policies`" if contest.candidate.times else "a `logging_policy`"
    if (policy := contest.candidate.policy) and not policy.tables:
        verified, logger_input = policy.unlogged_mass is not None, "its policy's `unlogged_mass`"
    verified |= answer.dense.get(claim.metric, False)
    # Verified support narrows only the bound that unlogged items move: a loser's, or a harm's.
    losing = (rule.value or 0) < claim.threshold and not (claim.absolute or stuck)
    hindered = not verified and (
        losing or not (claim.higher_is_better or claim.unlogged_bound is not None)
    )
    scale = 1.0 if claim.absolute else abs(rule.baseline or math.inf)
    present = [] if stuck else [(deciding.label, contest, ())]
    for name, trial, needs in (*present, *_other_weightings(contest, deciding.formula.weighting)):
        stays = name == deciding.label
        weighting = deciding.formula.weighting if stays else FORMULAS[name].weighting
        if isinstance(weighted := weigh(trial, weighting), Unavailable):
            continue
        outlook = _outlook(weighted, rule, answer, question.alpha, limits)
        if not stays and (not outlook.covered or ignores_stopping(trial, weighting)):
            continue
        centres = stays and verified and name in ("snips", "beta_ips", "dr", "sndr")
        centres |= answer.dense.get(claim.metric, False)
        reach = outlook.optimistic if hindered else outlook.centred if centres else outlook.reach
        yield Option(claim, name, needs, reach / scale)
        if hindered:
            yield Option(claim, name, (*needs, logger_input), outlook.reach / scale)
        if name == "ips" and not (verified and claim.metric in answer.dense):
            # A dense metric is centred as soon as support is known. Any other needs an estimator.
            centring = "ips" if claim.metric in answer.dense else "beta_ips"
            yield Option(
                claim, centring, () if verified else (logger_input,), outlook.centred / scale
            )


def _other_weightings(
    contest: Contest, present: Weighting
) -> Iterator[tuple[str, Contest, tuple[str, ...]]]:
    """The plainest estimator of each, with the contest as it would be and what that needs."""
    logs = contest.logs
    names = ["ips", "mips"]
    if has_lists(logs) and count_slots(logs) > 1:
        stops = ignores_stopping(contest, "item")
        names += ["item_position"]
        # An item's weight is the mean of its prefixes', so `rips` helps only where that one fails.
        if stops or is_cut_short(logs) or logs.has("conditional_propensity"):
            names += ["rips"]
        names += ["cascade"] if stops else []
    for name in (each for each in names if FORMULAS[each].weighting != present):
        if name != "item_position" or contest.setting.curve:
            yield name, contest, ()
        elif not isinstance(
            found := curves.estimate_curves(logs, contest.setting.logger, curves.REPLICATES),
            Unavailable,
        ):
            yield name, contest.under(found[0].tolist()), ("`logs.position_bias: estimated`",)
        else:
            usual = [(1 + slot) ** -0.5 for slot in range(count_slots(logs))]
            yield name, contest.under(usual), ("your position curve as `logs.position_bias`",)


def _outlook(
    weighted: Weighted, rule: RuleResult, answer: Answer, alpha: float, limits: Limits
) -> _Outlook:
    rows, claim, times = weighted.rows, rule.claim, row_weight(weighted.rows)
    own = f"{times} * {weighted.times('candidate')}"
    ours = f"{own} * {weighted.weight('candidate')}"
    theirs = (
        "0"
        if claim.absolute
        else f"{times} * {weighted.times('control')} * {weighted.weight('control')}"
    )
    size, count, mean, square, gaps, cross, excess, widest, total, squares, mass = (
        rows.engine.row(f"""
        SELECT sum(times), count(*) FILTER (own > 0), sum(times * value),
            sum(times * value * value), sum(gap * gap), sum(gap * excess), sum(excess * excess),
            max(abs(gap)), sum(ours), sum(ours * ours), sum(excess)
        FROM (SELECT {times} AS times, {own} AS own, {sql.column(claim.metric)} AS value,
                {ours} AS ours,
                {ours} - {theirs} AS gap, {own} * ({weighted.mass("candidate")} - 1) AS excess
            FROM {rows.view})""")
    )
    mean, square, (low, high) = mean / size, square / size, answer.spans[claim.metric]
    anchor = min(high, low + OPTIMISM * (mean - low)) if claim.higher_is_better else high
    # Padding costs the bound on one side only, where the weights are large on one side only.
    z, padding = NormalDist().inv_cdf(1 - alpha), PSEUDO_OBSERVATIONS * widest * (high - low) / 2

    def reach(variance: float) -> float:
        return float((z * math.sqrt(max(variance, 0)) + padding) / size)

    ess = total**2 / squares * weighted.units("candidate", count) / count if squares else 0.0
    chance = _CHANCE_ERRORS * math.sqrt(excess) / size
    sound = (
        min(limits.min_coverage - 1, -chance) <= mass / size <= max(chance, SAME_POLICY_TOLERANCE)
    )
    return _Outlook(
        reach=reach(gaps * square),
        optimistic=reach(gaps * square - 2 * cross * anchor * mean + excess * anchor**2),
        centred=reach(gaps * (square - mean**2)),
        covered=ess >= limits.min_ess and sound,
    )
