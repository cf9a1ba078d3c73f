"""Scores a candidate and a baseline on the same users."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evaluation.data.tables import Table
from evaluation.errors import Unavailable
from evaluation.ranking import pairs
from evaluation.ranking.builtins import is_builtin
from evaluation.ranking.catalogue import Catalogue
from evaluation.ranking.kinds import (
    AucKind,
    CatalogueKind,
    ContentKind,
    ErrorKind,
    PairKind,
    RankingKind,
)
from evaluation.ranking.lists import Array, Lists, Unrated
from evaluation.ranking.names import Metric
from evaluation.ranking.ratings import Ratings
from evaluation.ranking.scores import Census, Scores, finite_span
from evaluation.ranking.shards import Shard
from evaluation.ranking.training import also_in
from evaluation.results import Claim, Interval, MetricResult, RuleResult

# A model's tables by stage: "recommendations", "retrieved" or both.
Model = Mapping[str, Table]
Measured = Scores | Census | Unavailable


class Scorer:
    """Measures a candidate's and a baseline's lists against the same ratings.

    With a `depth`, lists are read no further, which is faster.
    """

    def __init__(
        self,
        ratings: Ratings,
        candidate: Model,
        baseline: Model,
        items: Table | None = None,
        depth: int | None = None,
        training: Table | None = None,
    ) -> None:
        self.ratings, self.models = ratings, {"candidate": candidate, "baseline": baseline}
        self._items, self.depth, self._training = items, depth, training
        self._in_common: dict[str, Scorer] = {}

    def among(self, rated: Table, depth: int | None) -> "Scorer":
        """Return a scorer of the same lists against only these of the ratings."""
        return self.against(self.ratings.among(rated), depth)

    def against(self, ratings: Ratings, depth: int | None) -> "Scorer":
        """Return a scorer of the same lists against other ratings."""
        ours, theirs = self.models.values()
        return Scorer(ratings, ours, theirs, self._items, depth, self._training)

    def in_common(self, metric: Metric, columns: Sequence[str]) -> "Scorer | None":
        """Return a scorer of the rated users, or pairs, that all of a metric's lists have."""
        rated = self.ratings.table
        for lists in self.compared(metric).values():
            rated = also_in(rated, lists, columns)
        if not rated.count():
            return None
        return self._in_common.setdefault(rated.view, self.among(rated, self.depth))

    @cached_property
    def catalogue(self) -> Catalogue:
        tables = [table for model in self.models.values() for table in model.values()]
        return Catalogue(self.ratings, tables, self._items, self._training)

    def tables(self, stage: str) -> dict[str, Table]:
        """Each model's lists at this stage, by role."""
        return {role: model[stage] for role, model in self.models.items() if stage in model}

    @cached_property
    def on_shards(self) -> Callable[[Callable[[Shard], Any]], list[Any]]:
        """Calls a function on each shard of the users, wherever the engine keeps it."""
        lists = {(r, stage): t for r, model in self.models.items() for stage, t in model.items()}
        return self.ratings.shards(lists, self.depth)

    def compared(self, metric: Metric) -> dict[str, Table]:
        """The lists of the models that this metric can be measured on, by role."""
        return {
            role: table
            for role, table in self.tables(metric.stage).items()
            if not metric.reranked or "retrieved" in self.models[role]
            if not (isinstance(metric.kind, PairKind) and role == "baseline" and is_builtin(table))
        }

    def missing_input(self, metric: Metric) -> Unavailable | None:
        """Say which input the metric lacks, if any. A missing setting raises DataError."""
        kind, tables = metric.kind, self.compared(metric)
        if "candidate" not in tables:
            needed = "`retrieved` and `recommendations`" if metric.reranked else f"`{metric.stage}`"
            return Unavailable(f"The candidate needs {needed}.")
        if kind.weighted and not self.ratings.is_weighted:
            return Unavailable(
                "It needs a `propensity` column in the ratings, or a `popularity_power`."
            )
        described = self._items and len(self._items.types) > 1
        if isinstance(kind, ContentKind) and kind.needs_features and not described:
            return Unavailable("It needs item features: give the study `items` with `features`.")
        if isinstance(kind, ContentKind) and kind.needs_training and not self._training:
            return Unavailable("It needs the training set: give `training`, or `ratings.split`.")
        unscored = [table.title for table in tables.values() if not table.has("score")]
        if isinstance(kind, PairKind) and unscored:
            return Unavailable(f"{unscored[0]} has no `score` to read as a predicted rating.")
        of_probability = isinstance(kind, ErrorKind) and kind.of_probability
        for table in tables.values() if of_probability else ():
            if table.count("score NOT BETWEEN 0 AND 1"):
                return Unavailable(f"The scores in {table.title} must be chances, from 0 to 1.")
        if of_probability or isinstance(kind, RankingKind | AucKind):
            self.ratings.relevance_threshold()
        return None

    def measure(self, metric: Metric, unrated: Unrated | None) -> Measured:
        """With no treatment named, an unrated item counts as zero."""
        if missing := self.missing_input(metric):
            return missing
        match kind := metric.kind:
            case CatalogueKind():
                return self.catalogue.distribution(kind, self.compared(metric), metric.k)
            case ContentKind():
                return self.catalogue.scores(kind, self.compared(metric), metric.k)
            case ErrorKind():
                return pairs.errors(self.ratings, kind, self.compared(metric))
            case AucKind():
                return pairs.auc(self.ratings, self.compared(metric))
            case RankingKind():
                treatment = "zero" if kind.rated_only or unrated is None else unrated
                return self.ranking(metric, kind, lambda lists: lists.treated(treatment))
        raise TypeError(f"{metric.label} is of no known kind.")

    def ranking(
        self, metric: Metric, kind: RankingKind, treat: Callable[[Lists], Lists]
    ) -> Scores | Unavailable:
        """Measure a ranking metric for each user, after `treat` has handled unrated items."""
        roles, ratings = list(self.compared(metric)), self.ratings

        def terms_of(lists: Lists) -> tuple[Array, Array]:
            sums, counts = kind.terms(treat(lists), metric.k)
            # Who counts is settled before the treatment, which may make items relevant.
            counted = np.full(len(sums), True) if kind.rated_only else lists.relevant > 0
            return np.where(counted, sums, 0.0), np.where(counted, counts, 0.0)

        def of_shard(shard: Shard) -> tuple[Any, list[tuple[Array, Array]]]:
            return shard.users, [terms_of(_lists_of(shard, role, metric)) for role in roles]

        found = np.zeros((len(roles), 2, len(ratings.user_ids)))
        for users, terms in self.on_shards(of_shard):
            found[:, :, users] = terms
        sums, counts = found[:, 0], found[:, 1]
        if not counts.any():
            least = ratings.relevance_threshold()
            return Unavailable(f"No user has a rating that counts (relevant is {least:g} or more).")
        largest_count = 1.0 if kind.rated_only else counts.max()
        return Scores.of(
            ratings.user_ids,
            dict(zip(roles, zip(sums, counts, strict=True), strict=True)),
            span=finite_span(kind.span(ratings.most), sums[counts > 0] / counts[counts > 0]),
            heaviest=ratings.heaviest if kind.weighted else largest_count,
            pooled=kind.pooled,
        )


def _lists_of(shard: Shard, role: str, metric: Metric) -> Lists:
    lists = shard.lists[role, metric.stage]
    return lists.within(shard.lists[role, "retrieved"]) if metric.reranked else lists


def result_of(metric: Metric, measured: Measured, alpha: float) -> MetricResult:
    if isinstance(measured, Unavailable):
        return MetricResult(reason=measured.reason)
    return measured.result(metric, alpha)


def comparison_of(
    claim: Claim, measured: Measured, alpha: float, replicates: Sequence[Interval] = ()
) -> RuleResult:
    if isinstance(measured, Unavailable):
        return RuleResult(claim, "no evidence", reason=measured.reason)
    return measured.compare(claim, alpha, replicates)


def per_user_frame(measured: Mapping[Metric, Measured]) -> pd.DataFrame:
    """The candidate's value of each metric, by user id as text. NaN where a user does not count."""
    columns, users, index = {}, None, pd.Index([])
    for metric, scores in measured.items():
        if isinstance(scores, Scores) and not isinstance(metric.kind, AucKind):
            # Most metrics are of the same users, and making text of their ids is slow.
            if users is None or not np.array_equal(users, scores.users):
                users, index = scores.users, pd.Index(scores.users).astype(str)
            columns[metric.label] = pd.Series(scores.per_user(), index)
    return pd.DataFrame(columns).rename_axis("user_id").sort_index()
