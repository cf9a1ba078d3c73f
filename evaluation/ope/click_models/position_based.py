"""The position-based click model: a reward is an item's appeal times its slot's attention.

Without production's policy, each slot that explores gives an estimate and they are averaged. An
item in a slot that never explores is measured there alone.
"""

from dataclasses import dataclass, replace
from typing import Self

from evaluation.data.joins import Joined
from evaluation.data.positions import (
    by_slot,
    count_slots,
    over_list,
    over_request,
    reach_of,
    request_keys,
)
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope.click_models.base import ClickModel, Weights, has_whole_lists
from evaluation.ope.click_models.curves import Curve, estimated_curve
from evaluation.ope.click_models.trust import trust_bias
from evaluation.ope.comparison import Comparison
from evaluation.ope.support import overlap_of
from evaluation.policies.arms import CERTAIN
from evaluation.policies.logged import has_design, logged_attention
from evaluation.policies.marginals import by_attention, share_of_attention
from evaluation.policies.policy import Policy


@dataclass(frozen=True)
class PositionBased(ClickModel):
    """The attention that a policy gives an item, in any slot, over what production gave it.

    See Li and others (2018). With no `curve` of its own, it takes the study's. With `blind`,
    that much of each slot's reward goes to whatever item is there.
    """

    curve: tuple[float, ...] = ()
    blind: tuple[float, ...] = ()

    name = "examination"
    assumption = "A reward is the item's appeal times its position's weight on one curve."
    method = "counts an item wherever it was shown, by the attention that the candidate gives it"
    credits_any_list = True
    uses_curve = True

    def weights(self, comparison: Comparison, policy: Policy) -> Weights | Unavailable:
        logs, logger = comparison.logs, comparison.known_logger
        curve = self.curve or (comparison.curve and comparison.curve.values)
        if not (curve and has_whole_lists(policy)):
            return Unavailable(
                "It needs a policy that is not a column, and `logs.position_bias` unless the log "
                "can tell that."
            )
        reach = reach_of(logs)
        attention = [value * share for value, share in zip(curve, reach, strict=False)]
        shares, here = [a / sum(attention) for a in attention], by_slot(logs, curve, "l.position")
        if logger:
            theirs = share_of_attention(logs, logger, shares)
        elif has_design(logs):
            theirs = logged_attention(logs, shares, shares)
        else:
            theirs = Joined(f"({here} * {_showings(logs, reach)} / {sql.number(sum(attention))})")
        mean = f"({over_list(logs, attention)} / {over_list(logs, reach)})"
        weight, overlap = share_of_attention(logs, policy, shares) / theirs, None
        # Support is checked under the study's curve alone.
        if not self.curve:
            logger = logger and by_attention(logs, logger, shares)
            overlap = overlap_of(logs, by_attention(logs, policy, shares), logger)
        return Weights.of(weight, overlap, lambda w: f"{w} * {here} / {mean}")

    def replicates(self, curve: Curve | None) -> list[Self]:
        return [replace(self, curve=tuple(each)) for each in (curve.replicates if curve else ())]

    def alternatives(self, comparison: Comparison, column: str) -> dict[str, ClickModel]:
        curves = comparison.curve.alternatives if comparison.curve else {}
        others = {title: PositionBased(tuple(values)) for title, values in curves.items()}
        if own := own_curve(comparison, column):
            return {**others, **own}
        logs, curve = comparison.logs, comparison.curve
        is_amount = not logs.count(f"{sql.column(column)} < 0")
        if curve and is_amount and (affine := trust_bias(logs, curve.values, column)):
            others["users who trust some positions more, whatever is there"] = PositionBased(
                *affine
            )
        return {**others}

    def blind_reward(self, logs: Table) -> str | None:
        return by_slot(logs, self.blind, "l.position") if self.blind else None


def own_curve(comparison: Comparison, column: str) -> dict[str, ClickModel]:
    """For a metric that can occur without a reward, and so need not fall down a list as that does.

    If the log cannot tell its curve, that may be flat.
    """
    logs, name = comparison.logs, sql.column(column)
    if column == "reward" or not logs.count(f"reward = 0 AND {name} != 0"):
        return {}
    as_reward = logs.with_columns({"reward": f"abs({name})"})
    found = estimated_curve(as_reward, comparison.logger)
    curve = [1.0] * count_slots(logs) if isinstance(found, Unavailable) else found.values
    return {f"{column} having a position curve of its own": PositionBased(tuple(curve))}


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
