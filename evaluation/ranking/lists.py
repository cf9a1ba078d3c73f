"""Arrays of where each user's rated items fall in a model's lists."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Index = NDArray[np.int64]
Unrated = Literal["zero", "exclude", "user_mean"] | float


@dataclass(frozen=True)
class Items:
    """Rated items, sorted by user and then by rank (from 1). Users are numbered from 0.

    `weight` is 1 over the probability that the item got a rating.
    """

    user: Index
    rank: Index
    rating: Array
    weight: Array

    def where(self, kept: NDArray[Any] | slice) -> "Items":
        return Items(self.user[kept], self.rank[kept], self.rating[kept], self.weight[kept])

    def plus(self, other: "Items") -> "Items":
        both = Items(**{k: np.concatenate([v, vars(other)[k]]) for k, v in vars(self).items()})
        return both.where(np.lexsort((both.rank, both.user)))

    def renumbered(self) -> Self:
        """Rank each user's items from 1 again, in the same order."""
        return replace(self, rank=self.cumulative(np.ones(len(self.user), dtype=bool)))

    def best_first(self) -> "Items":
        return self.where(np.lexsort((-self.rating, self.user))).renumbered()

    def cumulative(self, flags: NDArray[np.bool_]) -> Any:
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
        """Sum `values`, one for each of the items, by user. None counts the items."""
        return np.bincount(items.user, values, len(self.length)).astype(float)

    @cached_property
    def relevant(self) -> Array:
        """Each user's number of relevant items."""
        return self.per_user(self.ideal, self.ideal.rating >= self.relevant_from)

    def hits(self, k: Any) -> NDArray[np.bool_]:
        """Which of the `found` items are relevant and in the top k."""
        hits: NDArray[np.bool_] = (self.found.rating >= self.relevant_from) & (self.found.rank <= k)
        return hits

    def hit_count(self, k: Any) -> Array:
        """Each user's number of relevant items in the top k."""
        return self.per_user(self.found, self.hits(k))

    def treated(self, unrated: Unrated) -> Self:
        """Apply a treatment of unrated items: drop them, or give them a rating."""
        users = len(self.length)
        if unrated == "exclude":
            found = self.found.renumbered()
            return replace(self, found=found, length=np.bincount(found.user, minlength=users))
        if unrated == "user_mean":
            counts = np.maximum(self.per_user(self.ideal, None), 1)
            return replace(self, fill=self.per_user(self.ideal, self.ideal.rating) / counts)
        return replace(self, fill=np.full(users, 0.0 if unrated == "zero" else unrated))

    def with_unrated_as(self, k: int, rating: float) -> Self:
        """Give every unrated item in the top k this rating."""
        sizes, rated = np.minimum(self.length, k), self.found.where(self.found.rank <= k)
        starts, is_open = sizes.cumsum() - sizes, np.ones(sizes.sum(), bool)
        is_open[starts[rated.user] + rated.rank - 1] = False
        user = np.repeat(np.arange(len(sizes)), sizes)[is_open]
        rank = np.flatnonzero(is_open) - starts[user] + 1
        added = Items(user, rank, np.full(len(user), rating), np.ones(len(user)))
        return replace(
            self, found=self.found.plus(added), ideal=self.ideal.plus(added).best_first()
        )

    def within(self, retrieved: "Lists") -> Self:
        """Count as relevant only what the first stage retrieved."""
        return replace(self, ideal=retrieved.found.best_first())
