"""Each ranking metric is one function from the rated items in users' lists to a value per user."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from evaluation.errors import DataError, choices

Array = NDArray[np.float64]
Index = NDArray[np.int64]
Unrated = Literal["zero", "exclude", "user_mean"] | float

MAX_K = 1_000_000


@dataclass(frozen=True)
class Items:
    """Rated items, sorted by user and then by rank (from 1). Users are numbered from 0."""

    user: Index
    rank: Index
    rating: Array

    def running(self, flags: NDArray[np.bool_]) -> Any:
        """For each item, how many flagged items its user has up to and including it."""
        totals = np.cumsum(flags)
        return totals - (totals - flags)[np.searchsorted(self.user, self.user)]


@dataclass(frozen=True)
class Lists:
    """One model's lists, reduced to where the rated items fell.

    `ideal` is every rating in the best order, `length` the length of each user's list, and
    `fill` the rating that each user's unrated items are taken to have.
    """

    found: Items
    ideal: Items
    length: Index
    fill: Array
    relevant_from: float

    def per_user(self, items: Items, values: Any) -> Array:
        return np.bincount(items.user, values, len(self.length)).astype(float)

    @cached_property
    def relevant(self) -> Array:
        return self.per_user(self.ideal, self.ideal.rating >= self.relevant_from)

    def hits(self, k: Any) -> NDArray[np.bool_]:
        hits: NDArray[np.bool_] = (self.found.rating >= self.relevant_from) & (self.found.rank <= k)
        return hits


def precision(lists: Lists, k: int) -> Any:
    """Relevant items in the top k, over k. One hit in a list of two gives 1/3 at k = 3."""
    return lists.per_user(lists.found, lists.hits(k)) / k


def recall(lists: Lists, k: int) -> Any:
    """Relevant items in the top k, over all the user's relevant items."""
    return lists.per_user(lists.found, lists.hits(k)) / lists.relevant


def f1(lists: Lists, k: int) -> Any:
    """The harmonic mean of precision and recall: 2 hits / (k + relevant)."""
    return 2 * lists.per_user(lists.found, lists.hits(k)) / (k + lists.relevant)


def hit_rate(lists: Lists, k: int) -> Any:
    """1 if the top k has a relevant item, else 0."""
    return np.sign(lists.per_user(lists.found, lists.hits(k)))


def average_precision(lists: Lists, k: int) -> Any:
    """The precision at each hit, summed, over relevant. Hits at 1 and 3 of two: (1 + 2/3) / 2."""
    found, hits = lists.found, lists.hits(k)
    return lists.per_user(found, hits * found.running(hits) / found.rank) / lists.relevant


def reciprocal_rank(lists: Lists, k: int) -> Any:
    """1 over the rank of the first hit, or 0. Hits at 2 and 3 give 1/2."""
    found, hits = lists.found, lists.hits(k)
    return lists.per_user(found, (hits & (found.running(hits) == 1)) / found.rank)


def r_precision(lists: Lists, _: int) -> Any:
    """Precision at k equal to the user's number of relevant items."""
    hits = lists.hits(lists.relevant[lists.found.user])
    return lists.per_user(lists.found, hits) / lists.relevant


def bpref(lists: Lists, _: int) -> Any:
    """How seldom a rated, irrelevant item is above a relevant one. Unrated items play no part."""
    found, hits = lists.found, lists.hits(math.inf)
    # As in trec_eval, a negative rating is no judgment.
    irrelevant = (lists.ideal.rating >= 0) & (lists.ideal.rating < lists.relevant_from)
    most = np.minimum(lists.relevant, lists.per_user(lists.ideal, irrelevant))[found.user]
    above = np.minimum(found.running(~hits & (found.rating >= 0)), most)
    return lists.per_user(found, hits * (1 - above / np.maximum(most, 1))) / lists.relevant


def _linear(rating: Array) -> Any:
    return np.maximum(rating, 0)


def _exponential(rating: Array) -> Any:
    return np.exp2(_linear(rating)) - 1


def _discounted(
    lists: Lists, items: Items, length: Any, k: int, gain: Callable[[Array], Any]
) -> Any:
    """Every slot earns the fill's gain, and a rated item earns its own instead."""
    slots = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(k) + 2))])
    fill = gain(lists.fill)
    extra = (items.rank <= k) * (gain(items.rating) - fill[items.user]) / np.log2(items.rank + 1)
    return fill * slots[np.minimum(length, k)] + lists.per_user(items, extra)


def dcg(lists: Lists, k: int, gain: Callable[[Array], Any] = _linear) -> Any:
    """The sum of rating / log2(rank + 1). Ratings 3 and 2 at ranks 1 and 3 give 3 + 2/2."""
    return _discounted(lists, lists.found, lists.length, k, gain)


def ndcg(lists: Lists, k: int, gain: Callable[[Array], Any] = _linear) -> Any:
    """DCG over that of the best possible list, in which fills displace lower ratings."""
    ideal = lists.ideal
    kept = ideal.rating >= lists.fill[ideal.user]
    best = Items(ideal.user[kept], ideal.rank[kept], ideal.rating[kept])
    most = _discounted(lists, best, k, k, gain)
    return np.where(most > 0, dcg(lists, k, gain) / most, 0.0)


def ndcg_exp(lists: Lists, k: int) -> Any:
    """nDCG with the gain 2^rating - 1."""
    return ndcg(lists, k, _exponential)


Ranking = Callable[[Lists, int], Any]

RANKING: Mapping[str, Ranking] = {
    "precision@k": precision,
    "recall@k": recall,
    "f1@k": f1,
    "hit_rate@k": hit_rate,
    "map@k": average_precision,
    "mrr@k": reciprocal_rank,
    "dcg@k": dcg,
    "ndcg@k": ndcg,
    "ndcg_exp@k": ndcg_exp,
    "r_precision": r_precision,
    "bpref": bpref,
}
# The power of the absolute error that each of these averages.
ERROR_POWERS: Mapping[str, int] = {"rmse": 2, "mae": 1}
DEFAULT_METRICS = ("precision@10", "recall@10", "ndcg@10", "mrr@10")


@dataclass(frozen=True)
class Metric:
    """A metric as a study names it, such as retrieved.recall@100."""

    label: str
    kind: str
    k: int
    stage: Literal["recommendations", "retrieved"]

    @property
    def is_error(self) -> bool:
        return self.kind in ERROR_POWERS


def names_a_metric(label: str) -> bool:
    """Whether a name is meant as an offline metric and not as a column of the log."""
    return "@" in label or label.startswith("retrieved.") or label in {*RANKING, *ERROR_POWERS}


def parse_metric(label: str) -> Metric:
    base, at, cutoff = label.removeprefix("retrieved.").partition("@")
    kind = base + "@k" * len(at)
    if kind not in RANKING and kind not in ERROR_POWERS:
        raise DataError(f"There is no metric {label!r}. {choices(kind, [*RANKING, *ERROR_POWERS])}")
    if at and not (re.fullmatch(r"[0-9]{1,7}", cutoff) and 1 <= int(cutoff) <= MAX_K):
        raise DataError(
            f"The cut-off in {label!r} must be a whole number from 1 to {MAX_K:,}, as in {base}@10."
        )
    stage: Any = "retrieved" if label.startswith("retrieved.") else "recommendations"
    return Metric(label, kind, int(cutoff or 0), stage)


def parse_unrated(spec: object) -> Unrated:
    match spec:
        case "zero" | "exclude" | "user_mean":
            return spec
        case {"fill": int() | float() as fill, **rest} if not rest and math.isfinite(fill):
            return float(fill)
    raise DataError(
        f"`unrated` is {spec!r}, but must be zero, exclude, user_mean, or like {{fill: 2.5}}."
    )
