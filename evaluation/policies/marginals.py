"""A policy's marginals, over slots or over categories, for which more of the log can speak.

Each turns a table into another, so weights and support are then found as they are for items.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from evaluation.data.joins import Joined
from evaluation.data.positions import by_slot, first_position
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.policies.policy import Lists, Part, Policy, Pool, place_in, probability_in


def by_attention(logs: Table, policy: Policy, attention: Sequence[float]) -> Policy:
    """Each item's share of a list's attention, whichever slot it is in."""
    shares = [each / sum(attention) for each in attention]
    share = by_slot(logs, shares, "p.position")

    def of_part(part: Part, table: Table) -> Part:
        if "position" not in table.keys:
            return part
        keys = [key for key in table.keys if key != "position"]
        columns, types = sql.columns([*keys, "item_id"]), table.types_of([*keys, "item_id"])
        query, look_up = f"{share} AS probability FROM {table.view} p", None
        if part.lists:
            look_up = partial(_share_of_place, part.lists, shares)
        else:
            total = f"sum({probability_in(table, 'p')} * {share})"
            query = f"{total} AS probability FROM {table.view} p GROUP BY ALL"
        table = table.derived(f"SELECT {columns}, {query}", types | {"probability": "DOUBLE"}, keys)
        pool = part.pool and Pool(part.pool.contents, most=max(shares) if look_up else 1)
        return replace(part, table=table, lists=None, look_up=look_up, pool=pool)

    # It is asked for under many curves, which then share one look-up of each row's place.
    return replace(policy, reused=True).with_parts(of_part)


def _share_of_place(lists: Lists, shares: Sequence[float], logs: Table) -> Joined:
    """The place is the same under any curve, so the lists are joined once for all curves."""
    place = place_in(logs, lists)
    position = f"({place.value} + {first_position(logs)})"
    return Joined(by_slot(logs, shares, position), place.joins)


def with_categories(table: Table, items: Table, category: str) -> Table:
    """Its `item_id` becomes the item's category. An item that has none is one of its own."""
    label = f"coalesce('category ' || i.{sql.column(category)}, 'item ' || l.item_id)"
    join = f"LEFT JOIN {items.view} i ON {sql.join_on(['item_id'], ('l', table), ('i', items))}"
    return table.with_columns({"item_id": label}, "VARCHAR", join)


def by_category(policy: Policy, items: Table, category: str) -> Policy:
    def of_part(part: Part, table: Table) -> Part:
        labelled, columns = with_categories(table, items, category), [*table.keys, "item_id"]
        query = f"""
            SELECT {sql.columns(columns)}, sum({probability_in(table, "p")}) AS probability
            FROM {labelled.view} p GROUP BY ALL"""
        types = labelled.types_of(columns) | {"probability": "DOUBLE"}
        table = table.derived(query, types, table.keys)
        return replace(part, table=table, lists=None, look_up=None, pool=None)

    return policy.with_parts(of_part)
