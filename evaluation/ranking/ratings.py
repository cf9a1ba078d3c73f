"""Held-out ratings, numbered by user and ready to be joined to any model's lists."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from evaluation.engine import number
from evaluation.errors import DataError
from evaluation.intervals import Array
from evaluation.ranking.lists import Items, Lists
from evaluation.tables import Table, same

_MOST_PRESELECTED = 200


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


def with_places(recommendations: Table, depth: int | None = None) -> str:
    """SQL for each user's items with their `place`, from 1, and perhaps none below `depth`."""
    rows = recommendations.view
    if depth and depth <= _MOST_PRESELECTED:
        # Finding each user's cut-off first leaves far fewer rows to sort.
        merit = "-rank" if recommendations.has("rank") else "score"
        rows = f"""(
            FROM {rows} JOIN (
                SELECT user_id, max({merit}, {depth})[-1] AS cut_off FROM {rows} GROUP BY user_id
            ) USING (user_id) WHERE {merit} >= cut_off)"""
    return f"""(
        SELECT user_id, item_id, row_number() OVER (
            PARTITION BY user_id ORDER BY {list_order(recommendations)}) AS place
        FROM {rows})"""


class Ratings:
    """With a `popularity_power`, an item's chance of being rated is its count to that power."""

    def __init__(
        self, table: Table, relevant_from: float | None, popularity_power: float | None = None
    ) -> None:
        rating = "rating" if table.has("rating") else "1::DOUBLE"
        propensity = "avg(propensity)" if table.has("propensity") else "1::DOUBLE"
        weight = "1 / propensity"
        if popularity_power is not None:
            weight = f"pow(count(*) OVER (PARTITION BY item_id), {number(-popularity_power)})"
        numbered = table.engine.store(f"""
            SELECT *, dense_rank() OVER (ORDER BY user_id::VARCHAR) - 1 AS user, {weight} AS weight
            FROM (SELECT user_id, item_id, max({rating}) AS rating, {propensity} AS propensity
                FROM {table.view} GROUP BY ALL)""")
        self.table = replace(table, view=numbered)
        self.is_weighted = table.has("propensity") or popularity_power is not None
        self._relevant_from = relevant_from
        self.user_ids = table.engine.arrays(
            f"SELECT DISTINCT user, user_id FROM {numbered} ORDER BY user"
        )["user_id"]

    @cached_property
    def ideal(self) -> Items:
        columns = "user, 0 AS rank, rating, weight"
        sql = f"SELECT {columns} FROM {self.table.view} ORDER BY user, rating DESC"
        return Items(**self.table.engine.arrays(sql)).closed_up()

    @cached_property
    def relevant_from(self) -> float:
        return relevance_threshold(self.table, self._relevant_from)

    def lists(self, recommendations: Table, depth: int | None = None) -> Lists:
        table = self.table
        pair = ("r", table), ("m", recommendations)
        found = table.engine.arrays(f"""
            SELECT r.user, m.place AS rank, r.rating, r.weight FROM {table.view} r
            JOIN {with_places(recommendations, depth)} m
                ON {same(["user_id", "item_id"], *pair)}
            ORDER BY r.user, m.place""")
        lengths = table.engine.arrays(f"""
            SELECT coalesce(m.length, 0) AS length
            FROM (SELECT DISTINCT user, user_id FROM {table.view}) r
            LEFT JOIN (
                SELECT user_id, count(*) AS length FROM {recommendations.view} GROUP BY ALL
            ) m ON {same(["user_id"], *pair)}
            ORDER BY r.user""")["length"]
        return Lists(
            Items(**found), self.ideal, lengths, np.zeros(len(lengths)), self.relevant_from
        )

    def errors(self, models: list[Table]) -> tuple[Any, Array, list[Array]]:
        """For each pair that every model scored: its user, its weight and each model's error."""
        table = self.table
        joins = "".join(
            f" JOIN {model.view} m{index} ON "
            + same(["user_id", "item_id"], ("r", table), (f"m{index}", model))
            for index, model in enumerate(models)
        )
        columns = "".join(f", abs(m{i}.score - r.rating) AS e{i}" for i in range(len(models)))
        pairs = table.engine.arrays(f"SELECT r.user, r.weight{columns} FROM {table.view} r{joins}")
        return pairs["user"], pairs["weight"], [pairs[f"e{n}"] for n in range(len(models))]
