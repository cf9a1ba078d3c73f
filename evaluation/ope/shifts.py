"""Splits a lift by category, item, position and popularity, in the scan that estimates it.

With s a policy's share of attention in a group, e what it earns there, and m the control's mean:

    part = ((e - m * s) of the candidate - (e - m * s) of the control) / m

So attention that moves to items of average worth adds nothing. The parts of each view sum to the
self-normalised lift. For a ratio of two metrics, s is the share of the denominator.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from evaluation.data.joins import Joined, left_join
from evaluation.data.positions import count_slots, slot_of
from evaluation.data.tables import row_weight
from evaluation.engines import sql
from evaluation.ope.comparison import Comparison
from evaluation.ope.scan import Scan, Summary, read
from evaluation.ope.summaries import sums_of
from evaluation.ope.weighing import Weighing
from evaluation.policies.policy import SAME_POLICY_TOLERANCE
from evaluation.results import Breakdown, Estimate, RuleResult, Shift, finite
from evaluation.stats.clusters import Batch
from evaluation.stats.groups import jackknife_error
from evaluation.stats.intervals import Array, critical_value

# Beyond the most shown, items and categories are only counted among "all others".
_ITEMS, _CATEGORIES, _SLOTS = 1000, 100, 10
_LISTED, _FOLDS = 6, 32
# Among many, a group is not named for a smaller change or part than this.
_MATERIAL = 0.001
_TIERS = ("most shown", "middle", "long tail")
_MOVES = ("new", "moved up", "same attention", "moved down", "dropped")
# Each cell's label in one view. None stands for all others.
Labels = Sequence[str | None]


class _Side(NamedTuple):
    weight: Joined
    mass: Joined
    impressions: Joined | None


@dataclass(unsafe_hash=True)
class _CellSums(Summary):
    """Sums by fold of clusters and by cell: once for cells of items, and once for positions.

    They are of the squared gap in mass, each side's mass, and what each side earns of each metric.
    With no `slot`, a position is one of the `_MOVES`.
    """

    sides: tuple[_Side, ...]
    metrics: tuple[Joined, ...]
    cell: Joined
    slot: Joined | None
    sizes: tuple[int, int]
    sums: dict[int, Array] = sums_of(dict)

    def columns(self) -> Iterable[object]:
        return *self.sides[0], *self.sides[1], *self.metrics, self.cell, self.slot

    def add(self, batch: Batch) -> None:
        sides = [[read(batch, column) for column in side] for side in self.sides]
        masses = [mass if times is None else mass * times for _, mass, times in sides]
        terms: list[tuple[Any, Array]] = [(..., np.square(masses[0] - masses[1]))]
        terms += [(..., each) for each in masses]
        for values in (read(batch, metric) for metric in self.metrics):
            rows = np.flatnonzero(values)
            terms += [
                (rows, w[rows] * values[rows] * (1 if times is None else times[rows]))
                for w, _, times in sides
            ]
        place = read(batch, self.slot) if self.slot else _move(sides[0][0], sides[1][0])
        fold = batch.to_rows(batch.cluster_of_runs % _FOLDS)
        for n, cell in enumerate((read(batch, self.cell), place)):
            cells, size = cell * np.intp(_FOLDS) + fold, self.sizes[n] * _FOLDS
            found = np.array([np.bincount(cells[rows], each, size) for rows, each in terms])
            self.sums[n] = self.sums.get(n, 0) + found.reshape(len(terms), -1, _FOLDS)

    def merge(self, other: Self) -> None:
        self.sums |= {n: self.sums.get(n, 0) + found for n, found in other.sums.items()}


class Shifts:
    """Asks the scan for what `breakdown` needs, if the question has a goal."""

    def __init__(self, weighing: Weighing, scan: Scan) -> None:
        logs, model, claims = weighing.logs, weighing.click_model, weighing.question.claims
        self._weighing, self._summary = weighing, None
        if weighing.comparison.is_test or not (claims and claims[0].is_goal):
            return
        cell, self._labels = _item_cells(weighing.comparison)
        cells = len(self._labels["item"])
        if model.uses_categories:
            # Its weights say nothing of the items within a category.
            self._labels = {"category": self._labels["category"]}
        slot, self._places = None, list(_MOVES)
        if not model.credits_any_list:
            slots = count_slots(logs)
            last = min(slots - 1, _SLOTS)
            slot = Joined(f"least(greatest(coalesce({slot_of(logs, 'l.position')}, 0), 0), {last})")
            self._places = [f"slot {n + 1}" for n in range(last + 1)]
            self._places[last] += " and below" * (slots > last + 1)
        both = weighing.deciding_weights.values()
        sides = tuple(_Side(each.weight, each.mass, each.impressions(logs)) for each in both)
        metrics = tuple(Joined(f"l.{sql.column(column)}") for column in claims[0].columns)
        summary = _CellSums(sides, metrics, cell, slot, (cells, len(self._places)))
        self._summary = scan.add(logs, summary)

    def breakdown(self, rules: Sequence[RuleResult]) -> Breakdown | None:
        """None unless the goal has an interval, and the two policies differ."""
        if self._summary is None or (goal := rules[0]).value is None or goal.lower == goal.upper:
            return None
        of_items, of_places = self._summary.sums[0], self._summary.sums[1]
        views = {by: _grouped(of_items, labels) for by, labels in self._labels.items()}
        views["position"] = _grouped(of_places, self._places)
        views = {by: view for by, view in views.items() if len(view[0]) > 1}
        *_, [[whole, *_]] = _figures(of_places.sum(axis=1, keepdims=True), goal.claim.sign)
        if not (views and np.isfinite(whole)):
            return None
        # Every group shares alpha, so that none of many stands out by chance.
        alpha = self._weighing.question.alpha / sum(len(labels) for labels, _ in views.values())
        critical = critical_value(int(np.count_nonzero(of_places[0].any(axis=0))) - 1, alpha)
        shifts = {
            by: _listed(*view, goal.claim.sign, critical, by in ("category", "item"))
            for by, view in views.items()
        }
        return Breakdown(shifts, goal.value - float(whole))


def _move(ours: Array, theirs: Array) -> Any:
    """The place among `_MOVES`, from the attention that each policy gives the row's item."""
    slack = 1 + SAME_POLICY_TOLERANCE
    up, down = ours > theirs * slack, theirs > ours * slack
    return 2 - up.astype(np.int8) - (up & (theirs == 0)) + down + (down & (ours == 0))


def _item_cells(comparison: Comparison) -> tuple[Joined, dict[str, Labels]]:
    """Each row's cell, and the cells' labels. Rare items share one by category and popularity."""
    logs, items, category, join = comparison.logs, comparison.items, "NULL::VARCHAR", ""
    if items and comparison.category:
        category = f"coalesce(min(i.{sql.column(comparison.category)}::VARCHAR), '(empty)')"
        join = f"LEFT JOIN {items.view} i ON {sql.join_on(['item_id'], ('l', logs), ('i', items))}"
    counted = f"""
        SELECT l.item_id, max(shown) AS shown, {category} AS category FROM (
            SELECT item_id, round(sum({row_weight(logs)})) AS shown FROM {logs.view}
            GROUP BY item_id) l {join}
        GROUP BY l.item_id"""
    # Each tier has a third of the impressions, and items that tie are in the same one.
    ranked = f"""
        SELECT item_id, category, sum(shown) OVER (PARTITION BY category) AS size,
            row_number() OVER (ORDER BY shown DESC, item_id::VARCHAR) AS place,
            floor({len(_TIERS)} * (sum(shown) OVER (ORDER BY shown DESC)
                - sum(shown) OVER (PARTITION BY shown)) / (1 + sum(shown) OVER ()))::BIGINT AS tier
        FROM ({counted})"""
    labelled = f"""
        SELECT item_id, tier, CASE WHEN place <= {_ITEMS} THEN item_id::VARCHAR END AS item,
            CASE WHEN dense_rank() OVER (ORDER BY size DESC, category) <= {_CATEGORIES}
                THEN category END AS category
        FROM ({ranked})"""
    cells = logs.engine.store(f"""
        SELECT item_id AS abgate_item, item AS abgate_label, category AS abgate_category,
            tier AS abgate_tier,
            dense_rank() OVER (ORDER BY tier, category, item) - 1 AS abgate_cell
        FROM ({labelled})""")
    found = logs.engine.rows(f"""
        SELECT DISTINCT abgate_cell, abgate_category, abgate_label, abgate_tier FROM {cells}
        ORDER BY abgate_cell""")
    _, categories, labels, tiers = zip(*found, strict=True)
    join_cells = left_join(cells, f"{cells}.abgate_item = l.item_id")
    return Joined(f"coalesce({cells}.abgate_cell, 0)::BIGINT", join_cells), {
        "category": categories,
        "item": labels,
        "popularity": [_TIERS[tier] for tier in tiers],
    }


def _grouped(sums: Array, labels: Labels) -> tuple[Labels, Array]:
    """Add up the cells that share a label, and leave out those that neither policy shows."""
    places = {label: n for n, label in enumerate(dict.fromkeys(labels))}
    found = np.zeros((len(sums), len(places), _FOLDS))
    np.add.at(found.swapaxes(0, 1), [places[label] for label in labels], sums.swapaxes(0, 1))
    shown = abs(found[1:3]).sum(axis=(0, 2)) > 0
    return [label for label, n in places.items() if shown[n]], found[:, shown]


def _figures(sums: Array, sign: int) -> tuple[Array, Array, Array]:
    """Each policy's share, and the part, by group: in the log, and then without each fold."""
    total = sums.sum(axis=2, keepdims=True)
    _, *masses, ours, theirs = (each := np.concatenate([total, total - sums], axis=2))[:5]
    our_base, their_base = each[5:] if len(each) > 5 else masses
    with np.errstate(all="ignore"):
        mean = theirs.sum(axis=0) / their_base.sum(axis=0)
        gain = (ours - mean * our_base) / our_base.sum(axis=0)
        gain -= (theirs - mean * their_base) / their_base.sum(axis=0)
        candidate, control = (mass / mass.sum(axis=0) for mass in masses)
        return candidate, control, sign * gain / abs(mean)


def _estimates(figures: Array, squares: Array, critical: float) -> list[Estimate]:
    """A rare group may have had no reward, so it gets at least its share of all the variance."""
    variances = jackknife_error(figures.T) ** 2
    errors = np.sqrt(np.maximum(variances, variances.sum() * squares / (squares.sum() or 1)))
    return [
        Estimate(float(value), finite(value - critical * error), finite(value + critical * error))
        for value, error in zip(figures[:, 0].tolist(), errors.tolist(), strict=True)
    ]


def _shifts(labels: Labels, sums: Array, sign: int, critical: float) -> list[Shift]:
    (ours, theirs, parts), squares = _figures(sums, sign), sums[0].sum(axis=1)
    changes, adds = (_estimates(each, squares, critical) for each in (ours - theirs, parts))
    return [
        Shift(label, float(theirs[n, 0]), float(ours[n, 0]), changes[n], adds[n])
        for n, label in enumerate(labels)
    ]


def _listed(labels: Labels, sums: Array, sign: int, critical: float, cut: bool) -> list[Shift]:
    """If `cut`, only the few that matter most, by what is beyond chance, and then all others."""
    found = _shifts(labels, sums, sign, critical)
    if not cut:
        return found

    def weight(each: Shift) -> tuple[float, ...]:
        sizes = (abs(x.value or 0) * x.excludes_zero for x in (each.part, each.change))
        return tuple(round(size, 9) for size in sizes)

    named = sorted((each for each in found if each.value is not None), key=weight, reverse=True)
    if len(found) > _LISTED + 1 or None in labels:
        named = [each for each in named[:_LISTED] if max(weight(each)) >= _MATERIAL]
    order = [*(each.value for each in named), None]
    merged = _grouped(sums, [label if label in order else None for label in labels])
    return sorted(_shifts(*merged, sign, critical), key=lambda each: order.index(each.value))
