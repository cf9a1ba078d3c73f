"""Scores a candidate and a baseline on the same users, and compares them pair by pair."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from evaluation.intervals import Array, Jackknife, Statistic, judge, padded_bound, surplus
from evaluation.ranking.metrics import ERROR_POWERS, RANKING, Lists, Metric
from evaluation.ranking.ratings import Ratings
from evaluation.results import Claim, Comparison, MetricResult, finite
from evaluation.tables import Table

# A model's tables by stage: "recommendations", and perhaps "retrieved".
Model = Mapping[str, Table]


@dataclass(frozen=True)
class Scores:
    """One metric's sums per user. The metric is (sum / n) to the power 1 / `power`.

    `sums` has "n", "candidate" and perhaps "baseline". `most` is the largest that a term can be.
    """

    users: Any
    sums: dict[str, Array]
    power: int
    most: float

    def mean(self, model: str) -> Statistic:
        return lambda sums: np.maximum(sums[model] / sums["n"], 0) ** (1 / self.power)

    def result(self) -> MetricResult:
        totals = {key: values.sum() for key, values in self.sums.items()}
        value = finite(self.mean("candidate")(totals))
        if "baseline" not in totals:
            return MetricResult(value, users=len(self.users), reason="There is no baseline.")
        p_value = _paired_t((self.sums["candidate"] - self.sums["baseline"]) / self.sums["n"])
        reason = "One user is too few for a test." if p_value is None else None
        baseline = finite(self.mean("baseline")(totals))
        return MetricResult(value, baseline, p_value, len(self.users), reason)

    def compare(self, claim: Claim, alpha: float) -> Comparison:
        paired = "baseline" in self.sums
        if not (paired or claim.absolute):
            return Comparison(claim, "no evidence", reason="The study has no `baseline` for it.")
        statistic = surplus(claim, self.mean("candidate"), self.mean("baseline"))
        ours, theirs = np.array(list(itertools.product((0, self.most), repeat=2))).T
        possible = {"n": np.ones_like(ours), "candidate": ours, "baseline": theirs}
        lower, upper = (padded_bound(statistic, self.sums, possible, alpha, s) for s in (-1, 1))
        baseline = Jackknife.of(self.mean("baseline"), self.sums) if paired else None
        centre = Jackknife.of(statistic, self.sums)
        return judge(claim, centre, (lower, upper), baseline, len(self.users), alpha)


class Scorer:
    def __init__(self, ratings: Ratings, candidate: Model, baseline: Model) -> None:
        self._ratings = ratings
        self._models = {"candidate": candidate, "baseline": baseline}
        self._lists: dict[str, Lists] = {}

    def scores(self, metric: Metric) -> Scores | str:
        """The metric per user, or the reason why it cannot be computed."""
        tables = {
            role: model[metric.stage]
            for role, model in self._models.items()
            if metric.stage in model
        }
        if "candidate" not in tables:
            return f"The candidate has no `{metric.stage}` table."
        return (self._errors if metric.is_error else self._ranking)(metric, tables)

    def _ranking(self, metric: Metric, tables: Mapping[str, Table]) -> Scores | str:
        sums = {}
        for role, table in tables.items():
            if table.view not in self._lists:
                self._lists[table.view] = self._ratings.lists(table)
            lists = self._lists[table.view]
            counted = lists.relevant > 0
            with np.errstate(all="ignore"):
                sums[role] = RANKING[metric.kind](lists, metric.k)[counted]
        if not counted.any():
            return f"No user has a rating of {lists.relevant_from:g} or more."
        most = float(np.max(list(sums.values()))) if metric.kind == "dcg@k" else 1.0
        sums["n"] = np.ones(counted.sum())
        return Scores(self._ratings.user_ids[counted], sums, 1, most)

    def _errors(self, metric: Metric, tables: Mapping[str, Table]) -> Scores | str:
        for table in tables.values():
            if not table.has("score"):
                return f"{table.title} has no `score` to read as a predicted rating."
        users, errors = self._ratings.errors(list(tables.values()))
        if not len(users):
            return "No rated pair has a score from every model compared."
        power = ERROR_POWERS[metric.kind]
        present, index = np.unique(users, return_inverse=True)
        sums: dict[str, Any] = {
            role: np.bincount(index, error**power)
            for role, error in zip(tables, errors, strict=True)
        }
        sums["n"] = np.bincount(index).astype(float)
        worst = max(np.max(errors), np.ptp(self._ratings.ideal.rating))
        return Scores(self._ratings.user_ids[present], sums, power, float(worst**power))


def _paired_t(differences: Array) -> float | None:
    if not differences.any():
        return 1.0
    if len(differences) < 2:
        return None
    with np.errstate(divide="ignore"):
        t = abs(differences.mean()) / differences.std(ddof=1) * np.sqrt(len(differences))
    return finite(2 * special.stdtr(len(differences) - 1, -t))
