"""Tests the log against the policy that is said to have made it.

Each propensity must match it within 0.5%, and item counts (chi-square) and the rate of exploration
must fit it, at p < 0.001. Arms are usually assigned by user, so counts are not independent. Each
test of counts is clustered by user, or is confirmed by flipping the signs of 50 groups of users.
Counts are not tested in a sampled log, nor in slots that are often not logged.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest

import numpy as np
from scipy import special

from evaluation.checks.calibration import LOG_AFTER_FILTERS
from evaluation.checks.check import Bounds, Check, Fault
from evaluation.checks.observations import (
    EXAMPLES,
    Observation,
    counted,
    describe_key,
    first_rows,
    offending,
)
from evaluation.data.joins import Joined
from evaluation.data.positions import always_logged, count_requests, has_lists, is_sampled
from evaluation.data.schemas import NUMBERING
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.policies.policy import (
    PROPENSITY_TOLERANCE,
    Policy,
    logged_keys,
    probability,
    with_value,
)
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import (
    GROUPS,
    jackknife_error,
    sign_flip_test,
    tabulated,
    whole_and_left_out,
)
from evaluation.stats.intervals import Array, critical_value

# Below this expected count, a cell is pooled: the chi-square law would not hold for it.
_LEAST_EXPECTED = 10
_UNREMARKABLE_P = 0.01
_BUCKETS = 1000
_ALPHA = 0.0005
_PROBABILITY, _GROUP = "abgate: probability", "abgate: group"

PROPENSITIES_MATCH = Check(
    "propensities_match",
    "critical",
    "Log propensities unrounded, and give the `logging_policy` that ran when the log was made.",
)
POSSIBLE_ITEMS = Fault(
    "possible_items",
    "Give the policy that served these rows, with its `epsilon` and every item that it could "
    "show. If it has only the top of each list, name the rest in `logs.eligible`.",
)
EXPLORATION_RATE = Check(
    "exploration_rate",
    "critical",
    "Give the `epsilon` and the scores that ran when the log was made.",
    lambda _, noise: Bounds(1 - noise - 0.005, 1 + noise + 0.005),
)
ITEM_FREQUENCIES = Check("item_frequencies", "critical", LOG_AFTER_FILTERS, Bounds(least=0.001))


def impossible_rows(logs: Table, logger: Policy, title: str) -> Observation:
    """Count the logged rows to which the logging policy gives probability 0."""
    rows = with_value(logs, _PROBABILITY, probability(logs, logger))
    problem = f"could not have been shown by {title}"
    return offending(
        POSSIBLE_ITEMS, rows, "item_id", f"NOT {sql.column(_PROBABILITY)} > 0", problem
    )


def disagreements(logs: Table, logger: Policy, title: str, unless: str = "false") -> Observation:
    rows = with_value(logs, _PROBABILITY, probability(logs, logger))
    likelihood = sql.column(_PROBABILITY)
    differs = f"abs({likelihood} / propensity - 1) > {PROPENSITY_TOLERANCE} AND NOT ({unless})"
    count = rows.count(differs)
    shown = first_rows(rows, f"propensity, {likelihood}", differs) if count else []
    return Observation(
        PROPENSITIES_MATCH,
        count,
        f"{logs.title}: the propensity differs from {title} in {counted(count, 'row')}.",
        tuple(f"{place}: {ours:.6g} against {theirs:.6g}" for place, ours, theirs in shown),
    )


def count_tests(logs: Table, logger: Policy, title: str) -> Iterator[Observation]:
    """Test the log's item counts and exploration rate against the logging policy."""
    # Sampling by reward changes the counts and their spread, so the tests would not hold.
    if not logger.tables or is_sampled(logs):
        return
    logs = always_logged(logs)
    yield _item_counts(logs, logger, title)
    if len(logger.parts) > 1:
        yield _exploration_rate(logs, logger, title)


def _exploration_rate(logs: Table, logger: Policy, title: str) -> Observation:
    """The probability that a row came from the last part, given its item, averages to its share."""
    explorer, whole = logger.parts[-1], probability(logs, logger)
    own = probability(logs, replace(logger, parts=(explorer,)))
    found = logs.engine.rows(f"""
        SELECT part, sum(likelihood), count(*) FROM (
            SELECT {group_of(logs, GROUPS)} AS part, likelihood FROM (
                SELECT l.*, coalesce({own.value} / nullif({whole.value}, 0), 0) AS likelihood
                FROM {logs.view} l {own.joins + whole.joins}) l)
        GROUP BY part""")
    draws = count_requests(logs) if has_lists(logs) else logs.count()
    return exploration_rate(
        logs,
        tabulated(found, GROUPS, 2) * [1, explorer.share],
        np.sqrt((1 / explorer.share - 1) / draws),
        f"the epsilon of {title}, {explorer.share:g}, says",
    )


def exploration_rate(logs: Table, sums: Array, least_error: float, says: str) -> Observation:
    """`sums` has, for each group of users, how often production explored and was due to."""
    explored, due = whole_and_left_out(sums).T
    rates = np.divide(explored, due, out=np.zeros_like(due), where=due > 0)
    noise = critical_value(GROUPS - 1, _ALPHA) * max(float(jackknife_error(rates)), least_error)
    statement = f"{logs.title}: production explored {rates[0]:.3g} times as often as {says}."
    return Observation(EXPLORATION_RATE, float(rates[0]), statement, noise=noise)


def _cells(logs: Table, logger: Policy, groups: list[str]) -> str:
    """SQL for the observed (`seen`) and expected (`due`) count of each item, by `groups`."""
    ours = f"{sql.columns(groups, 'l.')}, " if groups else ""
    # Where the logged item is a ranker's own, no join need say which item was due.
    rankers = tuple(part for part in logger.parts if part.lists)
    own = probability(logs, replace(logger, parts=rankers)) if rankers else Joined("0")
    counts = [
        f"SELECT {ours}l.item_id, count(*) AS seen, sum({own.value}) AS due "
        f"FROM {logs.view} l {own.joins} GROUP BY ALL"
    ]
    for part, table in zip(logger.parts, logger.tables, strict=True):
        keys = list(dict.fromkeys([*table.keys, *groups]))
        if part.lists:
            likelihood = probability(logs, replace(logger, parts=(part,)))
            missed = with_value(logs, _PROBABILITY, likelihood).where(
                f"{sql.column(_PROBABILITY)} = 0"
            )
            # Stored, so that the join is planned on how few they are.
            logged = logs.engine.store(f"FROM {logged_keys(missed, keys)}")
        else:
            logged = logged_keys(logs, keys)
        item, share = part.items_for(logs)
        counts.append(f"""
            SELECT * FROM (
                SELECT {ours}{item.value} AS item_id, 0 AS seen,
                    sum(l.abgate_count * {share}) AS due
                FROM {logged} l {item.joins} GROUP BY ALL)
            WHERE item_id IS NOT NULL""")
    by = f"{sql.columns(groups)}, " if groups else ""
    labelled = " UNION ALL ".join(
        f"SELECT {by}item_id::VARCHAR AS item, seen, due FROM ({each})" for each in counts
    )
    return f"SELECT {by}item, sum(seen) AS seen, sum(due) AS due FROM ({labelled}) GROUP BY ALL"


def _item_counts(logs: Table, logger: Policy, title: str) -> Observation:
    """Pearson's test per key, with Bonferroni's correction. Requests and users are pooled."""
    groups = [
        key
        for key in logger.keys
        if key not in ("request_id", "user_id", *NUMBERING)
        and all(key in table.keys for table in logger.tables)
    ]
    cells = logs.engine.rows(f"{_cells(logs, logger, groups)} ORDER BY ALL")
    by_group = defaultdict(list)
    for *group, _, seen, due in cells:
        by_group[tuple(group)].append((float(seen), float(due)))
    p_values = [_pearson(*np.array(counts).T) for counts in by_group.values()]
    p_value = min(1.0, min(p_values) * len(p_values))
    if p_value < _UNREMARKABLE_P:
        p_value = max(p_value, _by_user(logs, logger, groups))
    worst = nlargest(
        EXAMPLES, cells, lambda c: round((float(c[-2]) - float(c[-1])) ** 2 / (float(c[-1]) + 1), 6)
    )
    return Observation(
        ITEM_FREQUENCIES,
        p_value,
        f"{logs.title}: item counts against {title} give p = {p_value:.2g}.",
        tuple(
            f"{describe_key([*groups, 'item'], cell)}: shown {seen:,} times, expected {due:,.0f}"
            for *cell, seen, due in worst
        ),
    )


def _by_user(logs: Table, logger: Policy, groups: list[str]) -> float:
    """Retest the counts by a sign-flip test over users, whose rows may be correlated."""
    grouped = logs.with_columns({_GROUP: group_of(logs, GROUPS)}, "BIGINT")
    cell = ", ".join([*(f"{sql.column(key)}::VARCHAR" for key in groups), "item"])
    found = logs.engine.rows(f"""
        SELECT {sql.column(_GROUP)} AS part, (hash({cell}) % {_BUCKETS})::BIGINT AS bucket,
            sum(seen), sum(due)
        FROM ({_cells(grouped, logger, [_GROUP, *groups])}) GROUP BY part, bucket""")
    seen, due = np.moveaxis(tabulated(found, GROUPS, _BUCKETS, 2), -1, 0)
    residuals = (seen - due) / np.sqrt(due.sum(axis=0) + 1)
    return sign_flip_test(
        residuals[:, due.any(axis=0)], lambda totals: np.square(totals).sum(axis=1)
    )


def _pearson(seen: np.ndarray, due: np.ndarray) -> float:
    """The p-value of Pearson's chi-square test, with the rarest cells pooled."""
    order = np.argsort(due, kind="stable")
    cells, pooled = [], (0.0, 0.0)
    for shown, expected in zip(seen[order].tolist(), due[order].tolist(), strict=True):
        pooled = pooled[0] + shown, pooled[1] + expected
        if pooled[1] >= _LEAST_EXPECTED:
            cells.append(pooled)
            pooled = 0.0, 0.0
    if len(cells) < 2:
        return 1.0
    cells[-1] = cells[-1][0] + pooled[0], cells[-1][1] + pooled[1]
    statistic = sum((observed - expected) ** 2 / expected for observed, expected in cells)
    return float(special.chdtrc(len(cells) - 1, statistic))
