"""The share of a policy's probability that falls where the log cannot see."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.policies.policy import Part, Policy, chance_in, logged_keys, probability, with_value

# How far a logged propensity may lie from the logging policy's probability, relatively.
PROPENSITY_TOLERANCE = 0.005
_ANY_RATIO = 1e300

# By item, the largest first.
Masses = list[tuple[str, float]]


class Unsupported(NamedTuple):
    """What the logger `never` shows for the same key.

    `unseen` adds what it shows so rarely that its weight would exceed the largest in the log.
    """

    never: Masses
    unseen: Masses


@dataclass(frozen=True)
class Cells:
    """A policy, and the logger if it is known, in the terms that a weight is their ratio in.

    Where a weight is not that ratio alone, as for whole lists, `gives_weights` is false.
    Otherwise the ratio is `scale` times the weight.
    """

    logs: Table
    policy: Policy
    logger: Policy | None
    gives_weights: bool = True
    scale: float = 1.0

    def unsupported(self, largest_weight: float) -> Unsupported:
        assert self.logger, "Only the logger's policy tells what it never shows."
        logger, limit = replace(self.logger, reused=False), _ANY_RATIO
        if self.gives_weights:
            limit = self.scale * (largest_weight * (1 + PROPENSITY_TOLERANCE))
        unseen = f"abgate_chance > {sql.number(limit)} * probability"
        if not self.gives_weights:
            unseen = "probability = 0"
        doubtful = []
        for part in filter(None, (_in_doubt(each, logger, limit) for each in self.policy.parts)):
            choices = self._choices(part, logger.keys)
            compared = with_value(choices, "probability", probability(choices, logger, "m"))
            doubtful.append(
                self.logs.engine.store(f"""
                    SELECT item_id, probability = 0 AS never, 1 AS abgate_count,
                        sum(abgate_count * abgate_chance) AS abgate_chance
                    FROM {compared.view} WHERE {unseen} GROUP BY item_id, never""")
            )
        return Unsupported(
            self._masses([f"{each} p WHERE never" for each in doubtful]),
            self._masses([f"{each} p" for each in doubtful]),
        )

    def never_logged(self) -> Masses:
        """What is on items that are in no row of the log."""
        logs, found = self.logs, []
        for part, table in zip(self.policy.parts, self.policy.tables, strict=True):
            on = sql.join_on(["item_id"], ("p", table), ("i", logs))
            absent = f"p ANTI JOIN {logs.distinct('item_id')} i ON {on}"
            if logs.engine.rows(f"FROM {table.distinct('item_id')} {absent} LIMIT 1"):
                found.append(f"{self._choices(part, []).view} {absent}")
        return self._masses(found)

    def _choices(self, part: Part, other_keys: list[str]) -> Table:
        """Each item that a part may show for each logged key, with its chance."""
        logs, table = self.logs, part.table
        assert table, "A column tells nothing of the items that were not shown."
        keys = list(dict.fromkeys([*table.keys, *other_keys]))
        query = f"""
            SELECT k.*, p.item_id, {part.weighted(chance_in(table, "p"))} AS abgate_chance
            FROM {logged_keys(logs, keys)} k
            JOIN {table.view} p ON {sql.join_on(table.keys, ("k", logs), ("p", table))}"""
        return logs.derived(query, logs.types_of(keys) | table.types_of(["item_id"]))

    def _masses(self, selections: list[str]) -> Masses:
        logs, masses = self.logs, Counter[str]()
        rows = logs.engine.value(f"SELECT sum({row_weight(logs)}) FROM {logs.view}")
        for selection in selections:
            for item, mass in logs.engine.rows(f"""
                SELECT p.item_id::VARCHAR AS item, sum(abgate_count * abgate_chance) AS mass
                FROM {selection} GROUP BY item HAVING mass > 0"""):
                masses[item] += mass / rows
        return sorted(masses.items(), key=lambda each: (-round(each[1], 12), each[0]))


def _in_doubt(part: Part, logger: Policy, limit: float) -> Part | None:
    """Without the items that one part of the logger supports alone. None if that is all of them.

    Most are, by the ranker itself or by its exploration, and this needs no join to the log.
    """
    table = part.table
    assert table, "A column tells nothing of the items that were not shown."
    steady = [each for each in logger.parts if each.table and not each.share_column]
    views = {each.table.view: each.share for each in steady if each.table}
    if part.share <= limit * views.get(table.view, 0):
        return None
    explorer = steady[-1] if steady else None
    if not (explorer and explorer.table and {*explorer.table.keys} <= {*table.keys}):
        return part
    if _always_supports(explorer, part, limit):
        return None
    own = f"{sql.number(part.share)} * {'l.probability' if table.has('probability') else 1}"
    theirs = probability(table, Policy((explorer,)), "m")
    left = " UNION ALL ".join(
        "SELECT * FROM "
        + table.engine.store(
            f"SELECT l.* FROM {rows} l {theirs.joins} "
            f"WHERE {own} > {sql.number(limit)} * {theirs.value}"
        )
        for rows in ([table.view] if table.has("probability") else table.engine.slices(table.view))
    )
    table = table.derived(left, table.types, table.keys)
    return replace(part, table=table) if table.count() else None


def _always_supports(explorer: Part, part: Part, limit: float) -> bool:
    """It needs no join where both draw from the same items, as when a shortlist is scored anew."""
    theirs, ours = explorer.pool, part.pool
    if not (ours and theirs and ours.contents == theirs.contents):
        return False
    return part.share * ours.most <= limit * explorer.share * theirs.least
