"""Checks for delayed rewards, which the newest rows of a log would still lack."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta

import numpy as np

from evaluation.checks.check import Check
from evaluation.checks.observations import Observation
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.stats.clusters import group_of
from evaluation.stats.groups import GROUPS, jackknife_error, tabulated, whole_and_left_out
from evaluation.stats.intervals import Array, critical_value

_LEAST_DAYS, _MOST_DAYS, _WEEK = 4, 28, 7
_MATERIAL = 0.2
# Significance levels against the variation among users and among days. Both must be met.
_AMONG_USERS, _AMONG_DAYS = 0.005, 0.02

REWARDS_MATURED = Check(
    "rewards_matured",
    "warning",
    "End `logs.window` before the log was exported, by as long as a reward can take. Use "
    "`until`, or `lag_days` if the log is exported on the day of each run.",
)


def profile_maturity(logs: Table, metrics: Sequence[str]) -> Iterator[Observation]:
    """Compare each metric's mean in the last 24 hours with the older half of the days."""
    if not logs.has("timestamp"):
        return
    for metric in (each for each in metrics if not logs.count(f"{sql.column(each)} < 0")):
        by_age = _by_age(logs, metric)
        rows, earned, _ = by_age.sum(axis=0).T
        if len(rows) < _LEAST_DAYS or not earned[len(rows) // 2 :].any():
            continue
        older = earned[len(rows) // 2 :].sum() / rows[len(rows) // 2 :].sum()
        falls = _falls(by_age, len(metrics))
        statement = (
            f"{logs.title}: mean {metric} on its last day is {earned[0] / rows[0] / older:.0%} of "
            "that on its older days. If rewards arrive late, these rows lack theirs, and a "
            "candidate whose rewards come sooner looks better than it is."
            if falls
            else f"{logs.title}: {metric} is not shown to fall on its last day."
        )
        yield Observation(REWARDS_MATURED, falls, statement)


def _by_age(logs: Table, metric: str) -> Array:
    """Sum rows, the metric and its square, by group of users and by day, newest first."""
    column, times = sql.column(metric), row_weight(logs)
    last = logs.engine.value(f"SELECT max(timestamp) FROM {logs.view}") or datetime.min  # noqa: DTZ901
    # Days end at the last row, so that each has all the hours of the day.
    shift = (datetime.combine(last, time.max) - last) // timedelta(seconds=1)
    found = logs.engine.rows(f"""
        SELECT {group_of(logs, GROUPS)} AS part,
            (timestamp + INTERVAL '{shift}' SECOND)::DATE AS day,
            sum({times}), sum({times} * {column}), sum({times} * {column} * ({times} * {column}))
        FROM {logs.view} WHERE timestamp IS NOT NULL GROUP BY part, day""")
    aged = [(part, (last.date() - day).days, *sums) for part, day, *sums in found]
    by_age = tabulated([row for row in aged if row[1] < _MOST_DAYS], GROUPS, _MOST_DAYS, 3)
    rows = by_age[:, :, 0].sum(axis=0)
    return np.asarray(by_age[:, rows > rows.max() / 10])


def _falls(by_age: Array, metrics: int) -> bool:
    """Whether the last day's mean is materially and significantly below the older days'."""
    rows, earned, squares = np.moveaxis(whole_and_left_out(by_age), 2, 0)
    older = slice(rows.shape[1] // 2, None)
    with np.errstate(all="ignore"):
        rates, level = earned / rows, earned[:, older].sum(axis=1) / rows[:, older].sum(axis=1)
    drop, days = level - rates[:, 0], rates[0, older]
    # A day with few rewards seems steadier than it is, so the older days' variance counts too.
    variance = squares[0, older].sum() / rows[0, older].sum() - level[0] ** 2
    by_user = max(float(jackknife_error(drop)), np.sqrt(max(variance, 0) / rows[0, 0]))
    by_day = days.std(ddof=1) * np.sqrt(1 + 1 / len(days))
    # A quiet weekday is no fall, so it must also lie below that day a week before.
    same_weekday = rates[0, _WEEK] if rates.shape[1] > _WEEK else np.inf
    by_week = critical_value(GROUPS - 1, _AMONG_DAYS / metrics) * np.sqrt(2) * by_user
    return bool(
        rates[0, 0] < (1 - _MATERIAL) * min(level[0], same_weekday)
        and same_weekday - rates[0, 0] > by_week
        and drop[0] > critical_value(GROUPS - 1, _AMONG_USERS / metrics) * by_user
        and drop[0] > critical_value(len(days) - 1, _AMONG_DAYS / metrics) * by_day
    )
