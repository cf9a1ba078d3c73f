"""Held-out ratings, numbered by user and ready to be joined to any model's lists."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluation.errors import DataError
from evaluation.intervals import Array
from evaluation.ranking.metrics import Items, Lists, Unrated
from evaluation.tables import Table, same


def list_order(recommendations: Table) -> str:
    """SQL for the order of a list. Ties break by item id as text, descending, as in trec_eval."""
    return f"{'rank' if recommendations.has('rank') else 'score DESC'}, item_id::VARCHAR DESC"


def relevance_threshold(ratings: Table, given: float | None) -> float:
    """The least rating that is relevant. With two values or fewer it is the higher, if above 0."""
    if given is not None or not ratings.has("rating"):
        return 1.0 if given is None else given
    count, least, most = ratings.engine.row(
        f"SELECT count(DISTINCT rating), min(rating), max(rating) FROM {ratings.view}"
    )
    if count > 2:
        raise DataError(
            f"{ratings.title} has {count:,} different ratings, from {least:g} to {most:g}, so "
            "ranking metrics need `relevant_from`: the least rating that counts as relevant."
        )
    return float(most) if most > 0 else 1.0


class Ratings:
    def __init__(self, table: Table, relevant_from: float | None, unrated: Unrated) -> None:
        rating = "rating" if table.has("rating") else "1::DOUBLE"
        numbered = table.engine.store(f"""
            SELECT *, dense_rank() OVER (ORDER BY user_id::VARCHAR) - 1 AS user
            FROM (SELECT DISTINCT user_id, item_id, {rating} AS rating FROM {table.view})""")
        self._table = replace(table, view=numbered)
        self._relevant_from, self._unrated = relevant_from, unrated
        self.user_ids = table.engine.arrays(
            f"SELECT DISTINCT user, user_id FROM {numbered} ORDER BY user"
        )["user_id"]

    @cached_property
    def ideal(self) -> Items:
        sql = f"SELECT user, rating FROM {self._table.view} ORDER BY user, rating DESC"
        ratings = self._table.engine.arrays(sql)
        return _renumbered(ratings["user"], ratings["rating"])

    def lists(self, recommendations: Table) -> Lists:
        table, users = self._table, len(self.user_ids)
        pair = ("r", table), ("m", recommendations)
        found = table.engine.arrays(f"""
            SELECT r.user, m.place, r.rating FROM {table.view} r JOIN (
                SELECT user_id, item_id, row_number() OVER (
                    PARTITION BY user_id ORDER BY {list_order(recommendations)}) AS place
                FROM {recommendations.view}) m ON {same(["user_id", "item_id"], *pair)}
            ORDER BY r.user, m.place""")
        lengths = table.engine.arrays(f"""
            SELECT count(m.user_id) AS length
            FROM (SELECT DISTINCT user, user_id FROM {table.view}) r
            LEFT JOIN {recommendations.view} m ON {same(["user_id"], *pair)}
            GROUP BY r.user ORDER BY r.user""")["length"]
        items = Items(found["user"], found["place"], found["rating"])
        if self._unrated == "exclude":
            items = _renumbered(items.user, items.rating)
            lengths = np.bincount(items.user, minlength=users)
        threshold = relevance_threshold(table, self._relevant_from)
        return Lists(items, self.ideal, lengths, self._fills(), threshold)

    def errors(self, models: list[Table]) -> tuple[Any, list[Array]]:
        """For each pair that every model scored: its user, and each model's absolute error."""
        table = self._table
        joins = "".join(
            f" JOIN {model.view} m{index} ON "
            + same(["user_id", "item_id"], ("r", table), (f"m{index}", model))
            for index, model in enumerate(models)
        )
        columns = "".join(f", abs(m{i}.score - r.rating) AS e{i}" for i in range(len(models)))
        pairs = table.engine.arrays(f"SELECT r.user{columns} FROM {table.view} r{joins}")
        return pairs["user"], [pairs[f"e{index}"] for index in range(len(models))]

    def _fills(self) -> Array:
        ideal = self.ideal
        if self._unrated == "user_mean":
            means: Array = np.bincount(ideal.user, ideal.rating) / np.bincount(ideal.user)
            return means
        fill = self._unrated if isinstance(self._unrated, float) else 0.0
        return np.full(len(self.user_ids), fill)


def _renumbered(user: Any, rating: Array) -> Items:
    """Rank each user's items from 1, in the order given."""
    return Items(user, np.arange(len(user)) - np.searchsorted(user, user) + 1, rating)
