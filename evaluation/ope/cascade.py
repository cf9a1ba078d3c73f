"""Users who read from the top, and may stop at a click or leave.

A slot is reached with the chance that the user has not left, times the chance of no stop above
it. That second factor differs between policies, so each has a curve of its own. An item's appeal
is learnt from every slot alike, under lists that production drew at random, so that items which it
ranks high are not measured on other users than the rest.
"""

from dataclasses import dataclass

import numpy as np

from evaluation.data.positions import by_slot, count_slots, is_cut_short, slot_of
from evaluation.data.tables import Table
from evaluation.errors import Unavailable
from evaluation.ope import curves
from evaluation.ope.contest import Contest
from evaluation.ope.stopping import stopping_in
from evaluation.policies.arms import CERTAIN
from evaluation.policies.controls import FAVOURITE
from evaluation.policies.policy import Policy, at_every_slot
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, tabulated, whole_and_left_out
from evaluation.stats.intervals import Array

# Users who differ in keenness look like users who leave, since the keen ones stop first. This is
# the most that is allowed for: the variance of keenness over its mean squared.
_KEENNESS = 2.0


@dataclass(frozen=True)
class Cascade:
    """`staying` is the share of users who would read a slot if no click stopped them.

    The others are by slot, for a row that was drawn and for one that is production's favourite.
    `exposure` is the attention that such a row stands for, and `presence` how often it is logged
    relative to any row of its slot.
    """

    contest: Contest
    stop: float
    staying: Array
    exposure: Array
    presence: Array

    def of_row(self, values: Array) -> str:
        logs = self.contest.logs
        drawn, favoured = (by_slot(logs, each, "l.position") for each in values.T)
        return f"CASE WHEN l.{FAVOURITE} THEN {favoured} ELSE {drawn} END"

    def attention(self, policy: Policy) -> list[float]:
        """The share of users who would reach each slot of the policy's lists."""
        logs, slots = self.contest.logs, len(self.staying)
        moved = at_every_slot(logs.where("reward > 0"), logs, policy)
        found = logs.engine.rows(f"""
            SELECT {group_of(logs, GROUPS)} AS part, abgate_slot, ({FAVOURITE})::INT AS favoured,
                {slot_of(logs)} AS other, sum(probability / propensity)
            FROM {moved.view} GROUP BY part, abgate_slot, favoured, other""")
        sums = _kept(self.contest, tabulated(found, GROUPS, slots, 2, slots, 1))[..., 0]
        requests = _kept(self.contest, _by_slot_and_kind(logs))[0, :, 0].sum()
        appeal = (sums / self.exposure[..., None]).sum(axis=(0, 1)) / requests
        reached: list[float] = (self.staying * _survival(self.stop * appeal)).tolist()
        return reached


def fit_cascade(contest: Contest) -> Cascade | Unavailable:
    logs = contest.logs
    if (stopping := stopping_in(logs)) is None or logs.count(CERTAIN):
        return Unavailable(
            "It needs every row of lists that have several slots, and a propensity below 1 in "
            "each. For a log with arms, give `arms.policies`."
        )
    by_group, short = _by_slot_and_kind(logs), is_cut_short(logs)
    rows, clicks, weights, gains = np.moveaxis(_kept(contest, by_group), -1, 0)
    stop = float(stopping.chances(curves.REPLICATES)[_row_of(contest)])
    with np.errstate(all="ignore"):
        sizes = whole_and_left_out(by_group).sum(axis=2)
        uneven = not short and curves.slots_differ(np.log(sizes[..., 2] / sizes[..., 0]))
        if uneven or not (gains.sum(axis=1) > 0).all():
            return Unavailable(
                "It needs production to draw every slot from the same items, and clicks in each."
            )
        rates = gains.sum(axis=1) / (weights[:1] if short else weights).sum(axis=1)
        drawn_rate, favoured_rate = np.nan_to_num(clicks / (rows[:1] if short else rows)).T
        reach = rows / rows[:1]
        presence = (
            reach / (rows.sum(axis=1) / rows[0].sum())[:, None] if short else np.ones(rows.shape)
        )
    drawn = rates / rates[0]
    unstopped = _survival(stop * drawn_rate / drawn)
    staying = drawn / unstopped
    favoured = _attention_earning(favoured_rate, staying, stop)
    exposure = drawn.sum() * np.column_stack([np.ones(len(drawn)), favoured / drawn])
    if contest.patient:
        staying = np.minimum(staying / unstopped**_KEENNESS, 1)
    return Cascade(contest, stop, staying, exposure, np.where(presence > 0, presence, 1))


def _by_slot_and_kind(logs: Table) -> Array:
    """Rows and clicks, and both over their propensity: by group, slot, and drawn or favoured."""
    found = logs.engine.rows(f"""
        SELECT part, slot, favoured, count(*), sum(click), sum(weight), sum(click * weight) FROM (
            SELECT {group_of(logs, GROUPS)} AS part, {slot_of(logs)} AS slot,
                1 / propensity AS weight,
                ({FAVOURITE})::INT AS favoured, (reward > 0)::DOUBLE AS click FROM {logs.view})
        GROUP BY part, slot, favoured""")
    return tabulated(found, GROUPS, count_slots(logs), 2, 4)


def _row_of(contest: Contest) -> int:
    return 0 if contest.left_out is None else 1 + contest.left_out


def _kept(contest: Contest, by_group: Array) -> Array:
    return np.asarray(whole_and_left_out(by_group, curves.REPLICATES)[_row_of(contest)])


def _survival(stops: Array) -> Array:
    """The chance of no stop above each slot."""
    return np.cumprod(np.append(1, 1 - np.clip(stops[:-1], 0, 0.99)))


def _attention_earning(rates: Array, staying: Array, stop: float) -> Array:
    """The attention of each slot in lists whose slots are clicked at those rates."""
    attention, unstopped = np.zeros(len(rates)), 1.0
    for slot, rate in enumerate(rates):
        attention[slot] = staying[slot] * unstopped
        unstopped *= 1 - min(stop * rate / attention[slot], 0.99)
    return attention
