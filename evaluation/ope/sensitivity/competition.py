"""Competition: similar items in one list may take rewards from each other.

An item-wise estimate credits a candidate with what its items earned beside the logged ones.
Production's random lists show whether an item earns less where chance put peers beside it. A
challenger's own lists show it directly.

With `items.category` it is always allowed for. Without it, only if items that the candidate lists
together earn less together on random lists, at p < 0.05, or its lists fall into three or more
separate kinds. To allow for it always would double the interval of every list.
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
from evaluation.ope.sensitivity.alternatives import (
    LEAST_GROUPS,
    Alternative,
    Effect,
    bounds_of,
    rescaled,
)
from evaluation.ope.sensitivity.choices import choices, in_sample, sample_of_users
from evaluation.policies import logged
from evaluation.policies.controls import FAVOURITE
from evaluation.policies.design import UNIFORM
from evaluation.policies.marginals import with_categories
from evaluation.policies.policy import Policy, with_value
from evaluation.results import Interval, Span
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, jackknife_error, whole_and_left_out
from evaluation.stats.intervals import Array, Jackknife

# With no categories, kinds of item are guessed from the candidate's lists. Any list that most users
# get then looks stacked, and to allow for that would double its interval. So the effect must be
# shown first, unless the lists fall into several kinds, none of which has this share of them.
_ALPHA, _LARGEST_KIND = 0.05, 0.45
# In peers. A short list can differ by one for any cause.
_LEAST_GAP = 2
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
    if logged.has_design(logs):
        remedy = "Add the candidate to the `challengers` of `explore`, so that its lists are shown."
    if not (items and category):
        items, category = _listed_together(logs, candidate), "kind"
        remedy += " Or say which items are similar, with `items.category`."
    effect = _effect_of_peers(logs, items, category, column)
    is_guessed = items is not comparison.items
    is_shown = effect.value < 0 and effect.is_shown(_ALPHA)
    if is_guessed and not (is_shown or _stacks(comparison, weighted["candidate"], items, category)):
        return
    (own, seen), (its_own, its_seen) = (
        _peers(logs, comparison.policy(role), weighted[role], items, category) for role in ROLES
    )
    # A guess splits some kinds, so all of the candidate's list may be of one.
    ours, theirs = (count_slots(logs) - 1 if is_guessed else own) - seen, its_own - its_seen
    bounds = rescaled(
        found, rule, lambda x: (np.exp(x * ours), np.exp(x * theirs)), effect, _UNSEEN_EFFECT
    )
    yield Alternative(f"items of one {category} competing in a list", bounds, remedy)


def interference(found: Interval, rule: Rule, own: Rule, bounds: Span) -> Iterator[Alternative]:
    """The `bounds` on each policy's `own` lists, on the side where those disagree with the rule."""
    both = {**rule.sums, **{f"own {key} ": values for key, values in own.sums.items()}}
    gap = Jackknife.of(
        lambda sums: own.centre({key: sums[f"own {key} "] for key in own.sums}) - rule.centre(sums),
        both,
    )
    if abs(gap.value) > gap.reach(_ALPHA):
        (low, high), (lower, upper) = bounds, bounds_of(found)
        yield Alternative(
            "items earning differently in the candidate's own lists than in production's",
            (low, upper) if own.figure() < rule.figure() else (lower, high),
        )


def _stacks(comparison: Comparison, weights: Weights, items: Table, category: str) -> bool:
    """Whether half of a list is of one kind, and that kind differs between requests.

    Sampled lists keep most of production's, and so test little. There it is enough that the log
    has the candidate's items apart.
    """
    logs, policy, half = (
        comparison.logs,
        comparison.candidate,
        (count_slots(comparison.logs) - 1) / 2,
    )
    chosen = _chosen(logs, policy, items, category)
    kinds = f"SELECT sum(mass) AS mass FROM {chosen} GROUP BY item_id"
    largest = logs.engine.value(f"SELECT max(mass) / sum(mass) FROM ({kinds})")
    if largest and largest < _LARGEST_KIND and _own_peers(logs, policy, items, category) >= half:
        return True
    if not (logged.has_design(logs) and logs.count(logged.IS_SAMPLED)):
        return False
    own, seen = _peers(logs, policy, weights, items, category)
    return own - seen >= max(half, _LEAST_GAP)


def _listed_together(logs: Table, policy: Policy) -> Table:
    """Each item's `kind`: the commonest item that is in at least half of its lists."""
    listed = logs.engine.store(f"""
        SELECT visitor, visit, item, count(*) OVER (PARTITION BY item) AS lists
        FROM {_choices(logs, policy)} WHERE own > 0.5""")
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


def _effect_of_peers(logs: Table, items: Table, category: str, column: str) -> Effect:
    """The relative change in a row's reward, for each item of its category drawn beside it.

    Strata hold alike the rows that could expect as many peers: by slot, propensity, number of
    draws, peers that were not drawn, and the category's size. What they miss of a user's taste also
    shows in the draws that `explore` made and did not show, and is taken off.
    """
    rows, is_drawn = logs.where(f"NOT {FAVOURITE}"), "true"
    if logged.has_design(logs):
        rows = logs.where(f"{logged.IS_SAMPLED} OR {logged.SOURCE} = {sql.literal(UNIFORM)}")
        is_drawn = logged.AT_RANDOM
    request, unshown, fineness = request_of(logs), "", 1 if logged.has_design(logs) else 4
    kinds = with_categories(rows, items, category)
    columns = f"""{request}, item_id, {group_of(logs, GROUPS)} AS part, {slot_of(logs)} AS slot,
        round({fineness} * ln(propensity)) AS rarity, {sql.column(column)} AS r"""
    listed = f"SELECT {columns}, ({is_drawn})::INT AS drawn, 0 AS unseen FROM {kinds.view}"
    own_unshown = "0"
    if logged.has_alternatives(logs):
        second = rows.with_columns(
            {"item_id": sql.column("alternative_id")}, rows.types["alternative_id"]
        )
        kinds = with_categories(second.where(is_drawn), items, category)
        unshown = f"UNION ALL SELECT {columns}, 0, 1 FROM {kinds.view}"
        own_unshown = f"sum(unseen) OVER (PARTITION BY {request}, item_id, slot)"
    peers = f"OVER (PARTITION BY {request}, item_id)"
    found = logs.engine.rows(f"""
        SELECT part, slot, rarity, draws, kind, fixed, count(*), sum(r),
            sum(x), sum(x * x), sum(x * r), sum(y), sum(y * x), sum(y * r)
        FROM (SELECT part, slot, rarity, r, unseen, sum(drawn) {peers} - drawn AS x,
                sum(drawn) OVER (PARTITION BY {request}) - drawn AS draws,
                sum(unseen) {peers} - {own_unshown} AS y, sum(1 - drawn - unseen) {peers} AS fixed,
                floor(2 * log2(count(*) OVER (PARTITION BY item_id))) AS kind
            FROM ({listed} {unshown}))
        WHERE draws > 0 AND unseen = 0 GROUP BY part, slot, rarity, draws, kind, fixed""")
    table = np.array(found, float).reshape(-1, 14)
    if len(np.unique(table[table[:, 10] > 0, 0])) < LEAST_GROUPS:
        return Effect()
    strata, stratum = np.unique(table[:, 1:6], axis=0, return_inverse=True)
    sums = np.zeros((GROUPS, len(strata), 8))
    sums[table[:, 0].astype(int), stratum.ravel()] = table[:, 6:]
    size, earned, *others = np.moveaxis(whole_and_left_out(sums), -1, 0)
    level, mean = earned / np.maximum(size, 1), others[0] / np.maximum(size, 1)

    def covariances(total: Array, with_peers: Array, with_reward: Array) -> Array:
        """Of a count of peers with the reward, and with the reward that each shown peer scales."""
        both = with_reward - total * level, level * (with_peers - total * mean)
        return np.asarray(np.sum(both, axis=2))

    shown, placebo = covariances(*others[:3]), covariances(*others[3:])
    # As far as the placebo is beyond chance, since taking off its noise would halve the evidence.
    trust = max(1 - float(jackknife_error(placebo[0])) ** 2 / max(placebo[0, 0] ** 2, 1e-300), 0)
    moved, scaled = shown - trust * placebo
    if not (scaled > 1e-9).all():
        return Effect()
    return Effect(moved[0] / scaled[0], float(jackknife_error(moved / scaled)))


def _peers(logs: Table, policy: Policy, weights: Weights, items: Table, category: str) -> Span:
    """An item's peers of its category: in a policy's lists, and in the logged ones."""
    if not policy.tables:
        return 0.0, 0.0
    weighted = with_value(logs, _MASS, weights.mass_in_log).where(in_sample(logs))
    seen = _mean_peers(
        logs,
        f"""
        SELECT {sql.column(_MASS)} AS mass,
            count(*) OVER (PARTITION BY {request_of(logs)}, item_id) - 1 AS peers
        FROM {with_categories(weighted, items, category).view}""",
    )
    own = _own_peers(logs, policy, items, category)
    return (0.0, 0.0) if np.isnan(own + seen) else (own, seen)


def _own_peers(logs: Table, policy: Policy, items: Table, category: str) -> float:
    return _mean_peers(
        logs,
        f"""
        SELECT mass, sum(own) OVER (PARTITION BY visitor, visit, item_id) - own AS peers
        FROM {_chosen(logs, policy, items, category)}""",
    )


def _mean_peers(logs: Table, query: str) -> float:
    return float(
        np.float64(logs.engine.value(f"SELECT sum(mass * peers) / sum(mass) FROM ({query})"))
    )


def _chosen(logs: Table, policy: Policy, items: Table, category: str) -> str:
    """A view of the policy's choices for a sample of users, with their category as `item_id`."""
    chosen = logs.derived(
        f"SELECT *, item AS item_id FROM {_choices(logs, policy)}", {"item_id": "VARCHAR"}
    )
    return with_categories(chosen, items, category).view


def _choices(logs: Table, policy: Policy) -> str:
    return logs.engine.store(f"FROM {choices(sample_of_users(logs), policy)}")
