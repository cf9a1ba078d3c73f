"""The offline metrics. Each is a small function, and a row of `KINDS` with its traits."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from evaluation.ranking.kinds import (
    AucKind,
    CatalogueKind,
    ContentKind,
    ErrorKind,
    Kind,
    RankingKind,
)
from evaluation.ranking.lists import Array, Index, Items, Lists

# What each rating is worth, given its user's number.
Gain = Callable[[Array, Index], Any]


def precision(lists: Lists, k: int) -> Any:
    """Relevant items in the top k, over k. One hit in a list of two gives 1/3 at k = 3."""
    return lists.hit_count(k) / k


def recall(lists: Lists, k: int) -> Any:
    """Relevant items in the top k, over all the user's relevant items."""
    return lists.hit_count(k) / lists.relevant


def f1(lists: Lists, k: int) -> Any:
    """The harmonic mean of precision and recall: 2 hits / (k + relevant)."""
    return 2 * lists.hit_count(k) / (k + lists.relevant)


def hit_rate(lists: Lists, k: int) -> Any:
    """1 if the top k has a relevant item, else 0."""
    return np.sign(lists.hit_count(k))


def average_precision(lists: Lists, k: int) -> Any:
    """The precision at each hit, summed, over relevant. Hits at 1 and 3 of two: (1 + 2/3) / 2."""
    found, hits = lists.found, lists.hits(k)
    return lists.per_user(found, hits * found.cumulative(hits) / found.rank) / lists.relevant


def reciprocal_rank(lists: Lists, k: int) -> Any:
    """1 over the rank of the first hit, or 0. Hits at 2 and 3 give 1/2."""
    found, hits = lists.found, lists.hits(k)
    return lists.per_user(found, (hits & (found.cumulative(hits) == 1)) / found.rank)


def r_precision(lists: Lists, _: int) -> Any:
    """Precision at k equal to the user's number of relevant items."""
    return lists.hit_count(lists.relevant[lists.found.user]) / lists.relevant


def bpref(lists: Lists, _: int) -> Any:
    """How seldom a rated, irrelevant item is above a relevant one. Unrated items play no part."""
    found, hits = lists.found, lists.hits(math.inf)
    # As in trec_eval, a negative rating is no judgment.
    irrelevant = (lists.ideal.rating >= 0) & (lists.ideal.rating < lists.relevant_from)
    most = np.minimum(lists.relevant, lists.per_user(lists.ideal, irrelevant))[found.user]
    above = np.minimum(found.cumulative(~hits & (found.rating >= 0)), most)
    return lists.per_user(found, hits * (1 - above / np.maximum(most, 1))) / lists.relevant


def partial_auc(lists: Lists, k: int) -> Any:
    """The share of pairs of a relevant item and one of the first k misses that are in that order.

    Hits at 1 and 3 of two, at k = 2, are above 2 and 1 of the misses: 3 / (2 * 2).
    """
    found, hits = lists.found, lists.hits(math.inf)
    misses_below = np.maximum(k - (found.rank - found.cumulative(hits)), 0)
    return lists.per_user(found, hits * misses_below) / (k * lists.relevant)


def _linear(rating: Array) -> Any:
    return np.maximum(rating, 0)


def _ratings(rating: Array, _: Index) -> Any:
    return _linear(rating)


def _discounted(lists: Lists, items: Items, length: Any, k: int, gain: Gain) -> Any:
    """Every slot earns the fill's gain, and a rated item earns its own instead."""
    slots = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(k) + 2))])
    fill = gain(lists.fill, np.arange(len(lists.fill)))
    own = gain(items.rating, items.user) - fill[items.user]
    extra = (items.rank <= k) * own / np.log2(items.rank + 1)
    return fill * slots[np.minimum(length, k)] + lists.per_user(items, extra)


def dcg(lists: Lists, k: int, gain: Gain = _ratings) -> Any:
    """The sum of rating / log2(rank + 1). Ratings 3 and 2 at ranks 1 and 3 give 3 + 2/2."""
    return _discounted(lists, lists.found, lists.length, k, gain)


def ndcg(lists: Lists, k: int, gain: Gain = _ratings) -> Any:
    """DCG over that of the best possible list, in which fills displace lower ratings."""
    ideal = lists.ideal
    best = ideal.where(ideal.rating >= lists.fill[ideal.user])
    most = _discounted(lists, best, k, k, gain)
    return np.where(most > 0, dcg(lists, k, gain) / most, 0.0)


def ndcg_exp(lists: Lists, k: int) -> Any:
    """nDCG with the gain 2^rating - 1."""
    # Each user's gains are divided by 2^(their best rating), which cancels, so that none overflows.
    best = _linear(lists.fill)
    np.maximum.at(best, lists.ideal.user, lists.ideal.rating)
    return ndcg(
        lists, k, lambda rating, user: np.exp2(_linear(rating) - best[user]) - np.exp2(-best[user])
    )


def rated_precision(lists: Lists, k: int) -> tuple[Array, Array]:
    """Relevant items in the top k, over the rated items in it."""
    return lists.hit_count(k), lists.per_user(lists.found, lists.found.rank <= k)


def ips_recall(lists: Lists, k: int) -> tuple[Array, Array]:
    """Recall with each relevant item counted 1 / propensity times."""
    weighted_hits = lists.per_user(lists.found, lists.hits(k) * lists.found.weight)
    return weighted_hits, _weighted_relevant(lists)


def ips_dcg(lists: Lists, k: int) -> tuple[Array, Array]:
    """The mean of rating / log2(rank + 1) over relevant items, weighted as in ips_recall."""
    found = lists.found
    gains = lists.hits(k) * found.weight * _linear(found.rating) / np.log2(found.rank + 1)
    return lists.per_user(found, gains), _weighted_relevant(lists)


def _weighted_relevant(lists: Lists) -> Array:
    ideal = lists.ideal
    return lists.per_user(ideal, ideal.weight * (ideal.rating >= lists.relevant_from))


def coverage(times_shown: Array) -> float:
    """The share of the catalogue that is in some list."""
    return float(np.mean(times_shown > 0))


def gini(times_shown: Array) -> float:
    """The Gini index of how often items are shown. The counts are in ascending order."""
    size = len(times_shown)
    return float((2 * np.arange(1, size + 1) - size - 1) @ times_shown / (size * times_shown.sum()))


def _per_user(metric: Callable[[Lists, int], Any], **traits: Any) -> RankingKind:
    """The mean over the users who have a relevant rating."""

    def terms(lists: Lists, k: int) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            return metric(lists, k), np.ones(len(lists.length))

    return RankingKind(terms, **traits)


def _pooled(terms: Callable[[Lists, int], tuple[Array, Array]], **traits: Any) -> RankingKind:
    """A ratio of sums over all users. Taken per user, a lone click's weight would cancel itself."""
    return RankingKind(terms, pooled=True, rated_only=True, **traits)


KINDS: Mapping[str, Kind] = {
    "precision@k": _per_user(precision),
    "recall@k": _per_user(recall, grows_with_k=True),
    "f1@k": _per_user(f1),
    "hit_rate@k": _per_user(hit_rate),
    "map@k": _per_user(average_precision),
    "mrr@k": _per_user(reciprocal_rank),
    "dcg@k": _per_user(dcg, span=lambda _: (0, math.inf), uses_gains=True),
    "ndcg@k": _per_user(ndcg, uses_gains=True),
    "ndcg_exp@k": _per_user(ndcg_exp, uses_gains=True),
    "r_precision": _per_user(r_precision),
    "bpref": _per_user(bpref),
    "auc@k": _per_user(partial_auc, reads_past_k=True),
    "rated_precision@k": _pooled(rated_precision, counts_items=True),
    "ips_recall@k": _pooled(ips_recall, weighted=True),
    "ips_dcg@k": _pooled(ips_dcg, weighted=True, span=lambda best_rating: (0, best_rating)),
    "rmse": ErrorKind(power=2, lower_is_better=True),
    "mae": ErrorKind(power=1, lower_is_better=True),
    "ips_rmse": ErrorKind(power=2, lower_is_better=True, weighted=True, pooled=True),
    "ips_mae": ErrorKind(power=1, lower_is_better=True, weighted=True, pooled=True),
    "auc": AucKind(pooled=True),
    "log_loss": ErrorKind(power=1, of_probability=True, lower_is_better=True),
    "coverage@k": CatalogueKind(coverage),
    "gini@k": CatalogueKind(gini, lower_is_better=True),
    "novelty@k": ContentKind(
        lambda content: content.mean_of("-log2(probability)"),
        span=lambda users: (0, math.log2(users + 1)),
        by_popularity=True,
    ),
    "popularity@k": ContentKind(
        lambda content: content.mean_of("share"), lower_is_better=True, by_popularity=True
    ),
    "serendipity@k": ContentKind(
        lambda content: content.mean_serendipity(),
        span=lambda _: (0, math.inf),
        needs_training=True,
    ),
    "diversity@k": ContentKind(lambda content: content.mean_distance(), needs_features=True),
}
