"""How a slot's attention falls down the list: estimated where the log can tell, or else tested.

A curve's values are for a row that is in the log. Where deep slots are logged only when they are
scrolled to, that reach is counted apart.

- With the fields of `explore`, slots are compared on the items that were shuffled.
- With a `logging_policy`, each pair of slots is compared on the items that could be in both
  (Agarwal and others, 2019), and all slots must be linked in that way.
- With neither, it takes rewards over their propensity, on the items that were drawn in every slot.
  Slots that draw from different sets of one size cannot be told apart.

The curve is estimated again without each of ten groups of users. The jackknife of the lift under
those curves is added to the interval in quadrature. The p-values and bootstrap intervals of offline
metrics, which decide nothing, take the curve as exact. Where the log can test nothing, the interval
covers a flat curve, and the curve over the slot's number. A truth beyond them is not protected.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from evaluation.data.positions import LENGTH, MAX_SLOTS, count_slots, reach_of, slot_of
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.errors import DataError, Unavailable
from evaluation.policies.logged import AT_RANDOM, has_design
from evaluation.policies.policy import Policy, at_every_slot
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, jackknife_error, tabulated, whole_and_left_out
from evaluation.stats.intervals import Array, critical_value

# Each is another set of weights, for whatever rests on an estimated curve.
REPLICATES = 10
# A difference between slots matters if it is beyond chance at this level, and this large.
_CHECK_ALPHA, _MATERIAL = 0.001, 0.05
# The log rules out a flatter or a steeper curve at this one-sided level.
_SENSITIVITY_ALPHA = 0.05
_GROUP = "abgate: group"


@dataclass(frozen=True)
class Curve:
    """Attention by slot. An estimate has `replicates`: the same without each group of users.

    A given curve has `alternatives`: by their description, those that the log cannot rule out.
    `observed` is the log's own estimate, if it has one, and `refuted` says that the two disagree.
    """

    values: list[float]
    replicates: list[list[float]] = field(default_factory=list)
    alternatives: dict[str, list[float]] = field(default_factory=dict)
    observed: list[float] | None = None
    refuted: bool = False


def position_curve(logs: Table, logger: Policy | None, given: Sequence[float] | None) -> Curve:
    """The `given` curve, tested against the log, or else the log's own estimate."""
    slots = count_slots(logs)
    if logs.count(f"coalesce({slot_of(logs)}, -1) < 0") or (given and slots > len(given)):
        raise DataError(
            f"`position_bias` needs one value for each position in {logs.title}, and positions "
            "that are whole numbers from 0 or 1."
        )
    if given:
        return _tested(list(given), slots, estimate_curves(logs, logger, GROUPS))
    if isinstance(found := estimated_curve(logs, logger), Unavailable):
        raise DataError(
            f"The position bias cannot be estimated from {logs.title}: {found.reason} Give the "
            "curve instead, as in `position_bias: [1, 0.6, 0.4]`."
        )
    return found


def estimated_curve(logs: Table, logger: Policy | None) -> Curve | Unavailable:
    if isinstance(curves := estimate_curves(logs, logger, REPLICATES), Unavailable):
        return curves
    whole, *others = curves.tolist()
    return Curve(whole, others)


def estimate_curves(logs: Table, logger: Policy | None, groups: int) -> Array | Unavailable:
    """Estimate the curve on the whole log, and then without each group. The first slot has 1."""
    if not (logs.has("propensity") and count_slots(logs) <= MAX_SLOTS):
        return Unavailable(f"it needs propensities, and up to {MAX_SLOTS} positions.")
    with np.errstate(all="ignore"):
        exact = (has_design(logs) or (logger and logger.tables)) and count_slots(logs) > 1
        rates = _harvested(logs, logger, groups) if exact else _reweighted(logs, groups)
    if isinstance(rates, Unavailable):
        return rates
    if not (np.isfinite(rates) & (rates > 0)).all():
        return Unavailable(
            "it needs items that could have been in any of several positions, and rewards from "
            "several users in each."
        )
    return np.asarray(rates / rates[:, :1])


def _harvested(logs: Table, logger: Policy | None, groups: int) -> Array:
    """Compares two slots on items that could have been in both (Agarwal and others, 2019).

    The comparisons of all pairs are then reconciled as in the Bradley-Terry model.
    """
    wins = whole_and_left_out(_wins(logs, logger) if logger else _wins_at_random(logs), groups)
    rows = np.tile(reach_of(logs), (len(wins), 1))
    slots = rows.shape[1]
    # Each slot must lead to every other by a chain of wins.
    if not np.linalg.matrix_power((wins > 1e-9) | np.eye(slots, dtype=bool), slots).all():
        return np.full(rows.shape, np.nan)
    both, strength = wins + wins.transpose(0, 2, 1), np.ones(rows.shape)
    for _ in range(10_000):
        before = strength
        strength = wins.sum(axis=2) / (both / (before[:, :, None] + before[:, None])).sum(axis=2)
        strength /= strength[:, :1]
        if not abs(strength / before - 1).max() > 1e-13:
            break
    return np.asarray(strength / rows)


def _wins(logs: Table, logger: Policy) -> Array:
    """By group, slot and other slot: the rewards of items that could have been in the other.

    A reward counts by the lesser of its two probabilities over its own, so both slots see the same
    items.
    """
    slots, slot = count_slots(logs), slot_of(logs)
    rewarded = logs.where("reward != 0").with_columns({_GROUP: group_of(logs, GROUPS)}, "BIGINT")
    pairs = logs.engine.rows(f"""
        SELECT {sql.column(_GROUP)} AS part, abgate_slot, {slot} AS other,
            sum({row_weight(logs)} * reward * least(probability / propensity, 1))
        FROM {at_every_slot(rewarded, logs, logger).view} WHERE abgate_slot != {slot}
        GROUP BY part, abgate_slot, other""")
    return tabulated(pairs, GROUPS, slots, slots, 1)[..., 0]


def _wins_at_random(logs: Table) -> Array:
    """The same from the rows that `explore` shuffled, each of which could have been in any slot."""
    slots = count_slots(logs)
    found = logs.engine.rows(f"""
        SELECT {group_of(logs, GROUPS)} AS part, {slot_of(logs)} AS slot,
            least({LENGTH}, {slots}) - 1 AS last, sum({row_weight(logs)} * reward)
        FROM {logs.view} WHERE reward != 0 AND {AT_RANDOM} GROUP BY part, slot, last""")
    by_last = tabulated(found, GROUPS, slots, slots, 1)[..., 0]
    return np.asarray(by_last @ np.tri(slots) * (1 - np.eye(slots)))


def _reweighted(logs: Table, groups: int) -> Array | Unavailable:
    """Weighting by 1 / propensity gives each slot the same mix, if all draw from the same items.

    So only items that were drawn in every slot count, and the slots must have had as many.
    """
    slots, slot, times = count_slots(logs), slot_of(logs), row_weight(logs)
    drawn = logs.where("propensity <= 1 - 1e-6")
    everywhere = (
        f"SELECT item_id FROM {drawn.view} GROUP BY ALL HAVING count(DISTINCT {slot}) = {slots}"
    )
    found = logs.engine.rows(f"""
        SELECT part, slot, sum(weight * reward), sum(weight), sum(times) FROM (
            SELECT {group_of(logs, GROUPS)} AS part, {slot} AS slot, reward, {times} AS times,
                CASE WHEN item_id IN ({everywhere}) THEN {times} / propensity ELSE 0 END AS weight
            FROM {drawn.view})
        GROUP BY part, slot""")
    sums = tabulated(found, GROUPS, slots, 3)
    if fixed := np.flatnonzero(sums[..., 2].sum(axis=0) == 0).tolist():
        places = ", ".join(str(slot + 1) for slot in fixed)
        return Unavailable(f"production never explores in these slots of the list: {places}.")
    _, weights, rows = np.moveaxis(whole_and_left_out(sums), -1, 0)
    if slots_differ(np.log(weights / rows)):
        return Unavailable(
            "its slots draw from different sets of items, and only a `logging_policy` can tell "
            "which of them are comparable."
        )
    gains, weights, _ = np.moveaxis(whole_and_left_out(sums, groups), -1, 0)
    return np.asarray(gains / weights)


def slots_differ(logarithms: Array) -> bool:
    """Whether a figure, of the whole log and without each group, is unequal across the slots."""
    gaps = _centred(logarithms)
    chance = critical_value(GROUPS - 1, _CHECK_ALPHA / 2 / gaps.shape[1]) * jackknife_error(gaps)
    return bool((abs(gaps[0]) > np.maximum(chance, _MATERIAL)).any())


def _centred(by_slot: Array, weights: Array | None = None) -> Array:
    return np.asarray(by_slot - np.average(by_slot, axis=-1, weights=weights, keepdims=True))


def _tested(given: list[float], slots: int, estimates: Array | Unavailable) -> Curve:
    """Test a given curve, and find the flattest and the steepest that the log cannot rule out.

    At most, those are a flat one, and the curve over the slot's number.
    """
    logarithms = np.log(given) - np.log(max(given))
    directions = {"flatter": -logarithms, "steeper": -np.log(np.arange(len(given)) + 1)}
    reach = dict.fromkeys(directions, 1.0)
    observed, refuted = None, False
    if not isinstance(estimates, Unavailable) and slots > 1:
        gaps = np.log(estimates) - logarithms[:slots]
        observed, refuted = estimates[0].tolist(), slots_differ(gaps)
        reach = {name: _reach(gaps, each[:slots]) for name, each in directions.items()}
    alternatives = {
        f"a {name} curve": np.exp(logarithms + reach[name] * direction).tolist()
        for name, direction in directions.items()
        if reach[name] > 0 and direction[:slots].any()
    }
    return Curve(given, alternatives=alternatives, observed=observed, refuted=refuted)


def _reach(gaps: Array, direction: Array) -> float:
    """How far in that direction, from 0 to 1, the true curve may lie for all that the log shows."""
    precision = 1 / np.maximum(jackknife_error(_centred(gaps)), 1e-9) ** 2
    along = _centred(direction, precision)
    if not along.any():
        return 0.0
    slopes = gaps @ (precision * along) / (precision @ along**2)
    furthest = slopes[0] + critical_value(GROUPS - 1, _SENSITIVITY_ALPHA) * jackknife_error(slopes)
    return float(np.clip(furthest, 0, 1))
