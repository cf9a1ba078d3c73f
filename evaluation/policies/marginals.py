"""A policy's marginals, over slots or over categories, for which more of the log can speak.

Each turns a table into another, so weights and support are then found as they are for items.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from evaluation.data.joins import Joined, joins_of
from evaluation.data.positions import LENGTH, by_slot, has_short_lists, over_list
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.policies.policy import (
    Lists,
    Part,
    Policy,
    Pool,
    place_in,
    probability,
    probability_in,
)


def by_attention(logs: Table, policy: Policy, shares: Sequence[float]) -> Policy:
    """Each item's share of a list's attention, whichever slot it is in. `shares` are the slots'."""
    share = by_slot(logs, shares, "p.position")

    def of_part(part: Part, table: Table) -> Part:
        if "position" not in table.keys:
            return part
        keys = [key for key in table.keys if key != "position"]
        columns, types = sql.columns([*keys, "item_id"]), table.types_of([*keys, "item_id"])
        query = f"{share} AS probability FROM {table.view} p"
        if not part.lists:
            total = f"sum({probability_in(table, 'p')} * {share})"
            query = f"{total} AS probability FROM {table.view} p GROUP BY ALL"
        table = table.derived(f"SELECT {columns}, {query}", types | {"probability": "DOUBLE"}, keys)
        pool = part.pool and Pool(part.pool.contents, most=max(shares) if part.lists else 1)
        by_key = partial(in_lists, part.lists) if part.lists else None
        return replace(part, table=table, lists=None, look_up=None, by_key=by_key, pool=pool)

    def in_lists(lists: Lists, rows: Table) -> Joined:
        slot, joins = lists.slot(rows)
        return Joined(sql.pick(shares, slot), joins)

    return policy.with_parts(of_part)


def share_of_attention(logs: Table, policy: Policy, shares: Sequence[float]) -> Joined:
    """That share for each row's item, within the slots that the row's list has."""

    def of_part(part: Part) -> Joined:
        # The place is the same under any curve, so the lists are joined once for all curves.
        if place := part.place or (part.lists and place_in(logs, part.lists)):
            share = sql.pick(shares, place.value)
            if has_short_lists(logs, len(shares)):
                share = f"CASE WHEN {place.value} < l.{LENGTH} THEN {share} ELSE 0 END"
            return Joined(part.weighted(share), place.joins)
        found = probability(logs, by_attention(logs, Policy((part,), reused=True), shares))
        if part.table and "position" in part.table.keys:
            return found
        return Joined(f"{found.value} * {over_list(logs, shares)}", found.joins)

    parts = list(map(of_part, policy.parts))
    return Joined(f"({' + '.join(each.value for each in parts)})", joins_of(parts))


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
