"""Built-in baselines: lists of the most popular items, and of random ones."""

from typing import Literal

from evaluation.data.tables import Table
from evaluation.engines.sql import ROW
from evaluation.ranking.training import also_in, raters_in

Builtin = Literal["popular", "random"]
TITLES: dict[Builtin, str] = {"popular": "the most popular items", "random": "random items"}


def builtin_lists(kind: Builtin, ratings: Table, training: Table, depth: int) -> Table:
    """Rank the training set's items for each user of `ratings`.

    A weak baseline would flatter every candidate, so the lists skip what a user has seen unless
    keeping those items gives more hits.
    """
    unseen = lists_of(kind, ratings, training, depth, skips_seen=True)
    if kind == "random" or not also_in(ratings, training).count():
        return unseen
    any_item = lists_of(kind, ratings, training, depth, skips_seen=False)
    return max(
        unseen, any_item, key=lambda lists: also_in(lists, ratings).count(f"rank <= {depth}")
    )


def lists_of(kind: Builtin, ratings: Table, training: Table, depth: int, skips_seen: bool) -> Table:
    """Rank all of the training set's items, with or without each user's seen ones.

    Only the rows that a metric can read are made: the first `depth`, and the user's rated items
    wherever they fall. Each has its `rank` in the whole list, and that list's `length`.
    """
    engine = ratings.engine
    order = "raters DESC, item DESC" if kind == "popular" else "md5(item), item"
    items = engine.store(
        f"SELECT item, row_number() OVER (ORDER BY {order}) AS slot FROM {raters_in(training)}"
    )
    pairs = "SELECT DISTINCT user_id::VARCHAR AS person, item_id::VARCHAR AS item"
    seen = f"({pairs} FROM {training.view} WHERE {skips_seen})"
    size = engine.value(f"SELECT count(*) FROM {items}")
    # A random list is a stretch of one shuffled order, so it is the same on every engine and day.
    stride = 0 if kind == "popular" else depth
    users = engine.store(f"""
        SELECT person, coalesce(skipped, 0) AS skipped,
            (row_number() OVER (ORDER BY md5(person), person))::BIGINT * {stride} % {size} AS passed
        FROM (SELECT DISTINCT user_id::VARCHAR AS person FROM {ratings.view})
        LEFT JOIN (SELECT person, count(*) AS skipped FROM {seen} GROUP BY person)
            USING (person)""")
    furthest = depth + engine.value(f"SELECT max(skipped) FROM {users}")
    # Each user reads as much further down the order as they have items to skip.
    top = f"""
        SELECT person, item, 0 AS is_seen FROM (
            SELECT person, (passed + step - 1) % {size} + 1 AS slot
            FROM {users} JOIN (SELECT slot AS step FROM {items} WHERE slot <= {furthest})
                ON step <= {depth} + skipped)
        JOIN {items} USING (slot)"""
    steps = f"""(
        SELECT person, item, is_seen, skipped, (slot - 1 - passed + {size}) % {size} + 1 AS step
        FROM (SELECT person, item, max(is_seen) AS is_seen FROM (
            {top} UNION ALL {pairs}, 0 AS is_seen FROM {ratings.view}
            UNION ALL SELECT person, item, 1 AS is_seen FROM {seen}) GROUP BY person, item)
        JOIN {items} USING (item) JOIN {users} USING (person))"""
    view = engine.store(f"""
        SELECT 0::BIGINT AS {ROW}, person AS user_id, item AS item_id, place::DOUBLE AS rank,
            {size} - skipped AS length
        FROM (SELECT *, step - sum(is_seen) OVER (PARTITION BY person ORDER BY step) AS place
            FROM {steps})
        WHERE is_seen = 0""")
    types = {"user_id": "VARCHAR", "item_id": "VARCHAR", "rank": "DOUBLE"}
    return Table(engine, view, f"The list of {TITLES[kind]}", files=(), types=types)


def is_builtin(lists: Table) -> bool:
    return not (lists.files or lists.origin)
