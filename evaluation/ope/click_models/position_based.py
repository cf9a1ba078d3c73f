"""The position-based click model: a reward is an item's appeal times its slot's attention."""

from dataclasses import dataclass, replace
from typing import Self

from evaluation.data.joins import Joined
from evaluation.data.positions import by_slot, over_request, reach_of, request_keys
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope.click_models.base import ClickModel, Weights, has_whole_lists
from evaluation.ope.click_models.curves import Curve
from evaluation.ope.comparison import Comparison
from evaluation.ope.support import overlap_of
from evaluation.policies.arms import CERTAIN
from evaluation.policies.marginals import by_attention
from evaluation.policies.policy import Policy, probability


@dataclass(frozen=True)
class PositionBased(ClickModel):
    """The attention that a policy gives an item, in any slot, over what production gave it.

    See Li and others (2018). With no `curve` of its own, it takes the study's.
    """

    curve: tuple[float, ...] = ()

    name = "examination"
    assumption = "A reward is the item's appeal times its position's weight on the given curve."
    uses_curve = True

    def weights(self, comparison: Comparison, policy: Policy) -> Weights | Unavailable:
        logs, logger = comparison.logs, comparison.known_logger
        curve = self.curve or (comparison.curve and comparison.curve.values)
        if not (curve and has_whole_lists(policy)):
            return Unavailable("It needs `logs.position_bias`, and a policy that is not a column.")
        reach = reach_of(logs)
        attention = [value * share for value, share in zip(curve, reach, strict=False)]
        here, policy = by_slot(logs, curve, "l.position"), by_attention(logs, policy, attention)
        if logger:
            logger = by_attention(logs, logger, attention)
            theirs = probability(logs, logger)
        else:
            theirs = Joined(f"({here} * {_showings(logs, reach)} / {sql.number(sum(attention))})")
        mean = sql.number(sum(attention) / sum(reach))
        weight, overlap = probability(logs, policy) / theirs, overlap_of(logs, policy, logger)
        return Weights.of(weight, overlap, lambda w: f"{w} * {here} / {mean}")

    def replicates(self, curve: Curve | None) -> list[Self]:
        curves = enumerate(curve.replicates if curve else ())
        return [replace(self, left_out=group, curve=tuple(values)) for group, values in curves]

    def alternatives(self, curve: Curve | None) -> dict[str, Self]:
        curves = curve.alternatives if curve else {}
        return {title: replace(self, curve=tuple(values)) for title, values in curves.items()}


def _showings(logs: Table, reach: list[float]) -> str:
    """SQL for how often the item is logged, if each slot that explores were like this row's.

    So each such slot gives an estimate of its own, and they are averaged. An item in a slot that
    is fixed for the request is measured there alone.
    """
    total = sql.number(sum(reach))
    if not logs.count(CERTAIN):
        return f"(l.propensity * {total})"
    own = by_slot(logs, reach, "l.position")
    fixed = f"CASE WHEN l.{CERTAIN} THEN {own} ELSE 0 END"
    same_item = f"OVER (PARTITION BY {sql.columns([*request_keys(logs), 'item_id'], 'l.')})"
    return f"""CASE WHEN l.{CERTAIN} THEN sum({fixed}) {same_item}
        WHEN sum({fixed}) {same_item} > 0 THEN {sql.number(1e300)}
        ELSE l.propensity * ({total} - sum({fixed}) {over_request(logs)}) END"""
