"""The log with the weights of the candidate and of its control on every row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from evaluation.data.joins import Joined, joins_of, left_join
from evaluation.data.positions import count_requests
from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.errors import Unavailable
from evaluation.ope.contest import ROLES, Contest, Role, Side
from evaluation.ope.curves import without_group
from evaluation.ope.estimators import Weighting
from evaluation.ope.support import Cells
from evaluation.ope.weightings import NEEDS_BOTH_LISTS, SCHEMES, Weights, by_item
from evaluation.policies.controls import FAVOURITE
from evaluation.policies.policy import Policy, chance_in, probability, with_value

# Keeps a squared weight finite. Any weight near it is blocked on effective sample size.
MAX_WEIGHT = 1e100
_SHARED = "abgate: shared probability"


def _name(role: Role, figure: str) -> str:
    return f"abgate: {role} {figure}"


@dataclass(frozen=True)
class Weighted:
    """`cells` has the sides that are weighted. Any other is the logged rows as they are.

    `control_alone` is the same without the candidate, and so is the same for all candidates.
    """

    rows: Table
    weighting: Weighting
    cells: Mapping[Role, Cells | None]
    control_alone: "Weighted | None" = None

    def weight(self, role: Role) -> str:
        return self._figure(role, "weight")

    def mass(self, role: Role) -> str:
        """SQL for what stands in for the weight in measuring missing mass. Its mean should be 1."""
        return self._figure(role, "mass") if self.has(role, "mass") else self.weight(role)

    def times(self, role: Role) -> str:
        return self._figure(role, "times")

    def has(self, role: Role, figure: str) -> bool:
        return self.rows.has(_name(role, figure))

    @property
    def shared(self) -> str | None:
        """SQL for the probability that both sides give to the same items, where that is known."""
        return sql.column(_SHARED) if self.rows.has(_SHARED) else None

    def rows_of(self, role: Role) -> Table:
        """The rows that a side is estimated on, as a sample that stands for the whole log."""
        if not self.has(role, "times"):
            return self.rows
        rows = self.rows.where(f"{self.times(role)} > 0")
        return rows.with_columns({"sampling_weight": f"{row_weight(rows)} * {self.times(role)}"})

    def units(self, role: Role, rows: int) -> int:
        """How many pieces of evidence a side's rows are."""
        return count_requests(self.rows_of(role)) if SCHEMES[self.weighting].weighed_whole else rows

    def as_control(self) -> "Weighted":
        """For a candidate that differs from its control only by rounding."""
        figures = {"weight": self.weight, "mass": self.mass}
        same = {_name("candidate", figure): of("control") for figure, of in figures.items()}
        return replace(self, rows=self.rows.with_columns(same))

    def _figure(self, role: Role, figure: str) -> str:
        return sql.column(_name(role, figure)) if self.has(role, figure) else "1::DOUBLE"


def weigh(contest: Contest, weighting: Weighting) -> Weighted | Unavailable:
    if weighting not in contest.weighed:
        contest.weighed[weighting] = _weigh(contest, weighting)
    weighted: Weighted | Unavailable = contest.weighed[weighting]
    return weighted


def _weigh(contest: Contest, weighting: Weighting) -> Weighted | Unavailable:
    if lack := SCHEMES[weighting].lack(contest.logs):
        return lack
    found: dict[Role, Weights] = {}
    for role in ROLES:
        if isinstance(weights := _weights_of(contest, role, weighting), Unavailable):
            return weights
        if weights:
            found[role] = weights
    weighted = _weighted_by(contest, weighting, found)
    if "control" not in found:
        return weighted
    alone = replace(contest, candidate=Side())
    return replace(
        weighted, control_alone=_weighted_by(alone, weighting, {"control": found["control"]})
    )


def _weighted_by(contest: Contest, weighting: Weighting, found: Mapping[Role, Weights]) -> Weighted:
    weighted = Weighted(
        _with_weights(contest, found), weighting, {r: w.cells for r, w in found.items()}
    )
    # The control goes first, since the candidate falls back on it.
    for role in reversed(ROLES) if weighting != "slots" else ():
        weighted = _falling_back(weighted, role, contest.side(role).policy)
    if weighting == "item":
        weighted = _with_shared(contest, weighted)
    if contest.left_out is None:
        return weighted
    return replace(weighted, rows=without_group(weighted.rows, contest.left_out))


def _weights_of(contest: Contest, role: Role, weighting: Weighting) -> Weights | Unavailable | None:
    scheme, side, logger = SCHEMES[weighting], contest.side(role), contest.setting.logger
    policy = side.policy
    if policy is None and weighting == "cascade":
        # The model's own error cancels only if both sides go through it, or the log is all drawn.
        if side.times or (not logger and contest.logs.count(FAVOURITE)):
            return NEEDS_BOTH_LISTS
        policy = logger
    if policy is None:
        return None
    weights = scheme.weigher(contest, policy, role)
    if isinstance(weights, Unavailable) and role == "control" and scheme.item_wise:
        # Item weights assume no more than these do, and need nothing.
        return by_item(contest, policy, role)
    return weights


def _with_weights(contest: Contest, found: Mapping[Role, Weights]) -> Table:
    weights = {
        _name(r, "weight"): f"least({w.weight.value}, {MAX_WEIGHT})" for r, w in found.items()
    }
    weights |= {
        _name(role, "times"): times for role in ROLES if (times := contest.side(role).times)
    }
    joins = str(joins_of(each.weight for each in found.values()))
    masses = {
        _name(role, "mass"): each.mass(sql.column(_name(role, "weight")))
        for role, each in found.items()
        if each.mass
    }
    return contest.logs.with_columns(weights, join=joins).with_columns(masses)


def _falling_back(weighted: Weighted, role: Role, policy: Policy | None) -> Weighted:
    """Where it has no answer, a candidate does what its control does, and that what the log did."""
    if policy is None or policy.answered is None:
        return weighted
    figures = {"weight": weighted.weight, "mass": weighted.mass}
    if role == "candidate" and weighted.has(role, "times"):
        figures["times"] = weighted.times
    columns = {
        _name(role, figure): f"CASE WHEN {policy.answered} THEN {of(role)} "
        f"ELSE {of('control') if role == 'candidate' else 1} END"
        for figure, of in figures.items()
    }
    return replace(weighted, rows=weighted.rows.with_columns(columns))


def _with_shared(contest: Contest, weighted: Weighted) -> Weighted:
    """Mass that both sides have and the log lacks harms neither. It matters with no logger."""
    logs, ours, theirs = contest.logs, contest.candidate.policy, contest.control.policy
    verified = contest.setting.logger and contest.setting.logger.tables
    if verified or not (ours and theirs and ours.tables and theirs.tables and theirs.deterministic):
        return weighted
    [table] = theirs.tables
    on = sql.join_on(table.keys, ("l", logs), ("c", table))
    join = f"JOIN {table.view} c ON {on} AND {chance_in(table, 'c')} > 0"
    chosen = logs.with_columns({"item_id": "c.item_id"}, table.types["item_id"], join)
    chance = probability(chosen, replace(ours, reused=False), "p")
    if ours.answered:
        chance = Joined(f"CASE WHEN {ours.answered} THEN {chance.value} ELSE 1 END", chance.joins)
    shared = logs.engine.store(
        f"SELECT l.{ROW} AS logged, {chance.value} AS chance FROM {chosen.view} l {chance.joins}"
    )
    by_row = Joined("coalesce(s.chance, 0)", left_join(f"{shared} s", f"s.logged = l.{ROW}"))
    return replace(weighted, rows=with_value(weighted.rows, _SHARED, by_row))
