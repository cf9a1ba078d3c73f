"""How much of each side's mass no logged row stands for, where that can be known."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evaluation.data.positions import count_slots
from evaluation.data.tables import row_weight
from evaluation.engines import sql
from evaluation.ope.contest import Contest, Role
from evaluation.ope.pairs import side_of
from evaluation.ope.rule import Support
from evaluation.ope.scan import Scan
from evaluation.ope.support import PROPENSITY_TOLERANCE
from evaluation.ope.weighted import Weighted
from evaluation.stats.intervals import Jackknife

_CONTRADICTED = 0.005


@dataclass(frozen=True)
class Supports:
    """It is verified by production's policy, declared by the user, or revealed by the log."""

    contest: Contest
    weighted: Weighted
    segments: Sequence[str]

    def is_known(self, role: Role) -> bool:
        """Whether all of a side's unseen mass can be told, as far as is clear before the scan."""
        if (cells := self.weighted.cells.get(role)) and cells.logger:
            # A cascade's weights average 1 only if its model is exact.
            return cells.gives_weights and self.weighted.weighting != "cascade"
        return self._declared(role) is not None or self.revealed(role) is not None

    def of(self, role: Role, scan: Scan) -> Support | None:
        """What is verified or declared."""
        if role not in self.weighted.cells:
            return Support()
        if (declared := self._declared(role)) is not None:
            lacking = Jackknife.of(
                lambda sums: 1 - side_of(role, sums)["mass"] / side_of(role, sums)["n"],
                scan.by_metric["reward"],
            )
            holds = lacking.value - lacking.reach(_CONTRADICTED) <= declared
            return Support(declared) if holds else None
        if (cells := self.weighted.cells[role]) is None or cells.logger is None:
            return None
        unseen = sum(mass for _, mass in cells.unsupported(scan.weights[role].most).unseen)
        if cells.gives_weights:
            return Support(unseen)
        # One item that is never shown spoils its whole list.
        return Support(min(unseen * count_slots(cells.logs), 1), complete=False)

    def doubted(self, found: Mapping[Role, Support | None]) -> str | None:
        """In words, if a declaration was set aside."""
        for role, support in found.items():
            if support is None and self._declared(role) is not None:
                return f"The {role}'s mean weight contradicts `unlogged_mass`, which is ignored."
        return None

    def revealed(self, role: Role) -> Support | None:
        policy, logs = self.contest.side(role).policy, self.contest.logs
        keys = [*filter(logs.has, ["position"]), *self.segments, *(policy.keys if policy else ())]
        return _revealed(self.weighted, role, list(dict.fromkeys(keys)))

    def _declared(self, role: Role) -> float | None:
        policy = self.contest.side(role).policy
        return policy.unlogged_mass if policy and self.weighted.weighting == "item" else None


def _revealed(weighted: Weighted, role: Role, keys: Sequence[str]) -> Support | None:
    """Where `keys` alone settle both policies, the log lists them, item by item.

    Each item then has one propensity and one weight under a key, and those propensities sum to at
    most 1. What the side's listed chances lack of 1 is unseen. None if that is not so, or if it
    would cost more than the chance in the mean weight does.
    """
    rows, weight, slack = weighted.rows, weighted.weight(role), 1 + PROPENSITY_TOLERANCE
    if weighted.weighting != "item" or weighted.has(role, "times"):
        return None
    by_key, times = f"{sql.columns(keys)}, " if keys else "", row_weight(rows)
    items = f"""
        SELECT {by_key}item_id, sum({times}) AS size, max(propensity) AS theirs,
            avg({weight} * propensity) AS ours, sum(pow({times} * ({weight} - 1), 2)) AS noise,
            max(propensity) <= {slack} * min(propensity)
                AND max({weight}) <= {slack} * min({weight}) AS steady
        FROM {rows.view} GROUP BY {by_key}item_id"""
    listed, size, unseen, noise = rows.engine.row(f"""
        SELECT bool_and(listed), sum(size), sum(size * unseen), sum(noise) FROM (
            SELECT bool_and(steady) AND sum(theirs) <= {slack} AS listed, sum(size) AS size,
                greatest(1 - sum(ours), 0) AS unseen, sum(noise) AS noise
            FROM ({items}) {f"GROUP BY {sql.columns(keys)}" if keys else ""})""")
    return Support(unseen / size) if listed and unseen <= math.sqrt(noise) else None
