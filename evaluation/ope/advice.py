"""Whether another estimator, or one more input, would settle a rule.

Each is judged from its weights and the metric's overall size. What the candidate would score under
it is never looked at, so following the advice does not pick a lucky estimator.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from evaluation.data.joins import ONE, Joined
from evaluation.data.positions import count_slots, has_lists, is_cut_short
from evaluation.data.tables import row_weight
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope.aggregates import summarise_weights
from evaluation.ope.click_models import curves
from evaluation.ope.click_models.base import ClickModel, Weighted
from evaluation.ope.click_models.position_based import PositionBased
from evaluation.ope.estimators import FORMULAS, ITEM_WISE
from evaluation.ope.inference import BEYOND_CHANCE, OPTIMISM
from evaluation.ope.scan import Scan, Summary, read
from evaluation.ope.summaries import sums_of
from evaluation.ope.weighing import Weighing
from evaluation.policies.policy import SAME_POLICY_TOLERANCE
from evaluation.results import Claim, Option, RuleResult
from evaluation.stats.clusters import Batch
from evaluation.stats.intervals import PSEUDO_OBSERVATIONS, Array

# An option is worth a change, or one more input, if it leaves at most this much of the width.
_WORTHWHILE = 0.75
# Those that subtract the mean, once support is verified.
_CENTRING = ("snips", "beta_ips", "dr", "sndr")


class Limits(NamedTuple):
    """What the checks ask of the deciding weights."""

    min_ess: float
    min_coverage: float


@dataclass(unsafe_hash=True)
class _Moments(Summary):
    """Of the gap between two policies' weights, and of the candidate's excess of mass over 1."""

    # The candidate's impressions, weight and mass, and the control's impressions and weight.
    weights: tuple[Joined | float, ...]
    widest: float = sums_of()
    # Of gap * gap, gap * excess, excess * excess and excess.
    totals: Array = sums_of(lambda: np.zeros(4))

    def columns(self) -> Iterable[object]:
        return self.weights

    def add(self, batch: Batch) -> None:
        ours, weight, mass, theirs, control = (read(batch, column) for column in self.weights)
        gap, excess = ours * weight - theirs * control, ours * (mass - 1)
        self.widest = max(self.widest, float(abs(gap).max()))
        self.totals += gap @ gap, gap @ excess, excess @ excess, excess.sum()

    def merge(self, other: Self) -> None:
        self.widest = max(self.widest, other.widest)
        self.totals += other.totals


class _Outlook:
    """How far a rule's bounds would lie from the estimate under some weights, once they are summed.

    `needs` are the inputs that the study would have to add.
    """

    def __init__(
        self, weighing: Weighing, claim: Claim, scan: Scan, model: ClickModel, weighted: Weighted
    ) -> None:
        self._weighing, self._claim, self._model, logs = weighing, claim, model, weighing.logs
        self._ours, control = weighted.values()
        ours = self._ours.impressions(logs) or ONE, self._ours.weight, self._ours.mass
        theirs = 0.0 if claim.absolute else control.impressions(logs) or 1.0, control.weight
        self._moments = scan.add(logs, _Moments((*ours, *theirs)))
        self._summary = summarise_weights(scan, logs, self._ours)
        times, value = row_weight(logs), sql.column(claim.metric)
        self._size, total, squares = logs.engine.row(f"""
            SELECT sum({times}), sum({times} * {value}), sum({times} * {value} * {value})
            FROM {logs.view}""")
        self._mean, self._square = total / self._size, squares / self._size

    def half_width(self, centred: bool = False, unverified: bool = False) -> float:
        """With the mean subtracted, or with missing mass at its most hindering, or plain."""
        (gaps, cross, excess, _), mean = self._moments.totals, self._mean
        low, high = self._weighing.metrics[self._claim.metric].span
        variance = gaps * self._square
        if unverified:
            b = min(high, low + OPTIMISM * (mean - low)) if self._claim.higher_is_better else high
            variance += excess * b**2 - 2 * cross * b * mean
        elif centred:
            variance -= gaps * mean**2
        # Pseudo-observations cost one bound only, where the weights are large on one side only.
        pull = PSEUDO_OBSERVATIONS * self._moments.widest * (high - low) / 2
        z = NormalDist().inv_cdf(1 - self._weighing.question.alpha)
        return float((z * math.sqrt(max(variance, 0)) + pull) / self._size)

    def is_sound(self, limits: Limits) -> bool:
        """Whether the checks would let these weights decide."""
        logs, (*_, squares, excess) = self._weighing.logs, self._moments.totals
        ess = self._summary.coverage(self._model.units(logs, self._ours, self._summary.rows)).ess
        noise = BEYOND_CHANCE * math.sqrt(squares) / self._size
        least, most = min(limits.min_coverage - 1, -noise), max(noise, SAME_POLICY_TOLERANCE)
        is_covered = ess >= limits.min_ess and least <= excess / self._size <= most
        return bool(is_covered) and not self._model.is_refuted(logs)


def best_option(
    weighing: Weighing, rules: list[RuleResult], limits: Limits, blocked: bool, distrusted: bool
) -> Option | None:
    """The deciding weights are `blocked` by their checks, or their click model is `distrusted`."""
    stuck = blocked or distrusted
    if not blocked:
        if any(rule.outcome == "missed" for rule in rules):
            return None
        rules = [r for r in rules if r.outcome == "unsettled" and (stuck or r.detectable)]
    if not (rules and rules[0].baseline) or rules[0].claim.ratio or (rules[0].note and not stuck):
        return None
    options = list(_options(weighing, rules[0], limits, stuck))
    best = present = None if stuck else options[0]
    # Those that ask for less come first.
    for option in sorted(options, key=lambda each: len(each.needs)):
        if best is None or option.reach < _WORTHWHILE * best.reach:
            best = option
    if best is None or best is present:
        return None
    return replace(best, present_reach=present.reach if present else None)


def _options(weighing: Weighing, rule: RuleResult, limits: Limits, stuck: bool) -> Iterator[Option]:
    """The study as it is comes first, unless its weights are `stuck`."""
    comparison, deciding, claim = weighing.comparison, weighing.question.deciding, rule.claim
    candidate, metric = comparison.candidate, weighing.metrics[claim.metric]
    verified = comparison.known_logger is not None
    support_input = "`logs.arms.policies`" if candidate.arm_weight else "a `logging_policy`"
    if candidate.parts and not candidate.tables:
        verified = candidate.unlogged_mass is not None
        support_input = "its policy's `unlogged_mass`"
    has_variate = metric.variate is not None
    verified |= has_variate
    # Verified support narrows only the bound that unlogged items move: a loser's, or a harm's.
    losing = (rule.value or 0) < claim.threshold and not (claim.absolute or stuck)
    is_unbounded_harm = not claim.higher_is_better and claim.unlogged_bound is None
    hindered = not verified and (losing or is_unbounded_harm)
    scale = 1.0 if claim.absolute else abs(rule.baseline or math.inf)

    scan, present = Scan(), [] if stuck else [(deciding.label, deciding.click_model, ())]
    outlooks = [
        (name, needs, _Outlook(weighing, claim, scan, model, weighted))
        for name, model, needs in (*present, *_other_click_models(weighing))
        if not isinstance(weighted := model.weigh(comparison), Unavailable)
    ]
    scan.run()
    for name, needs, outlook in outlooks:
        stays = name == deciding.label
        if not (stays or outlook.is_sound(limits)):
            continue
        centred = has_variate or (stays and verified and name in _CENTRING)
        yield Option(claim, name, needs, outlook.half_width(centred, hindered) / scale)
        if hindered:
            yield Option(claim, name, (*needs, support_input), outlook.half_width() / scale)
        if name == "ips" and not (verified and metric.is_dense):
            # A dense metric is centred as soon as support is known. Any other needs an estimator.
            centring, more = (
                "ips" if metric.is_dense else "beta_ips",
                () if verified else (support_input,),
            )
            yield Option(claim, centring, more, outlook.half_width(centred=True) / scale)


def _other_click_models(weighing: Weighing) -> Iterator[tuple[str, ClickModel, tuple[str, ...]]]:
    """The plainest estimator of each, the model as it would be, and the inputs that it needs."""
    logs, comparison, names = weighing.logs, weighing.comparison, ["ips", "mips"]
    if has_lists(logs) and count_slots(logs) > 1:
        stops = ITEM_WISE.is_refuted(logs)
        names += ["item_position"]
        # An item's weight is the mean of its prefixes', so `rips` helps only where that one fails.
        if stops or is_cut_short(logs) or logs.has("conditional_propensity"):
            names += ["rips"]
        names += ["cascade"] if stops else []
    for name in names:
        if (model := FORMULAS[name].click_model) == weighing.click_model:
            continue
        if comparison.curve or not model.uses_curve:
            yield name, model, ()
            continue
        found = curves.estimate_curves(logs, comparison.logger, curves.REPLICATES)
        if isinstance(found, Unavailable):
            curve = [(1 + slot) ** -0.5 for slot in range(count_slots(logs))]
            need = "your position curve as `logs.position_bias`"
        else:
            curve, need = found[0].tolist(), "`logs.position_bias: estimated`"
        yield name, PositionBased(curve=tuple(curve)), (need,)
