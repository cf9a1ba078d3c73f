"""Turns scores or ranks into a policy, exactly as `explore` turns them into lists."""

from dataclasses import replace
from functools import partial

from evaluation.data.joins import Joined, left_join, together
from evaluation.data.positions import count_slots, first_position, slot_of
from evaluation.data.tables import Table
from evaluation.data.top_k import TopK, top_k
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.policies import plackett_luce
from evaluation.policies.policy import (
    Lists,
    Part,
    Policy,
    Pool,
    equal_prefix,
    fixed_prefix,
    logged_keys,
    place_in,
    shuffled_prefix,
)
from evaluation.policies.spec import Exploration
from evaluation.ranking.ratings import with_places


def ranker_policy(logs: Table, scores: Table, how: Exploration, eligible: Table | None) -> Policy:
    """It ranks the eligible items that have a score, and explores among all that are eligible."""
    ranked = _among(logs, scores, eligible) if eligible else scores
    pool = eligible or scores
    if how.shortlist:
        columns = [*ranked.keys, "item_id", *filter(ranked.has, ["score"])]
        shortlist = _best(ranked, how.shortlist)
        query = f"SELECT {sql.columns([*columns, ROW])}, place::DOUBLE AS rank FROM {shortlist}"
        types = {**ranked.types_of(columns), "rank": "DOUBLE"}
        pool = ranked = ranked.derived(query, types, ranked.keys)
    parts, ranker, lists, best = [], None, None, _top_k(logs, scores, how)
    scored = best and Pool((scores.keys, best.contents))
    if how.epsilon < 1 and how.temperature:
        parts.append(replace(_drawn(logs, ranked, how.temperature), pool=scored))
    elif how.epsilon < 1:
        top = _top(logs, ranked)
        lists = _lists(logs, ranked) if _fills_lists(logs, ranked) else None
        parts.append(Part(top, deterministic=True, prefix=fixed_prefix, lists=lists, pool=scored))
        ranker = Policy((parts[0],), reused=True)
    parts = [replace(part, share=1 - how.epsilon) for part in parts]
    if how.epsilon:
        known = (sizes_in_one_pass(logs, scores, how), scored, lists) if pool is scores else ()
        parts.append(replace(uniform_over(pool, *known), share=how.epsilon))
    return Policy(tuple(parts), ranker=ranker)


def logarithms(weights: Table) -> Table:
    """Plackett-Luce weights as scores. One that is not above 0 becomes empty, and so a finding."""
    return weights.with_columns({"score": "CASE WHEN score > 0 THEN ln(score) END"})


def sizes_in_one_pass(logs: Table, scores: Table, how: Exploration) -> Table | None:
    """Each key's number of items, as `peers`. None unless no item repeats in a key.

    It is the pass that also finds the ranker's lists.
    """
    if (best := _top_k(logs, scores, how)) is None:
        return None
    query = f"SELECT {sql.columns(scores.keys)}, peers FROM {best.by_key}"
    return scores.derived(query, scores.types_of(scores.keys), scores.keys)


def _top_k(logs: Table, scores: Table, how: Exploration) -> TopK | None:
    depth = how.shortlist or (count_slots(logs) if _fills_lists(logs, scores) else 1)
    return top_k(scores, depth)


def uniform_over(
    items: Table, sizes: Table | None = None, pool: Pool | None = None, best: Lists | None = None
) -> Part:
    """`best` are lists of some of the `items`, which spares most rows a join to all of them."""
    keys, columns, engine = items.keys, [*items.keys, "item_id"], items.engine
    counted = ", ".join([*map(sql.column, keys), "count(*) AS peers"])
    each = sizes.view if sizes else engine.store(f"SELECT {counted} FROM {items.view} GROUP BY ALL")
    least, most = engine.row(f"SELECT min(peers), max(peers) FROM {each}")
    is_even = bool(least) and least == most

    def share(rows: Table) -> Joined:
        if is_even:
            return Joined(sql.number(1 / least))
        on = sql.join_on(keys, ("l", rows), (each, items))
        return Joined(f"coalesce(1 / {each}.peers, 0)", left_join(each, on))

    def look_up(lists: Lists, logs: Table) -> Joined:
        among, each_item = _is_among(logs, items, lists), share(logs)
        return Joined(f"({among.value} * {each_item.value})", among.joins + each_item.joins)

    each_item = share(items)
    query = f"""
        SELECT {sql.columns(columns, "l.")}, {each_item.value} AS probability
        FROM {items.view} l {each_item.joins}"""
    return Part(
        items.derived(query, {**items.types_of(columns), "probability": "DOUBLE"}, keys),
        prefix=partial(equal_prefix, least) if is_even else shuffled_prefix,
        look_up=partial(look_up, best) if best else None,
        pool=Pool(pool.contents, 1 / most, 1 / least) if pool and least else None,
    )


def _is_among(logs: Table, items: Table, best: Lists) -> Joined:
    """1 where the logged item is among those of its key. One in the `best` lists surely is."""
    engine, place, columns = logs.engine, place_in(logs, best), [*items.keys, "item_id"]
    by_key, by_item = (sql.join_on(c, ("l", logs), ("i", items)) for c in (items.keys, columns))
    unlisted = engine.store(f"""
        SELECT {sql.columns([ROW, *columns], "l.")} FROM {logs.view} l {place.joins}
        WHERE {place.value} < 0""")
    outside = []
    for rows in engine.slices(unlisted):
        # Narrowing by key alone comes first, since it is far the quicker.
        near = f"(SELECT i.* FROM {items.view} i SEMI JOIN {rows} l ON {by_key})"
        absent = f"SELECT l.{ROW} AS outside FROM {rows} l ANTI JOIN {near} i ON {by_item}"
        outside.append(engine.store(absent))
    if (found := together(engine, outside)) is None:
        return Joined("1::DOUBLE")
    join = left_join(found, f"{found}.outside = l.{ROW}")
    return Joined(f"({found}.outside IS NULL)::DOUBLE", join)


def _fills_lists(logs: Table, scores: Table) -> bool:
    """Whether one set of scores must fill several positions, so that no item repeats."""
    if not logs.has("position") or "position" in scores.keys:
        return False
    return bool(logs.count(f"coalesce({slot_of(logs)}, 1) != 0"))


def _among(logs: Table, scores: Table, eligible: Table) -> Table:
    keys = list(dict.fromkeys([*scores.keys, *eligible.keys]))
    merits = list(filter(scores.has, ["score", "rank"]))
    selected = [
        *(f"k.{sql.column(key)}" for key in keys),
        sql.columns([ROW, "item_id", *merits], "s."),
    ]
    query = f"""
        SELECT {", ".join(selected)} FROM {logged_keys(logs, keys)} k
        JOIN {eligible.view} e ON {sql.join_on(eligible.keys, ("k", logs), ("e", eligible))}
        JOIN {scores.view} s ON {sql.join_on(scores.keys, ("k", logs), ("s", scores))}
            AND {sql.join_on(["item_id"], ("e", eligible), ("s", scores))}"""
    return scores.derived(query, logs.types_of(keys) | scores.types_of(["item_id", *merits]), keys)


def _top(logs: Table, ranked: Table) -> Table:
    columns, keys, depth = [*ranked.keys, "item_id"], ranked.keys, 1
    types, selected = ranked.types_of(columns), sql.columns([*columns, ROW])
    if _fills_lists(logs, ranked):
        keys, depth = (*keys, "position"), count_slots(logs)
        types["position"] = "BIGINT"
        selected += f", (place + {first_position(logs) - 1})::BIGINT AS position"
    return ranked.derived(f"SELECT {selected} FROM {_best(ranked, depth)}", types, keys)


def _lists(logs: Table, ranked: Table) -> Lists:
    depth, keys = count_slots(logs), ranked.keys
    place = f"{slot_of(logs, 'l.position')} + 1"

    def on(rows: Table, lists: str, *also: str) -> str:
        return sql.join_on([*keys, *also], ("l", rows), (lists, ranked))

    if (best := top_k(ranked, depth)) is None:
        top = _best(ranked, depth)
        return Lists(
            depth,
            lambda rows: Joined(f"({top}.place - 1)", left_join(top, on(rows, top, "item_id"))),
            lambda rows: Joined(
                f"{top}.item_id", left_join(top, f"{on(rows, top)} AND {top}.place = {place}")
            ),
        )

    def items(rows: Table, cast: str = "") -> Joined:
        """By key alone, which is twice as quick and takes a fraction of the memory."""
        listed = f"item_id{f'[:{depth}]' if best.depth > depth else ''}{cast} AS abgate_items"
        lists = ranked.engine.view(f"SELECT {sql.columns(keys)}, {listed} FROM {best.by_key}")
        return Joined(f"{lists}.abgate_items", left_join(lists, on(rows, lists)))

    def slot(rows: Table) -> Joined:
        cast = "" if rows.types["item_id"] == ranked.types["item_id"] else "::VARCHAR"
        listed, joins = items(rows, cast and f"{cast}[]")
        return Joined(f"(list_position({listed}, l.item_id{cast}) - 1)", joins)

    def item(rows: Table) -> Joined:
        listed, joins = items(rows)
        return Joined(f"CASE WHEN {place} > 0 THEN {listed}[{place}] END", joins)

    return Lists(depth, slot, item)


def _best(ranked: Table, depth: int) -> str:
    query = f"FROM {with_places(ranked, depth, ranked.keys)}"
    return ranked.engine.view(query) if top_k(ranked, depth) else ranked.engine.store(query)


def _drawn(logs: Table, ranked: Table, temperature: float) -> Part:
    if _fills_lists(logs, ranked):
        return plackett_luce.part_of(logs, ranked, temperature)
    columns = [*ranked.keys, "item_id"]
    key = f"PARTITION BY {sql.columns(ranked.keys)}" if ranked.keys else ""
    strength = f"exp((score - max(score) OVER ({key})) / {sql.number(temperature)})"
    query = f"""
        SELECT {sql.columns(columns)}, strength / sum(strength) OVER ({key}) AS probability
        FROM (SELECT *, {strength} AS strength FROM {ranked.view})"""
    types = {**ranked.types_of(columns), "probability": "DOUBLE"}
    return Part(ranked.derived(query, types, ranked.keys))
