"""A value that a join adds to each row of a log, and a way to pay for that join only once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.base import Engine
from evaluation.engines.sql import ROW

# A prime, so that it does not pick one slot of every list.
_SAMPLED_ONE_IN = 211
# The sign is left alone.
_WORD_BITS = 63


@dataclass(frozen=True)
class Joins:
    """The joins of a query. One that several values need is made once."""

    clauses: tuple[str, ...] = ()

    def __add__(self, other: "Joins") -> "Joins":
        return Joins(tuple(dict.fromkeys(self.clauses + other.clauses)))

    def __str__(self) -> str:
        return " ".join(self.clauses)


class Joined(NamedTuple):
    """SQL for a value of the log's row `l`, and the joins that it needs."""

    value: str
    joins: Joins = Joins()

    def __truediv__(self, other: "Joined") -> "Joined":
        return Joined(f"{self.value} / {other.value}", self.joins + other.joins)


ONE = Joined("1::DOUBLE")


def left_join(table: str, on: str) -> Joins:
    return Joins((f"LEFT JOIN {table} ON {on}",))


def joins_of(values: Iterable[Joined]) -> Joins:
    return sum((each.joins for each in values), Joins())


def by_row(logs: Table, value: Joined) -> Joined:
    """The same value from a query of its own, so that a window function can be taken over it."""
    rows = logs.engine.view(
        f"SELECT l.{ROW} AS logged, {value.value} AS value FROM {logs.view} l {value.joins}"
    )
    return Joined(f"{rows}.value", Joins((f"JOIN {rows} ON {rows}.logged = l.{ROW}",)))


def together(engine: Engine, tables: Iterable[str]) -> str | None:
    """A view of the rows of all the tables. None if there are none, which spares a join."""
    view = engine.view(" UNION ALL ".join(f"SELECT * FROM {each}" for each in tables))
    return view if engine.value(f"SELECT count(*) FROM {view}") else None


def sparse(logs: Table, number: Joined) -> Joined:
    """Store `number` sparsely: keep only the rows that differ from its most common value.

    It must never be NULL. A ranker's probabilities are nearly all alike, so the join is small.
    """
    engine = logs.engine

    def unusual_rows() -> tuple[str, str | None]:
        usual, others = "", []
        for rows in engine.slices(logs.view):
            every = engine.keep(
                f"SELECT l.{ROW} AS kept_row, {number.value} AS kept FROM {rows} l {number.joins}"
            )
            usual = usual or _commonest(engine, every)
            others.append(engine.keep(f"FROM {every} WHERE kept != {usual}"))
            engine.release(every)
        return usual, together(engine, others)

    usual, others = engine.once((logs.view, number), unusual_rows)
    if others is None:
        return Joined(usual)
    join = left_join(others, f"{others}.kept_row = l.{ROW}")
    return Joined(f"coalesce({others}.kept, {usual})", join)


def bit_packed(logs: Table, number: Joined, most: int) -> Joined:
    """Store a whole number from 0 to `most`, which is mostly 0, in a few bits for each row.

    Neighbouring rows share a 64-bit word, so the join stays small even if few rows have 0.
    """
    engine, width = logs.engine, most.bit_length()
    in_word = _WORD_BITS // width
    word, offset = f"l.{ROW} // {in_word}", f"(l.{ROW} % {in_word} * {width})::INT"
    words = engine.store(f"""
        SELECT {word} AS word, bit_or(own::BIGINT << {offset}) AS bits
        FROM (SELECT l.{ROW}, {number.value} AS own FROM {logs.view} l {number.joins}) l
        GROUP BY word HAVING bits > 0""")
    if (found := together(engine, [words])) is None:
        return Joined("0")
    value = f"coalesce(({found}.bits >> {offset}) & {2**width - 1}, 0)"
    return Joined(value, left_join(found, f"{found}.word = {word}"))


def _commonest(engine: Engine, numbers: str) -> str:
    """Judged on a sample, since any value would give the same result."""
    found = engine.rows(f"""
        SELECT kept FROM {numbers} WHERE kept_row % {_SAMPLED_ONE_IN} = 1
        GROUP BY kept ORDER BY count(*) DESC, kept LIMIT 1""")
    return sql.number(found[0][0] if found else 0)
