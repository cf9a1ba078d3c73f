"""Where a logged row stands: its request, and its slot in that request's list."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from evaluation.data.schemas import LIST_LENGTH
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql

MAX_SLOTS = 200
LENGTH = sql.column(LIST_LENGTH)
_NEARLY_ALWAYS = 0.995
# Any log may lose a few rows.
_NONE_BUT_LOST = 0.999


def first_position(logs: Table) -> int:
    if logs.first_position is not None:
        return logs.first_position
    return 0 if logs.count("position::VARCHAR = '0'") else 1


def slot_of(logs: Table, position: str = "position") -> str:
    """SQL for a position counted from 0, whether the log starts at 0 or at 1."""
    if not logs.has("position"):
        return "0::BIGINT"
    return f"(TRY_CAST({position} AS BIGINT) - {first_position(logs)})"


def by_slot(logs: Table, values: Iterable[float], position: str = "position") -> str:
    """SQL for the value of a position's slot. 0 past the end."""
    return sql.pick(values, slot_of(logs, position))


def has_short_lists(logs: Table, slots: int) -> bool:
    """Whether some list is known to have had fewer slots than that."""
    return logs.has(LIST_LENGTH) and bool(logs.count(f"{LENGTH} < {slots}"))


def over_list(logs: Table, values: Sequence[float]) -> str:
    """SQL for the total of values by slot, over the slots that a row's list has."""
    if not has_short_lists(logs, len(values)):
        return sql.number(sum(values))
    return sql.pick(accumulate(values), f"(least({LENGTH}, {len(values)}) - 1)")


def count_slots(logs: Table) -> int:
    last = logs.engine.value(f"SELECT max({slot_of(logs)}) FROM {logs.view}")
    return 1 + max(last or 0, 0)


def reach_of(logs: Table) -> list[float]:
    """The share of lists in which each slot is logged. Below 1 where lists are cut short.

    A list that is known to have had no such slot does not count.
    """
    rows, slots = [0.0] * count_slots(logs), count_slots(logs)
    lists, length = rows.copy(), LENGTH if logs.has(LIST_LENGTH) else f"{slots}::BIGINT"
    for slot, filled, count in logs.engine.rows(f"""
        SELECT {slot_of(logs)} AS slot, {length} AS filled, sum({row_weight(logs)})
        FROM {logs.view} GROUP BY ALL"""):
        rows[slot] += count
        lists = [each + count * (slot == 0 and n < filled) for n, each in enumerate(lists)]
    if logs.has(LIST_LENGTH) and all(lists):
        rows = [count / total for count, total in zip(rows, lists, strict=True)]
    return [count / max(rows) for count in rows]


def is_sampled(logs: Table) -> bool:
    return logs.has("sampling_weight") and bool(logs.count("sampling_weight != 1"))


def is_cut_short(logs: Table) -> bool:
    """Whether lists end at different slots, as when only the slots scrolled to are logged."""
    if is_sampled(logs) or not has_lists(logs) or min(reach_of(logs)) > _NONE_BUT_LOST:
        return False
    return _has_top_slots(logs)


def always_logged(logs: Table) -> Table:
    """The rows whose presence can hardly depend on what was shown. Counts are tested on these."""
    if not is_cut_short(logs):
        return logs
    return logs.where(f"{by_slot(logs, reach_of(logs))} >= {_NEARLY_ALWAYS}")


def has_lists(logs: Table) -> bool:
    if not (logs.has("request_id") and logs.has("position")):
        return False
    slot = f"coalesce({slot_of(logs)}, -1)"
    return not logs.count(f"request_id IS NULL OR {slot} NOT BETWEEN 0 AND {MAX_SLOTS - 1}")


def request_keys(logs: Table) -> list[str]:
    """Request ids may be unique only within a user."""
    return list(filter(logs.has, ["user_id", "request_id"]))


def request_of(logs: Table) -> str:
    return sql.columns(request_keys(logs))


def over_request(logs: Table, so_far: bool = False) -> str:
    """A window on the request of row `l`."""
    order = f" ORDER BY {slot_of(logs, 'l.position')}" if so_far else ""
    return f"OVER (PARTITION BY {sql.columns(request_keys(logs), 'l.')}{order})"


def distinct_requests(logs: Table) -> str:
    """The name of a table with the keys of each request."""
    return logs.engine.store(f"SELECT DISTINCT {request_of(logs)} FROM {logs.view}")


def count_requests(logs: Table) -> int:
    return int(logs.engine.value(f"SELECT count(*) FROM {distinct_requests(logs)}"))


def opens_request(logs: Table) -> str:
    """SQL that is true in the first logged row of each request."""
    slot = slot_of(logs, "l.position")
    # A window holds the whole log in memory.
    return f"({slot} = {0 if _has_top_slots(logs) else f'min({slot}) {over_request(logs)}'})"


def _has_top_slots(logs: Table) -> bool:
    return logs.count(f"{slot_of(logs)} = 0") == count_requests(logs)
