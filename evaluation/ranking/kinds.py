"""What a metric says of itself: how it is computed, its range, its direction and its pooling."""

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
    """`weighted`: a rating counts 1 / propensity times. `pooled`: users count unequally.

    `counts_items`: it is a share of items, so its counts are reported and tested too.
    """

    lower_is_better: bool = False
    weighted: bool = False
    pooled: bool = False
    counts_items: bool = False


@dataclass(frozen=True)
class RankingKind(Kind):
    """`terms` gives each user's sum and count. `span` bounds their ratio, given the best rating.

    `rated_only` metrics have a way of their own with unrated items. Only those that `uses_gains`
    are changed by a fill. One that `grows_with_k` means little when k nears the catalogue's size.
    One that `reads_on` looks further down a list than k.
    """

    terms: Callable[[Lists, int], tuple[Array, Array]]
    _: KW_ONLY
    span: Callable[[float], Span] = lambda _: (0, 1)
    rated_only: bool = False
    uses_gains: bool = False
    grows_with_k: bool = False
    reads_on: bool = False


@dataclass(frozen=True)
class PairKind(Kind):
    """It reads the scores of rated pairs, and not the lists that they make."""


@dataclass(frozen=True)
class ErrorKind(PairKind):
    """The mean of the error to this power, and then its root.

    A score is a predicted rating, or else, `of_chance`, the chance that the pair is relevant.
    """

    power: int
    of_chance: bool = False


@dataclass(frozen=True)
class AucKind(PairKind):
    """The chance that a relevant pair has a higher score than one that is not, of any two users."""


@dataclass(frozen=True)
class CensusKind(Kind):
    """A figure of all lists together, from how often each item of the catalogue is shown."""

    of_counts: Callable[[Array], float]


class Content(Protocol):
    """Queries of a `value` for each `person`, from the items in their top k."""

    def mean_of(self, expression: str) -> str:
        """`expression` may use the `share` of users who rated the item, or its `chance`, which
        is the same but never 0."""

    def mean_distance(self) -> str: ...

    def mean_surprise(self) -> str: ...


@dataclass(frozen=True)
class ContentKind(Kind):
    """What a user's list shows, rated or not. `span` is given the number of users with ratings."""

    query: Callable[[Content], str]
    _: KW_ONLY
    span: Callable[[int], Span] = lambda _: (0, 1)
    needs_features: bool = False
    needs_training: bool = False
    by_popularity: bool = False


def kind_of(metric: CustomMetric) -> RankingKind:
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
