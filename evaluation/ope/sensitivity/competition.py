"""Competition: similar items in one list may take rewards from each other.

An item-wise estimate credits a candidate with what its items earned beside the logged ones.
Production's random lists show whether an item earns less where chance put peers beside it.
"""

from collections.abc import Iterator

import numpy as np

from evaluation.data.positions import (
    count_slots,
    has_lists,
    is_cut_short,
    is_sampled,
    request_of,
    slot_of,
)
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.ope.click_models.base import Weighted, Weights
from evaluation.ope.comparison import ROLES, Comparison
from evaluation.ope.inference import Rule
from evaluation.ope.sensitivity.alternatives import LEAST_GROUPS, Alternative, Effect, rescaled
from evaluation.ope.sensitivity.choices import choices, in_sample
from evaluation.policies.controls import FAVOURITE
from evaluation.policies.marginals import with_categories
from evaluation.policies.policy import Policy, with_value
from evaluation.results import Interval
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, jackknife_error, whole_and_left_out

# With no categories, kinds of item are guessed from the candidate's lists. Any list then looks
# stacked, and to allow for that would double its interval. So the effect must be shown first.
_ALPHA = 0.05
# An effect that the log does not show is taken to be no larger than this, for each peer.
_UNSEEN_EFFECT = 0.2
_MASS = "abgate: mass"


def competition(
    found: Interval, rule: Rule, comparison: Comparison, weighted: Weighted
) -> Iterator[Alternative]:
    """The bounds once each policy's items share a list."""
    logs, candidate, column = comparison.logs, comparison.candidate, rule.claim.metric
    if rule.claim.ratio or rule.span[0] < 0 or not (candidate.tables and has_lists(logs)):
        return
    if count_slots(logs) < 2 or is_sampled(logs) or is_cut_short(logs):
        return
    items, category = comparison.items, comparison.category
    remedy = "Keep similar items apart in the candidate's lists, or log more random lists."
    if not (items and category):
        items, category = _listed_together(logs, candidate), "kind"
        remedy += " Or say which items are similar, with `items.category`."
    effect = _effect_of_peers(with_categories(logs, items, category), column)
    if items is not comparison.items and not (effect.value < 0 and effect.is_shown(_ALPHA)):
        return
    ours, theirs = (
        _further_peers(logs, comparison.policy(role), weighted[role], items, category)
        for role in ROLES
    )
    bounds = rescaled(
        found, rule, lambda x: (np.exp(x * ours), np.exp(x * theirs)), effect, _UNSEEN_EFFECT
    )
    yield Alternative(f"items of one {category} competing in a list", bounds, remedy)


def _listed_together(logs: Table, policy: Policy) -> Table:
    """Each item's `kind`: the commonest item that is in at least half of its lists."""
    listed = logs.engine.store(f"""
        SELECT visitor, visit, item, count(*) OVER (PARTITION BY item) AS lists
        FROM {choices(logs.where(in_sample(logs)).stored(), policy)} WHERE own > 0.5""")
    query = f"""
        SELECT item AS item_id, peer AS {sql.column("kind")} FROM (
            SELECT *, row_number() OVER (PARTITION BY item ORDER BY lists DESC, peer) AS place
            FROM (
                SELECT a.item, b.item AS peer, b.lists FROM {listed} a
                JOIN {listed} b ON a.visit = b.visit AND a.visitor IS NOT DISTINCT FROM b.visitor
                GROUP BY a.item, a.lists, b.item, b.lists HAVING 2 * count(*) >= a.lists))
        WHERE place = 1"""
    return logs.derived(
        f"FROM {logs.engine.store(query)}", {"item_id": "VARCHAR", "kind": "VARCHAR"}
    )


def _effect_of_peers(logs: Table, column: str) -> Effect:
    """The relative change in a drawn row's reward, for each of its category drawn beside it.

    `item_id` is the category. Strata hold alike the rows that could expect as many peers: by slot,
    propensity, number of draws and the category's size.
    """
    request = f"PARTITION BY {request_of(logs)}"
    found = logs.engine.rows(f"""
        SELECT part, slot, rarity, draws, kind, count(*), sum(x), sum(x * x), sum(r), sum(x * r)
        FROM (SELECT {group_of(logs, GROUPS)} AS part, {slot_of(logs)} AS slot,
                round(4 * ln(propensity)) AS rarity, count(*) OVER ({request}) AS draws,
                count(*) OVER ({request}, item_id) - 1 AS x, {sql.column(column)} AS r,
                floor(2 * log2(count(*) OVER (PARTITION BY item_id))) AS kind
            FROM {logs.view} WHERE NOT {FAVOURITE})
        WHERE draws > 1 GROUP BY part, slot, rarity, draws, kind""")
    table = np.array(found, float).reshape(-1, 10)
    if len(np.unique(table[table[:, -1] > 0, 0])) < LEAST_GROUPS:
        return Effect()
    strata, stratum = np.unique(table[:, 1:5], axis=0, return_inverse=True)
    sums = np.zeros((GROUPS, len(strata), 5))
    sums[table[:, 0].astype(int), stratum.ravel()] = table[:, 5:]
    size, peers, squares, earned, cross = np.moveaxis(whole_and_left_out(sums), -1, 0)
    mean, level = (each / np.maximum(size, 1) for each in (peers, earned))
    variance = (level * (squares - mean * peers)).sum(axis=1)
    if not (variance > 1e-9).all():
        return Effect()
    effects = (cross - mean * earned).sum(axis=1) / variance
    return Effect(effects[0], float(jackknife_error(effects)))


def _further_peers(
    logs: Table, policy: Policy, weights: Weights, items: Table, category: str
) -> float:
    """How many more of its category an item has in a policy's lists than in the logged ones."""
    if not policy.tables:
        return 0.0
    engine, sample = logs.engine, in_sample(logs)
    chosen = logs.derived(
        f"SELECT *, item AS item_id FROM {choices(logs.where(sample).stored(), policy)}",
        {"item_id": "VARCHAR"},
    )
    weighted = with_value(logs, _MASS, weights.mass_in_log).where(sample)
    logged = with_categories(weighted, items, category)
    own, seen = (
        engine.value(f"SELECT sum(mass * peers) / sum(mass) FROM ({query})")
        for query in (
            "SELECT mass, sum(own) OVER (PARTITION BY visitor, visit, item_id) - own AS peers "
            f"FROM {with_categories(chosen, items, category).view}",
            f"SELECT {sql.column(_MASS)} AS mass, count(*) OVER (PARTITION BY "
            f"{request_of(logs)}, item_id) - 1 AS peers FROM {logged.view}",
        )
    )
    return float(np.nan_to_num(np.float64(own) - np.float64(seen)))
