"""What a policy would have shown to a sample of the log's users."""

from collections.abc import Iterator
from dataclasses import replace

from evaluation.data.joins import ONE
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.ope.click_models.base import item_weight
from evaluation.policies.policy import Policy
from evaluation.stats.clusters import cluster_hash
from evaluation.stats.groups import GROUPS

SAMPLE_ROWS = 20_000
# An item that is less likely than this is seldom repeated, or listed with a given other.
_LIKELY = 0.01


def in_sample(logs: Table, rows: int = SAMPLE_ROWS) -> str:
    """SQL that holds for all the rows of some users of every group, who have about that many."""
    every = -(-logs.count() // rows)
    return f"{cluster_hash(logs)} % {GROUPS * every} < {GROUPS}" if every > 1 else "true"


def sample_of_users(logs: Table) -> Table:
    """Those rows, stored, since every policy's choices are found for the same ones."""
    query = f"SELECT {sql.columns([ROW, *logs.types])} FROM {logs.view} WHERE {in_sample(logs)}"
    return replace(logs, view=logs.engine.store(query))


def visit_of(logs: Table) -> str:
    """SQL for the visit of row `l`: its request, or else the row itself."""
    return f"l.{'request_id' if logs.has('request_id') else ROW}"


def choices(rows: Table, policy: Policy) -> str:
    """SQL for the items of each visit: the policy's `own` probability, and 1 if it was `seen`.

    `times` is how many of the log's rows a row stands for, in the policy's estimate.
    """
    visitor = "l.user_id" if rows.has("user_id") else "0"
    head = f"""
        SELECT {visitor} AS visitor, {"l.timestamp" if rows.has("timestamp") else 0} AS at_time,
            {visit_of(rows)} AS visit,
            {policy.arm_weight or ONE.value} AS times"""
    logged = f"{head}, l.item_id::VARCHAR AS item, 0::DOUBLE AS own, 1 AS seen FROM {rows.view} l"
    return f"""(
        SELECT visitor, visit, item, min(at_time) AS at_time, sum(own) AS own, sum(seen) AS seen,
            sum(times * own) AS mass
        FROM ({" UNION ALL ".join([logged, *_own(rows, policy, head)])})
        GROUP BY visitor, visit, item)"""


def _own(rows: Table, policy: Policy, head: str) -> Iterator[str]:
    """A column tells its choices only by its weights."""
    if not policy.tables:
        weight, joins = item_weight(rows, policy)
        yield f"{head}, l.item_id::VARCHAR, {weight}, 0 FROM {rows.view} l {joins}"
    for part in policy.parts if policy.tables else ():
        if part.share * (part.pool.most if part.pool else 1) >= _LIKELY:
            (item, joins), own = part.items_for(rows)
            yield f"""{head}, ({item})::VARCHAR, {own}, 0
                FROM {rows.view} l {joins} WHERE {item} IS NOT NULL AND {own} >= {_LIKELY}"""
