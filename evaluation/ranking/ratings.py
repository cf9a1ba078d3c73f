"""Held-out ratings, numbered by user and ready to be joined to any model's lists."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

from evaluation.data.schemas import PAIR
from evaluation.data.tables import Table
from evaluation.data.top_k import top_k
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.errors import DataError
from evaluation.ranking.builtins import is_builtin
from evaluation.ranking.shards import ListName, Shard
from evaluation.ranking.training import also_in

_MOST_FOR_TOP_N = 200


def with_places(lists: Table, depth: int | None = None, keys: Sequence[str] = ("user_id",)) -> str:
    """SQL for each key's items with their `place`, from 1, down to `depth`.

    Ties break by item id as text, descending, as in trec_eval.
    """
    rows, key = lists.view, sql.columns(keys)
    within_depth = f"place <= {depth}" if depth else "true"
    columns = sql.columns([*keys, "item_id", ROW, *filter(lists.has, ["score"])])
    if is_builtin(lists):
        return f"(FROM (SELECT {columns}, rank::BIGINT AS place FROM {rows}) WHERE {within_depth})"
    if best := top_k(replace(lists, keys=tuple(keys)), depth):
        return f"(SELECT {columns}, place FROM {best.view} WHERE {within_depth})"
    if keys and depth and depth <= _MOST_FOR_TOP_N and lists.engine.has_top_n:
        # Finding each key's cut-off first leaves far fewer rows to sort.
        merit = "-rank" if lists.has("rank") else "score"
        rows = f"""(
            FROM {rows} JOIN (
                SELECT {key}, max({merit}, {depth})[-1] AS cut_off FROM {rows} GROUP BY {key}
            ) USING ({key}) WHERE {merit} >= cut_off)"""
    order = f"{'rank' if lists.has('rank') else 'score DESC'}, item_id::VARCHAR DESC"
    within = f"PARTITION BY {key}" if keys else ""
    return f"""(
        FROM (SELECT {columns},
            row_number() OVER ({within} ORDER BY {order}) AS place FROM {rows})
        WHERE {within_depth})"""


def _lengths(lists: Table, depth: int | None) -> str:
    """SQL for the `length` of each user's list."""
    if is_builtin(lists):
        return f"(SELECT DISTINCT user_id, length FROM {lists.view})"
    if best := top_k(replace(lists, keys=("user_id",)), depth):
        return f"(SELECT user_id, peers AS length FROM {best.by_key})"
    return f"(SELECT user_id, count(*) AS length FROM {lists.view} GROUP BY ALL)"


class Ratings:
    """Held-out ratings with one row for each pair, a user number, and a weight.

    The weight is 1 / propensity. With a `popularity_power`, the propensity is the item's count over
    the largest, to that power. `heaviest` is the largest weight that any pair could have had.
    """

    def __init__(
        self,
        table: Table,
        relevant_from: float | None,
        popularity_power: float | None = None,
        min_propensity: float | None = None,
    ) -> None:
        rating = "rating" if table.has("rating") else "1::DOUBLE"
        propensity = "propensity" if table.has("propensity") else "1::DOUBLE"
        engine = table.engine
        users = engine.store(f"""
            SELECT user_id, row_number() OVER (ORDER BY user_id::VARCHAR) - 1 AS user_number
            FROM (SELECT DISTINCT user_id FROM {table.view})""")
        pairs = f"""
            SELECT user_id, item_id, {rating} AS rating, {propensity} AS propensity
            FROM {table.view}"""
        if engine.may_repeat(table.view, sql.columns(PAIR)):
            pairs = f"""
                SELECT user_id, item_id, max(rating) AS rating, avg(propensity) AS propensity
                FROM ({pairs}) GROUP BY ALL"""
        weight = "1 / propensity"
        if popularity_power is not None:
            counts = f"SELECT count(*) AS raters FROM ({pairs}) GROUP BY item_id"
            most = sql.number(engine.value(f"SELECT max(raters) FROM ({counts})"))
            rarity = f"{most} / (count(*) OVER (PARTITION BY item_id))"
            weight = f"pow({rarity}, {sql.number(popularity_power)})"
        numbered = engine.store(
            f"SELECT *, {weight} AS weight FROM ({pairs}) JOIN {users} USING (user_id)"
        )
        self.table = replace(table, view=numbered)
        self.is_weighted = table.has("propensity") or popularity_power is not None
        self._relevant_from, self.whole = relevant_from, self.table
        # For a replicate: the rows that it shares with the others, and its own column of weights.
        self._shared: tuple[str, str] | None = None
        self.user_ids = engine.arrays(f"FROM {users} ORDER BY user_number")["user_id"]
        self.least, self.most, heaviest = engine.row(
            f"SELECT min(rating), max(rating), max(weight) FROM {numbered}"
        )
        self.heaviest = max(heaviest, 1 / min_propensity) if min_propensity else heaviest

    def among(self, pairs: Table) -> Self:
        """Keep only these pairs, with the same user numbers, weights and scale."""
        part = copy(self)
        part.table = also_in(self.table, pairs)
        return part

    def replicates(self, weights: str, count: int) -> Iterator[Self]:
        """The pairs in the view `weights`, counted by its `weight0`, then by `weight1`, and on."""
        engine = self.table.engine
        shared = engine.store(f"""
            SELECT * EXCLUDE (weight) FROM {self.table.view}
            JOIN {weights} USING (user_id, item_id)""")
        for column in (f"weight{n}" for n in range(count)):
            each, view = copy(self), engine.view(f"SELECT *, {column} AS weight FROM {shared}")
            each.table, each._shared = replace(self.table, view=view), (shared, column)
            yield each

    def relevance_threshold(self) -> float:
        """The least rating that is relevant. Of two values it is the higher, if that is above 0."""
        if self._relevant_from is not None:
            return self._relevant_from
        count = self.table.engine.value(f"SELECT count(DISTINCT rating) FROM {self.whole.view}")
        if count > 2:
            raise DataError(
                f"{self.table.title} has {count:,} different ratings, from {self.least:g} to "
                f"{self.most:g}, so ranking metrics need `relevant_from`: the least rating that "
                "counts as relevant."
            )
        return float(self.most) if self.most > 0 else 1.0

    def shards(
        self, models: Mapping[ListName, Table], depth: int | None
    ) -> Callable[[Callable[[Shard], Any]], list[Any]]:
        """Join the lists to the ratings, and return a `map` over shards of the users."""
        engine, columns, joins = self.table.engine, dict[str, str](), ""
        for n, lists in enumerate(models.values()):
            ours = "r", self.table
            columns |= {f"place{n}": f"m{n}.place", f"length{n}": f"c{n}.length"}
            joins += f"""
                LEFT JOIN {with_places(lists, depth)} m{n}
                    ON {sql.join_on(["user_id", "item_id"], ours, (f"m{n}", lists))}
                LEFT JOIN {_lengths(lists, depth)} c{n}
                    ON {sql.join_on(["user_id"], ours, (f"c{n}", lists))}"""
        rows, weight = self._shared or (self.table.view, "weight")
        placed = "".join(f", coalesce({value}, 0) AS {name}" for name, value in columns.items())
        query = f"SELECT r.*{placed} FROM {rows} r {joins}"
        # Replicates differ only in their weights, so the lists are joined once for all of them.
        rows = engine.store(query) if self._shared else f"({query})"
        read = ", ".join(["user_number", "rating", f"{weight} AS weight", *columns])
        return engine.shards(
            f"SELECT {read} FROM {rows}",
            "user_number",
            partial(Shard, list(models), self.relevance_threshold()),
        )
