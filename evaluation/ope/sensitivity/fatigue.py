"""Fatigue: each showing of an item may change what it earns from that user the next time.

A logged reward is that of an item as often as production had shown it, and a policy that repeats
itself more would earn less. The model is a decay of exp(-rate) for each earlier showing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evaluation.data.groupings import MAX_GROUPS, by_period
from evaluation.data.joins import ONE
from evaluation.data.positions import is_sampled, slot_of
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.ope.comparison import Comparison
from evaluation.ope.inference import Rule
from evaluation.ope.sensitivity.alternatives import LEAST_GROUPS, Alternative, Effect, rescaled
from evaluation.ope.sensitivity.choices import choices, in_sample, sample_of_users, visit_of
from evaluation.policies.policy import Policy
from evaluation.results import Interval, Span
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, tabulated
from evaluation.stats.intervals import Array

# A rate that the log does not show is taken to be no larger than this.
_UNSEEN_RATE = 0.05
# Those that are tried, densest near 0.
_RATES = np.sinh(np.linspace(-3, 4, 71)) / 20
_MOST_SHOWINGS, _ROWS_FOR_RATE = 100, 500_000
_IN_TURN = "user_id IS NOT NULL AND timestamp IS NOT NULL"


@dataclass(frozen=True)
class _Repeats:
    """A policy's choices for some users: how often it had shown each before, and the log had.

    `rows` and `earned` are by user.
    """

    user: Array
    mass: Array
    own: Array
    logged: Array
    rows: Array
    earned: Array

    def factor(self, rate: float) -> float:
        """What the policy would earn after its own repeats, over what it earns after the log's."""

        def appeal(showings: Array) -> Array:
            # A gain from repeats is taken to level off, or it would have no end.
            change = np.expm1(np.minimum(-rate * showings, 1))
            return self.rows + np.bincount(self.user, self.mass * change, len(self.rows))

        own, logged = (np.maximum(appeal(each), 1e-9) for each in (self.own, self.logged))
        return float(np.average(own / logged, weights=self.earned))


def fatigue(found: Interval, rule: Rule, comparison: Comparison) -> Iterator[Alternative]:
    """The bounds after each policy's own repeats, at the rate that the log shows."""
    logs, column = comparison.logs, rule.claim.metric
    if rule.claim.ratio or rule.span[0] < 0 or is_sampled(logs):
        return
    if not (logs.has("user_id") and logs.has("timestamp")):
        return
    both = [_repeats(logs, each, column) for each in (comparison.candidate, comparison.control)]
    if not any(both):
        return
    rate = logs.engine.once(("fatigue", logs.view, column), lambda: _rate(logs, column))

    def factors(strength: float) -> Span:
        ours, theirs = (each.factor(strength) if each else 1.0 for each in both)
        return ours, theirs

    change = f"{abs(np.expm1(-rate.value)):.0%} {'less' if rate.value > 0 else 'more'}"
    yield Alternative(
        f"items that earn {change if rate.is_shown(rule.alpha) else 'less or more'} each time that "
        "a user sees them again",
        rescaled(found, rule, factors, rate, _UNSEEN_RATE),
        "The two policies would not repeat items as often as the log did. Log more days, to show "
        "what a repeat costs, or give the candidate's choices after its own rule against repeats.",
    )


def _rate(logs: Table, column: str) -> Effect:
    """Fit the decay by conditional likelihood, so that each item is held against itself.

    Given how often a user saw an item, decay moves its rewards towards the first showings. Rewards
    are relative to their slot and their day, whose level is fitted with the rate.
    """
    period, rows = by_period(logs), logs.where(f"{_IN_TURN} AND {in_sample(logs, _ROWS_FOR_RATE)}")
    pair, most = "PARTITION BY user_id, item_id", _MOST_SHOWINGS
    in_turn = f"OVER ({pair} ORDER BY timestamp)"
    # Showings at one time share their places, so that the order of the rows changes nothing.
    showings = logs.engine.store(f"""
        SELECT {group_of(logs, GROUPS)} AS part, {period.index.value if period else 0} AS day,
            {slot_of(logs)} AS slot, {sql.column(column)} AS earned,
            rank() {in_turn} + count(*) {in_turn} - 2 AS halves,
            least(count(*) OVER ({pair}), {most}) AS times
        FROM {rows.view}""")
    relative = f"""
        SELECT s.*, coalesce(earned / nullif(level, 0), 0) AS r FROM {showings} s
        JOIN (SELECT slot, avg(earned) AS level FROM {showings} GROUP BY slot) c
            ON s.slot IS NOT DISTINCT FROM c.slot
        WHERE halves < {2 * most - 1}"""
    by_day = f"SELECT day, halves, count(*), sum(r) FROM ({relative}) GROUP BY day, halves"
    sizes, totals = np.moveaxis(tabulated(logs.engine.rows(by_day), MAX_GROUPS, 2 * most, 2), 2, 0)
    found = logs.engine.rows(f"""
        SELECT part, day, times - 1, sum(r), sum(r * halves) / 2 FROM ({relative})
        WHERE times > 1 AND r > 0 GROUP BY part, day, times""")
    earned, placed = np.moveaxis(tabulated(found, GROUPS, MAX_GROUPS, most, 2), 3, 0)
    if np.count_nonzero(earned.sum(axis=(1, 2))) < LEAST_GROUPS:
        return Effect()
    decays = np.exp(-np.outer(_RATES, np.arange(2 * most) / 2))
    scales = decays @ sizes.T / np.maximum(totals.sum(axis=1), 1e-12) * totals.any(axis=1)
    scales /= (scales @ totals.sum(axis=1))[:, None]
    expected = (decays[:, ::2] * np.arange(most)).cumsum(axis=1) / decays[:, ::2].cumsum(axis=1)
    # The score of the likelihood, by rate and group of users. It rises through 0 at the estimate.
    scores = np.einsum("gdr,rd->rg", placed.sum(axis=2)[..., None] - earned @ expected.T, scales)
    total, errors = scores.sum(axis=1), np.sqrt(GROUPS) * scores.std(axis=1, ddof=1)
    if not (crossings := np.flatnonzero((total[:-1] < 0) & (total[1:] >= 0))).size:
        return Effect(_RATES[-1], 0.0) if (total < -3 * errors).all() else Effect()
    at = crossings[abs(_RATES[crossings]).argmin()]
    slope = (total[at + 1] - total[at]) / (_RATES[at + 1] - _RATES[at])
    return Effect(_RATES[at] - total[at] / slope, errors[at] / slope)


def _repeats(logs: Table, policy: Policy, column: str) -> _Repeats | None:
    """None for the log's own choices, and where no user who earned anything came twice."""
    if not policy.parts:
        return None
    rows, times = sample_of_users(logs).where(_IN_TURN), policy.arm_weight or ONE.value
    visit, engine = visit_of(logs), logs.engine
    users = engine.store(f"""
        SELECT user_id AS visitor, size, earned, row_number() OVER (ORDER BY user_id) - 1 AS place,
            visits
        FROM (SELECT user_id, sum({times}) AS size, sum({times} * {sql.column(column)}) AS earned,
                count(DISTINCT {visit}) AS visits
            FROM {rows.view} l GROUP BY user_id)
        WHERE earned > 0""")
    returning = rows.where(f"user_id IN (SELECT visitor FROM {users} WHERE visits > 1)").stored()
    if not returning.count():
        return None
    so_far = "OVER (PARTITION BY visitor, item ORDER BY at_time, visit)"
    # Stored, since the control's serves every candidate.
    repeated = engine.store(f"""
        SELECT place, mass::DOUBLE AS mass, own_before, seen_before::DOUBLE AS seen_before FROM (
            SELECT visitor, mass, sum(own) {so_far} - own AS own_before,
                sum(seen) {so_far} - seen AS seen_before
            FROM {choices(returning, policy)})
        JOIN {users} USING (visitor) WHERE mass > 0 AND own_before + seen_before > 0""")
    shown = engine.arrays(f"SELECT * FROM {repeated}")
    totals = engine.arrays(f"SELECT size::DOUBLE AS size, earned FROM {users} ORDER BY place")
    return _Repeats(*shown.values(), *totals.values()) if len(shown["mass"]) else None
