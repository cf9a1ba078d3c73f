"""The kinds of offline metric, each with what is needed to compute and compare it."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Protocol

import numpy as np

from evaluation.errors import DataError
from evaluation.plugins import CustomMetric, UserList
from evaluation.ranking.lists import Array, Lists
from evaluation.results import Span


@dataclass(frozen=True, kw_only=True)
class Kind:
    """The traits that every metric has.

    `weighted`: a rating counts 1 / propensity times. `pooled`: users count unequally.
    `counts_items`: it is a share of items, so its counts are reported and tested too.
    """

    lower_is_better: bool = False
    weighted: bool = False
    pooled: bool = False
    counts_items: bool = False

    @property
    def uses_ratings(self) -> bool:
        """Whether it judges a model by the ratings, and not by what its lists show."""
        return isinstance(self, RankingKind | PairKind)


@dataclass(frozen=True)
class RankingKind(Kind):
    """A metric of where the rated items fall in each user's list, such as nDCG.

    `terms` gives each user's sum and count. `span` bounds their ratio, given the best rating. A
    `rated_only` metric ignores the study's treatment of unrated items, and only one that
    `uses_gains` is changed by a fill. One that `grows_with_k` means little when k nears the
    catalogue's size.
    """

    terms: Callable[[Lists, int], tuple[Array, Array]]
    _: KW_ONLY
    span: Callable[[float], Span] = lambda _: (0, 1)
    rated_only: bool = False
    uses_gains: bool = False
    grows_with_k: bool = False
    reads_past_k: bool = False


@dataclass(frozen=True)
class PairKind(Kind):
    """A metric of the scores of rated pairs, and not of the lists that they make."""


@dataclass(frozen=True)
class ErrorKind(PairKind):
    """A prediction error, such as RMSE: the mean of the error to a power, and then its root.

    A score is a predicted rating, or with `of_probability` the probability that the pair is
    relevant.
    """

    power: int
    of_probability: bool = False


@dataclass(frozen=True)
class AucKind(PairKind):
    """AUC: the probability that a relevant pair outscores an irrelevant one, across users."""


@dataclass(frozen=True)
class CatalogueKind(Kind):
    """A metric of how often each item is shown in all lists together, such as coverage."""

    of_counts: Callable[[Array], float]


class Content(Protocol):
    """Queries of a `value` for each `person`, from the items in their top k."""

    def mean_of(self, expression: str) -> str:
        """The mean of an SQL expression over the items.

        It may use the `share` of users who rated the item, or `probability`, which is the same but
        never 0.
        """

    def mean_distance(self) -> str: ...

    def mean_serendipity(self) -> str: ...


@dataclass(frozen=True)
class ContentKind(Kind):
    """A metric of the items in a list, rated or not, such as novelty.

    `span` gives its range from the number of users with ratings.
    """

    query: Callable[[Content], str]
    _: KW_ONLY
    span: Callable[[int], Span] = lambda _: (0, 1)
    needs_features: bool = False
    needs_training: bool = False
    by_popularity: bool = False


def kind_of(metric: CustomMetric) -> RankingKind:
    """Wrap a user's own metric as a ranking metric."""
    if metric.better not in ("higher", "lower") or not metric.range[0] < metric.range[1]:
        raise DataError(
            f"{metric.name} needs `better` to be higher or lower, and `range` to be (least, most)."
        )
    return RankingKind(
        partial(_custom_terms, metric),
        span=lambda _: metric.range,
        lower_is_better=metric.better == "lower",
        pooled=type(metric).weight is not CustomMetric.weight,
        uses_gains=True,
    )


def _custom_terms(metric: CustomMetric, lists: Lists, k: int) -> tuple[Array, Array]:
    values, weights = np.zeros((2, len(lists.length)))
    for number, user in _user_lists(lists, k):
        try:
            value, weight = float(metric.value(user)), float(metric.weight(user))
        except Exception as error:
            raise DataError(f"{metric.name} failed: {type(error).__name__}: {error}") from error
        low, high = metric.range
        if not (np.isfinite(value * weight) and low <= value <= high and weight >= 0):
            raise DataError(
                f"{metric.name} gave a user the value {value:g} and the weight {weight:g}. Both "
                f"must be finite, the value from {low:g} to {high:g}, and the weight 0 or more."
            )
        values[number], weights[number] = value, weight
    return values * weights, weights


def _user_lists(lists: Lists, k: int) -> Iterator[tuple[int, UserList]]:
    found = lists.found.where(lists.found.rank <= k) if k else lists.found
    users = np.arange(len(lists.length) + 1)
    in_list, rated = np.searchsorted(found.user, users), np.searchsorted(lists.ideal.user, users)
    for user in np.flatnonzero(lists.relevant).tolist():
        length = min(lists.length[user], k) if k else lists.length[user]
        own = found.where(slice(in_list[user], in_list[user + 1]))
        ratings, relevant = np.full(length, lists.fill[user]), np.zeros(length, bool)
        ratings[own.rank - 1] = own.rating
        relevant[own.rank - 1] = own.rating >= lists.relevant_from
        given = lists.ideal.rating[rated[user] : rated[user + 1]].copy()
        yield user, UserList(ratings, relevant, given, int(lists.relevant[user]))
