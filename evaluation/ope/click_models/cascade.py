"""The cascade click model: users read from the top, and may stop at a click or leave.

A slot is reached if the user has not left and has not stopped above it. That second factor differs
between policies, so each has a curve of its own. Where the log has the fields of `explore`, an
item's appeal is its rewards over the attention that it could expect. Elsewhere it is learnt from
every slot alike, under lists that production drew at random.

It is a model, and keen users who stop early look like users who leave. So the interval also covers
the case where that explains as much of the fall down the list as a variance in keenness of twice
its squared mean would.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from evaluation.data.joins import Joined
from evaluation.data.positions import (
    by_slot,
    count_slots,
    is_cut_short,
    over_list,
    reach_of,
    slot_of,
)
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.errors import Unavailable
from evaluation.ope.click_models import curves
from evaluation.ope.click_models.base import ClickModel, Weights, has_whole_lists
from evaluation.ope.click_models.position_based import own_curve
from evaluation.ope.click_models.stopping import stopping_in
from evaluation.ope.comparison import Comparison
from evaluation.ope.support import overlap_of
from evaluation.policies.arms import CERTAIN
from evaluation.policies.controls import FAVOURITE
from evaluation.policies.logged import AT_RANDOM, EXPLORED, has_design, logged_attention
from evaluation.policies.marginals import by_attention, share_of_attention
from evaluation.policies.policy import Policy, at_every_slot, with_value
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, tabulated, whole_and_left_out
from evaluation.stats.intervals import Array

# Users who differ in keenness look like users who leave, since the keen ones stop first. This is
# the most that is allowed for: the variance of keenness over its mean squared.
_KEENNESS = 2.0
_EXPECTED = "abgate: expected attention"
_NEEDS_BOTH_LISTS = Unavailable(
    "It needs the lists of both sides: a candidate that is not a column, and a `logging_policy`, "
    "`arms.policies` or `baseline.policy`."
)


class _Fit(NamedTuple):
    """`stop` is the probability that a click ends the visit. The others are by slot.

    `staying` is the share of users who would read a slot if no click stopped them. `exposure` is
    the attention that a row gets, and `presence` how often it is logged relative to any row of its
    slot: each for a row that was drawn, and for one that is production's favourite.
    """

    stop: float
    staying: Array
    exposure: Array
    presence: Array


@dataclass(frozen=True)
class Cascade(ClickModel):
    """If `patient`, it takes users to be as patient as the log allows.

    A replicate is fitted without the group of users that is `left_out`.
    """

    left_out: int | None = None
    patient: bool = False

    name = "cascade"
    assumption = (
        "Users read from the top, and an item affects those below it only by ending the visit."
    )
    is_item_wise = False
    has_exact_mass = False
    method = "counts an item wherever it was shown, by the chance that a user would read that far"
    credits_any_list = True
    needs_every_slot = True
    tolerated_gaps = 0.01

    def weights(self, comparison: Comparison, policy: Policy) -> Weights | Unavailable:
        logs = comparison.logs
        if not has_whole_lists(policy):
            return _NEEDS_BOTH_LISTS
        if isinstance(fit := self._fit(logs), Unavailable):
            return fit
        attention = self._attention(logs, fit, policy)
        total = sum(attention)
        shares, exposure = [each / total for each in attention], fit.exposure / total
        weight = share_of_attention(logs, policy, shares) / _expected(logs, exposure)
        scale, reach = float(exposure[:, 0].sum()), reach_of(logs)
        overlap = None
        # Support is checked under the model itself, and under none of its variants.
        if self == Cascade():
            attended = by_attention(logs, policy, shares)
            overlap = overlap_of(logs, attended, comparison.logger, scale=scale)
        if has_design(logs):
            to_mass = _of_row(logs, exposure / fit.presence / np.array(reach)[:, None])
            to_mass += f" * {over_list(logs, reach)} / {over_list(logs, shares)}"
        else:
            to_mass = _of_row(logs, _of_all_slots(exposure) / fit.presence)
        return Weights.of(weight, overlap, lambda w: f"{w} * {to_mass}")

    def replicates(self, curve: curves.Curve | None) -> list[Self]:
        return [replace(self, left_out=group) for group in range(curves.REPLICATES)]

    def alternatives(self, comparison: Comparison, column: str) -> dict[str, ClickModel]:
        return {"more patient users": replace(self, patient=True), **own_curve(comparison, column)}

    def _weights_of(self, comparison: Comparison, policy: Policy) -> Weights | Unavailable:
        """The model's error cancels only if both policies go through it, or all rows were drawn."""
        if policy.parts:
            return self.weights(comparison, policy)
        logger = comparison.logger
        if has_design(comparison.logs):
            return Weights()
        if policy.arm_weight or (not logger and comparison.logs.count(FAVOURITE)):
            return _NEEDS_BOTH_LISTS
        return self.weights(comparison, logger) if logger else Weights()

    def _fit(self, logs: Table) -> _Fit | Unavailable:
        if (stopping := stopping_in(logs)) is None or (
            logs.count(CERTAIN) and not has_design(logs)
        ):
            return Unavailable(
                "It needs every row of lists that have several slots, and a propensity below 1 in "
                "each. For a log with arms, give `arms.policies`."
            )
        by_group, short = _by_slot_and_kind(logs), is_cut_short(logs)
        rows, clicks, weights, gains = np.moveaxis(self._total(by_group), -1, 0)
        stop = float(stopping.probabilities(curves.REPLICATES)[self._place])
        with np.errstate(all="ignore"):
            sizes = whole_and_left_out(by_group).sum(axis=2)
            uneven = not (short or has_design(logs)) and curves.slots_differ(
                np.log(sizes[..., 2] / sizes[..., 0])
            )
            if uneven or not (gains.sum(axis=1) > 0).all():
                return Unavailable(
                    "It needs production to draw every slot from the same items, and clicks in "
                    "each."
                )
            rates = gains.sum(axis=1) / (weights[:1] if short else weights).sum(axis=1)
            drawn_rate, favoured_rate = np.nan_to_num(clicks / (rows[:1] if short else rows)).T
            reach = rows.sum(axis=1) / rows[0].sum()
            presence = rows / rows[:1] / reach[:, None] if short else np.ones(rows.shape)
        drawn = rates / rates[0]
        unstopped = _survival(stop * drawn_rate / drawn)
        staying = drawn / unstopped
        favoured = _attention_earning(favoured_rate, staying, stop)
        exposure = np.column_stack([drawn, favoured])
        if self.patient:
            staying = np.minimum(staying / unstopped**_KEENNESS, 1)
        return _Fit(stop, staying, exposure, np.where(presence > 0, presence, 1))

    def _attention(self, logs: Table, fit: _Fit, policy: Policy) -> list[float]:
        """The share of users who would reach each slot of the policy's lists."""
        whole, slots = Cascade()._fit(logs), len(fit.staying)
        assert isinstance(whole, _Fit), "A variant is asked for only if the model itself fits."
        rewarded = with_value(logs, _EXPECTED, _expected(logs, whole.exposure)).where("reward > 0")
        found = logs.engine.rows(f"""
            SELECT {group_of(logs, GROUPS)} AS part, {slot_of(logs)} AS slot,
                sum(probability / {sql.column(_EXPECTED)})
            FROM {at_every_slot(rewarded, logs, policy).view} GROUP BY part, slot""")
        requests = self._total(_by_slot_and_kind(logs))[0, :, 0].sum()
        appeal = self._total(tabulated(found, GROUPS, slots, 1))[:, 0] / requests
        reached: list[float] = (fit.staying * _survival(fit.stop * appeal)).tolist()
        return reached

    @property
    def _place(self) -> int:
        """Among the figures of the whole log, and then of the log without each group."""
        return 0 if self.left_out is None else 1 + self.left_out

    def _total(self, by_group: Array) -> Array:
        return np.asarray(whole_and_left_out(by_group, curves.REPLICATES)[self._place])


def _expected(logs: Table, exposure: Array) -> Joined:
    """The attention that a row's item could expect, or that the row stands for."""
    if has_design(logs):
        return logged_attention(logs, exposure[:, 1].tolist(), exposure[:, 0].tolist())
    return Joined(f"(l.propensity * {_of_row(logs, _of_all_slots(exposure))})")


def _of_all_slots(exposure: Array) -> Array:
    """Each slot gives an estimate of its own, so a row stands for a drawn item in all of them."""
    return np.asarray(exposure[:, 0].sum() * exposure / exposure[:, :1])


def _is_favoured(logs: Table) -> str:
    return f"NOT {EXPLORED}" if has_design(logs) else FAVOURITE


def _of_row(logs: Table, values: Array) -> str:
    """SQL for a row's value, from those by slot for a drawn row and for a favourite."""
    drawn, favoured = (by_slot(logs, each, "l.position") for each in values.T)
    return f"CASE WHEN {_is_favoured(logs)} THEN {favoured} ELSE {drawn} END"


def _by_slot_and_kind(logs: Table) -> Array:
    """Rows and clicks, by group, slot, and drawn or favoured.

    Both come again with a weight that gives every slot the same mix of items.
    """
    found = logs.engine.rows(f"""
        SELECT part, slot, favoured, count(*), sum(click), sum(weight), sum(click * weight) FROM (
            SELECT {group_of(logs, GROUPS)} AS part, {slot_of(logs)} AS slot,
                {f"{AT_RANDOM}::DOUBLE" if has_design(logs) else "1 / propensity"} AS weight,
                ({_is_favoured(logs)})::INT AS favoured, (reward > 0)::DOUBLE AS click
            FROM {logs.view})
        GROUP BY part, slot, favoured""")
    return tabulated(found, GROUPS, count_slots(logs), 2, 4)


def _survival(stops: Array) -> Array:
    """The probability of no stop above each slot."""
    return np.cumprod(np.append(1, 1 - np.clip(stops[:-1], 0, 0.99)))


def _attention_earning(rates: Array, staying: Array, stop: float) -> Array:
    """The attention of each slot in lists whose slots are clicked at those rates."""
    attention, unstopped = np.zeros(len(rates)), 1.0
    for slot, rate in enumerate(rates):
        attention[slot] = staying[slot] * unstopped
        unstopped *= 1 - min(stop * rate / attention[slot], 0.99)
    return attention
