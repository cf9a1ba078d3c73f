"""Checks that the ids of ratings, lists, the training set and the catalogue find their partners."""

from evaluation.checks.check import NEITHER, Bounds, Check
from evaluation.checks.observations import Observation, counted, example_values
from evaluation.data.tables import Table
from evaluation.ranking.ratings import with_places
from evaluation.ranking.training import not_in

PARTNER_IDS = Check(
    "partner_ids",
    "warning",
    "Spell each id the same in every table: export ids as text, so that they keep their leading "
    "zeros. If such ids really are different items, list them all in `items`.",
    withholds=NEITHER,
)
CATALOGUED_ITEMS = Check(
    "catalogued_items",
    "warning",
    "Give `items` a row for every item that a model recommends, under the same id.",
    Bounds(most=0.01),
    NEITHER,
)


def spelt_alike(table: Table, other: Table, column: str, items: Table | None) -> Observation:
    """Count each side's ids with no partner, and those that miss one only by case or leading zeros.

    Spellings that are all in the catalogue `items` are different items.
    """
    engine, sides = table.engine, [table, other, *([items] if items and items.has(column) else [])]
    listed = " UNION ALL ".join(
        f"SELECT {column}::VARCHAR AS id, {n} AS side FROM {side.distinct(column)}"
        for n, side in enumerate(sides)
    )
    ids = engine.store(f"""
        SELECT id, max((side = 0)::INT) AS ours, max((side = 1)::INT) AS theirs,
            max((side = 2)::INT) AS catalogued
        FROM ({listed}) GROUP BY id HAVING min(side) < 2""")
    only_ours, only_theirs = engine.row(f"SELECT sum(1 - theirs), sum(1 - ours) FROM {ids}")
    alike = f"""(
        SELECT min(id) AS one, max(id) AS other FROM {ids}
        GROUP BY regexp_replace(lower(id), '^0+', '')
        HAVING max(ours) = 1 AND max(theirs) = 1 AND min(ours * theirs) = 0
            AND min(catalogued) = 0)"""
    count = engine.value(f"SELECT count(*) FROM {alike}")
    statement = (
        f"{table.title} has {counted(only_ours, column)} that {other.title} lacks, and lacks "
        f"{only_theirs:,} of those in it."
    )
    if count:
        pairs = engine.rows(f"FROM {alike} ORDER BY one LIMIT 3")
        statement += (
            f" {count:,} would match but for case or leading zeros, such as "
            f"{', '.join(map(' and '.join, pairs))}."
        )
    return Observation(PARTNER_IDS, count, statement)


def catalogued_items(lists: Table, items: Table, k: int) -> Observation:
    """Measure the share of the top k that the catalogue lacks, and so its metrics cannot count."""
    top = lists.derived(f"FROM {with_places(lists, k)}", lists.types_of(["item_id"]))
    absent = not_in(top, items, ["item_id"])
    share = absent.count() / max(top.count(), 1)
    statement = f"{lists.title}: {items.title} lacks {share:.1%} of the top {k}"
    statement += f", such as {example_values(absent, ['item_id'])}." if share else "."
    return Observation(CATALOGUED_ITEMS, share, statement)
