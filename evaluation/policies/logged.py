"""Production as its own rows describe it, where they have the fields of `explore`'s `Shown`."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from evaluation.data.joins import Joined
from evaluation.data.positions import LENGTH, MAX_SLOTS, count_slots, over_list, slot_of
from evaluation.data.schemas import DESIGN_FIGURES, LIST_LENGTH
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.policies import design
from evaluation.policies.arms import CERTAIN
from evaluation.policies.design import CHALLENGER, PRODUCTION, SAMPLED, UNIFORM, kept_slots
from evaluation.policies.policy import Part, Policy, fixed_prefix

_PLACE, _SOURCE, _SHARE, _KEPT, _SHUFFLED = _NAMES = tuple(
    f"abgate: {name}" for name in ("place", "source", "share", "kept", "shuffled")
)
# SQL for a row's fields. PLACE is the item's slot in production's list, from 0, or else -1.
PLACE, SOURCE, SHARE, KEPT, SHUFFLED = map(sql.column, _NAMES)
EXPLORED = f"({SOURCE} != {sql.literal(PRODUCTION)})"
IS_SAMPLED = f"({SOURCE} = {sql.literal(SAMPLED)})"
# SQL for a row whose item could as well have been in any other slot.
AT_RANDOM = f"({EXPLORED} AND NOT ({IS_SAMPLED} AND {KEPT} > 0))"
NEEDED = (*DESIGN_FIGURES, "list_source")

RANKER = Policy((Part(deterministic=True, prefix=fixed_prefix, place=Joined(f"l.{PLACE}")),))


def has_design(logs: Table) -> bool:
    return logs.has(LIST_LENGTH)


def is_described(logs: Table) -> str:
    """SQL that is true for a row with all the fields that are needed, each within its range."""
    if not all(map(logs.has, NEEDED)):
        return "false"
    place, length, *probabilities = _figures(logs)
    in_range = " AND ".join(f"{each} BETWEEN 0 AND 1" for each in probabilities)
    source = f"{sql.column('list_source')}::VARCHAR"
    known = ", ".join(map(sql.literal, (PRODUCTION, SAMPLED, design.SHUFFLED, UNIFORM)))
    return f"""coalesce({length} BETWEEN 1 AND {MAX_SLOTS} AND {place} BETWEEN 0 AND {length}
        AND {in_range} AND ({source} IN ({known}) OR {source} LIKE '{CHALLENGER} %'), false)"""


def with_design(logs: Table) -> Table:
    """Ready the fields for use, if every row that could have been another has them.

    A row that has none and was certain is production's own, as in an arm that never explores.
    """
    if (described := is_described(logs)) == "false" or not (complete := logs.count(described)):
        return logs
    if complete < logs.count() and logs.count(f"NOT ({described} OR {CERTAIN})"):
        return logs

    def either(given: str, otherwise: object) -> str:
        if complete == logs.count():
            return given
        return f"CASE WHEN {described} THEN {given} ELSE {otherwise} END"

    place, length, *probabilities = _figures(logs)
    whole_numbers = {
        _PLACE: either(f"{place}::BIGINT - 1", slot_of(logs)),
        LIST_LENGTH: either(f"{length}::BIGINT", count_slots(logs)),
    }
    source = either(f"{sql.column('list_source')}::VARCHAR", sql.literal(PRODUCTION))
    shares = zip((_SHARE, _KEPT, _SHUFFLED), probabilities, strict=True)
    return (
        logs.with_columns(whole_numbers, "BIGINT")
        .with_columns({_SOURCE: source}, "VARCHAR")
        .with_columns({name: either(given, 0) for name, given in shares})
    )


def logged_attention(logs: Table, own: Sequence[float], exploring: Sequence[float]) -> Joined:
    """The attention that a row's item could expect, from that of slots in each kind of list."""

    def if_kept(length: int) -> Iterable[float]:
        slots = min(length, len(exploring))
        return list(kept_slots(length)[:, :slots] @ np.array(exploring[:slots]))

    in_order = _by_length(logs, if_kept, PLACE)
    return Joined(
        f"((1 - {SHARE}) * {sql.pick(own, PLACE)} + {KEPT} * {in_order} "
        f"+ {SHUFFLED} * {over_list(logs, exploring)} / {LENGTH})"
    )


def implied_propensity(logs: Table) -> str:
    """SQL for the propensity that a row's other fields give it in its position."""
    slot = slot_of(logs)
    in_order = _by_length(logs, lambda k: kept_slots(k).ravel(), f"{PLACE} * {LENGTH} + {slot}")
    return f"""CASE WHEN {slot} >= {LENGTH} THEN 0 ELSE (1 - {SHARE}) * ({PLACE} = {slot})::DOUBLE
        + {KEPT} * {in_order} + {SHUFFLED} / {LENGTH} END"""


def is_replaced(logs: Table) -> str | None:
    """SQL for a row whose item is not the one that `explore` chose. None if the log cannot tell."""
    chosen = sql.column("chosen_id")
    if not (has_design(logs) and logs.has("chosen_id")):
        return None
    cast = "" if logs.types["chosen_id"] == logs.types["item_id"] else "::VARCHAR"
    return f"({SHARE} > 0 AND {chosen}{cast} IS DISTINCT FROM item_id{cast})"


def is_shown_as_chosen(logs: Table) -> bool:
    return (replaced := is_replaced(logs)) is not None and not logs.count(replaced)


def has_alternatives(logs: Table) -> bool:
    """Whether the second draws are logged, under the same ids as the items."""
    if not (is_shown_as_chosen(logs) and logs.has("alternative_id")):
        return False
    return not logs.count(f"{EXPLORED} AND {sql.column('alternative_id')} IS NULL")


def _by_length(logs: Table, values: Callable[[int], Iterable[float]], index: str) -> str:
    """SQL for one of the values that belong to the length of the row's list."""
    lengths = logs.engine.rows(f"FROM {logs.distinct(LIST_LENGTH)} ORDER BY ALL")
    cases = " ".join(f"WHEN {LENGTH} = {k} THEN {sql.pick(values(k), index)}" for (k,) in lengths)
    return f"CASE {cases} ELSE 0 END"


def _figures(logs: Table) -> list[str]:
    """A study may also use one as a segment, which makes it a label."""
    cells = {sql.column(each): logs.types[each] for each in DESIGN_FIGURES}
    return [c if kind == "DOUBLE" else f"TRY_CAST({c} AS DOUBLE)" for c, kind in cells.items()]
