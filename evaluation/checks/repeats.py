"""Whether a candidate is credited with fresh items that it would go on to repeat.

A logged reward is that of an item as often as production had shown it. If repeats lose appeal, a
policy that repeats its items more than production repeated them earns less than its estimate.
"""

from collections.abc import Iterator

import numpy as np

from evaluation.checks.check import Check
from evaluation.checks.observations import Observation
from evaluation.data.joins import ONE
from evaluation.data.positions import slot_of
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.errors import Unavailable
from evaluation.ope.comparison import Comparison, Role
from evaluation.ope.estimators import ITEM_WISE
from evaluation.policies.policy import chance_in
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, jackknife_error, tabulated, whole_and_left_out
from evaluation.stats.intervals import critical_value

_ALPHA = 0.01
# The least loss of appeal, and the least share of further repeats, that are worth a warning.
_FADING, _MORE_REPEATS = 0.1, 0.02
# Users are sampled down to about this many rows, for each of the two questions.
_ROWS_FOR_FADING, _ROWS_FOR_REPEATS = 1_000_000, 50_000
# An item that is less likely than this is seldom repeated, and a key has at most 100 that are not.
_LIKELY = 0.01

REPEATS_KEEP_APPEAL = Check(
    "repeats_keep_appeal",
    "warning",
    "Give the candidate's choices as they would be after its own rule against repeats, and run "
    "the A/B test for long enough that users come back.",
)


def profile_repeats(comparison: Comparison) -> Iterator[Observation]:
    logs = comparison.logs
    if not (logs.has("user_id") and logs.has("timestamp")):
        return
    if (fading := _fading(_some_users(logs, _ROWS_FOR_FADING))) is None:
        yield Observation(REPEATS_KEEP_APPEAL, 0, "Repeats are not shown to lose their appeal.")
        return
    more = _further_repeats(comparison, "candidate") - _further_repeats(comparison, "control")
    statement = f"An item that a user has seen before earns {fading:.0%} less" + (
        f", and the candidate would repeat more than this log shows (in {more:.0%} more of the "
        "pairs of a user's visits). Its estimate takes those repeats as fresh, so it is too high."
        if more > _MORE_REPEATS
        else ", but the candidate would not repeat more than its control."
    )
    yield Observation(REPEATS_KEEP_APPEAL, more > _MORE_REPEATS, statement)


def _some_users(logs: Table, rows: int) -> Table:
    every = -(-logs.count() // rows)
    sampled = f"hash('sample ' || user_id::VARCHAR) % {every} = 0" if every > 1 else "true"
    return logs.where(f"user_id IS NOT NULL AND timestamp IS NOT NULL AND {sampled}")


def _fading(logs: Table) -> float | None:
    """The share of its reward that an item loses after its first showing to a user, if shown.

    Only items that were shown again count, each against itself. A reward is taken relative to its
    day and slot, so that a slow week or a lower slot is not mistaken for it.
    """
    read = ["user_id", "request_id", "item_id", "position", "timestamp", "reward"]
    types = logs.types_of(filter(logs.has, [*read, "sampling_weight"]))
    # Stored, since the query reads these few rows three times.
    logs = logs.derived(f"SELECT {sql.columns(types)} FROM {logs.view}", types).stored()
    times, cell = row_weight(logs), f"timestamp::DATE AS day, {slot_of(logs)} AS slot"
    found = logs.engine.rows(f"""
        WITH levels AS (
            SELECT {cell}, sum({times}) AS size, sum({times} * abs(reward)) AS total
            FROM {logs.view} GROUP BY day, slot),
        repeated AS (
            SELECT user_id, item_id, min(timestamp) AS opened FROM {logs.view}
            GROUP BY user_id, item_id HAVING min(timestamp) < max(timestamp)),
        showings AS (
            SELECT {group_of(logs, GROUPS)} AS part, user_id, item_id, reward, {cell},
                timestamp = opened AS is_fresh
            FROM {logs.view} JOIN repeated USING (user_id, item_id))
        SELECT part, sum(fresh), sum(again), sum(pow(fresh - again, 2)) FROM (
            SELECT part, avg(earned) FILTER (is_fresh) AS fresh,
                avg(earned) FILTER (NOT is_fresh) AS again
            FROM (SELECT s.*, coalesce(reward * size / nullif(total, 0), 0) AS earned
                FROM showings s
                JOIN levels c ON s.day = c.day AND s.slot IS NOT DISTINCT FROM c.slot)
            GROUP BY part, user_id, item_id)
        GROUP BY part""")
    fresh, again, squares = whole_and_left_out(tabulated(found, GROUPS, 3)).T
    lost = fresh - again
    error = max(float(jackknife_error(lost)), np.sqrt(squares[0]))
    shown = lost[0] > max(critical_value(GROUPS - 1, _ALPHA) * error, _FADING * abs(fresh[0]))
    return float(lost[0] / abs(fresh[0])) if shown and fresh[0] else None


def _further_repeats(comparison: Comparison, role: Role) -> float:
    """How much more often a policy would show an item in two visits than the log has it."""
    if not comparison.policy(role).parts:
        return 0.0
    logs = _some_users(comparison.logs, _ROWS_FOR_REPEATS).stored()
    visit = f"l.{'request_id' if logs.has('request_id') else ROW}"
    logged = f"""
        SELECT l.user_id AS visitor, {visit} AS visit, l.item_id::VARCHAR AS item,
            0::DOUBLE AS own, 1 AS seen
        FROM {logs.view} l"""
    shown = " UNION ALL ".join([logged, *_choices(comparison, role, logs, visit)])
    further = logs.engine.value(f"""
        SELECT sum(further) FROM (
            SELECT sum(own) * sum(own - seen) - sum(own * (own - seen)) AS further
            FROM (SELECT visitor, visit, item, sum(own) AS own, sum(seen) AS seen
                FROM ({shown}) GROUP BY visitor, visit, item)
            GROUP BY visitor, item)""")
    pairs = logs.engine.value(f"""
        SELECT sum(pairs) FROM (SELECT count(*) * (count(DISTINCT {visit}) - 1) AS pairs
            FROM {logs.view} l GROUP BY l.user_id)""")
    return float(further / pairs) if pairs else 0.0


def _choices(comparison: Comparison, role: Role, logs: Table, visit: str) -> Iterator[str]:
    """SQL for what a policy would show in each visit. A column tells that by its weights."""
    policy, head = comparison.policy(role), f"SELECT l.user_id, {visit}"
    if not policy.tables:
        weighted = ITEM_WISE.weigh(comparison)
        assert not isinstance(weighted, Unavailable), "Item weights need nothing."
        (weight, joins), arms = weighted[role].weight, weighted[role].arm_weight or ONE
        yield f"{head}, l.item_id::VARCHAR, {weight} * {arms.value}, 0 FROM {logs.view} l {joins}"
    for part, table in zip(policy.parts, policy.tables, strict=False):
        chance, on = chance_in(table, "p"), sql.join_on(table.keys, ("l", logs), ("p", table))
        yield f"""{head}, p.item_id::VARCHAR, {part.weighted(chance)}, 0
            FROM {logs.view} l JOIN {table.view} p ON {on} AND {chance} >= {_LIKELY}"""
