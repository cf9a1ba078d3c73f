"""Built-in baselines: lists of the most popular items, and of random ones."""

from typing import Literal

from evaluation.data.tables import Table
from evaluation.engines.sql import ROW
from evaluation.ranking.training import also_in, raters_in

Builtin = Literal["popular", "random"]
TITLES: dict[Builtin, str] = {"popular": "the most popular items", "random": "random items"}


def builtin_lists(kind: Builtin, ratings: Table, training: Table, depth: int) -> Table:
    """Make a list for each user of `ratings`.

    A weak baseline would flatter every candidate, so the lists skip what a user has seen unless
    keeping those items gives more hits.
    """
    unseen = lists_of(kind, ratings, training, depth, skips_seen=True)
    if kind == "random" or not also_in(ratings, training).count():
        return unseen
    any_item = lists_of(kind, ratings, training, depth, skips_seen=False)
    return max(unseen, any_item, key=lambda lists: also_in(lists, ratings).count())


def lists_of(kind: Builtin, ratings: Table, training: Table, depth: int, skips_seen: bool) -> Table:
    """Make lists of `depth` items from the training set, with or without users' seen items."""
    engine = ratings.engine
    order = "raters DESC, item DESC" if kind == "popular" else "md5(item), item"
    items = engine.store(
        f"SELECT item, row_number() OVER (ORDER BY {order}) AS slot FROM {raters_in(training)}"
    )
    seen = f"""(
        SELECT DISTINCT user_id::VARCHAR AS person, item_id::VARCHAR AS item
        FROM {training.view} WHERE {skips_seen})"""
    # Each user reads as much further down the order as they have items to skip.
    users = engine.store(f"""
        SELECT person, {depth} + coalesce(skipped, 0) AS reach,
            row_number() OVER (ORDER BY md5(person), person) AS number
        FROM (SELECT DISTINCT user_id::VARCHAR AS person FROM {ratings.view})
        LEFT JOIN (SELECT person, count(*) AS skipped FROM {seen} GROUP BY person)
            USING (person)""")
    size = engine.value(f"SELECT count(*) FROM {items}")
    furthest = engine.value(f"SELECT max(reach) FROM {users}")
    # A random list is a stretch of one shuffled order, so it is the same on every engine and day.
    start = "0" if kind == "popular" else f"number * {depth}"
    offered = f"""(
        SELECT person, step, item FROM (
            SELECT person, step, ({start} + step - 1) % {size} + 1 AS slot
            FROM {users} JOIN (SELECT slot AS step FROM {items} WHERE slot <= {furthest})
                ON step <= reach)
        JOIN {items} USING (slot))"""
    view = engine.store(f"""
        SELECT 0::BIGINT AS {ROW}, person AS user_id, item AS item_id, place::DOUBLE AS rank FROM (
            SELECT person, item, row_number() OVER (PARTITION BY person ORDER BY step) AS place
            FROM {offered} o ANTI JOIN {seen} s USING (person, item))
        WHERE place <= {depth}""")
    types = {"user_id": "VARCHAR", "item_id": "VARCHAR", "rank": "DOUBLE"}
    return Table(engine, view, f"The list of {TITLES[kind]}", files=(), types=types)


def is_builtin(lists: Table) -> bool:
    return not lists.files
