"""What a scan can keep of a log: sums by cluster and group, and the spread of the weights."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from evaluation.data.groupings import Grouping
from evaluation.data.joins import Joined
from evaluation.ope.estimators import Rows, Values
from evaluation.ope.scan import Summary, read
from evaluation.policies.policy import SAME_POLICY_TOLERANCE
from evaluation.results import HISTOGRAM_EDGES, Coverage
from evaluation.stats.clusters import Batch
from evaluation.stats.intervals import Array

# A candidate's weight and its arm weight in one row, and then the control's.
WeightPair = tuple[float, ...]
# A grouping, and a place among its values or else a weight for each.
Group = tuple[Grouping, int | tuple[float, ...]]


def sums_of(empty: Callable[[], Any] = float) -> Any:
    """A field of a summary that holds sums, and is no part of what it asks for."""
    return field(default_factory=empty, init=False, compare=False)


@dataclass(unsafe_hash=True)
class TermSums(Summary):
    """The sums of per-row `terms` for each cluster, in the whole log and in each group.

    A row counts as often as its `impressions`, and "n" is their sum.
    """

    rows: Rows
    terms: Callable[[Rows], Values]
    impressions: Joined | None
    groupings: tuple[Grouping, ...] = ()
    # With a row for each group, and a column for each cluster.
    _sums: dict[tuple[Grouping | None, str], Array] = sums_of(dict)

    def columns(self) -> Iterable[object]:
        return *self.rows, self.impressions

    def grouped_by(self) -> Iterable[Joined]:
        return [grouping.index for grouping in self.groupings]

    def add(self, batch: Batch) -> None:
        rows = Rows(*(read(batch, column) for column in self.rows))
        times = read(batch, self.impressions)
        cells: dict[Grouping | None, Any] = {None: batch.cluster_of_runs}
        for grouping in self.groupings:
            groups = batch.of_runs(read(batch, grouping.index)).astype(np.intp)
            cells[grouping] = groups * batch.clusters + batch.cluster_of_runs
        for key, values in {"n": 1.0, **self.terms(rows)}.items():
            totals = batch.run_totals(values if times is None else values * times)
            for by, places in cells.items():
                if (by, key) not in self._sums:
                    self._sums[by, key] = np.zeros((len(by.values) if by else 1, batch.clusters))
                np.add.at(self._sums[by, key].ravel(), places, totals)

    def merge(self, other: Self) -> None:
        for key, values in other._sums.items():
            self._sums[key] = self._sums[key] + values if key in self._sums else values

    def by_cluster(self, group: Group | None = None, like: Self | None = None) -> dict[str, Array]:
        """The sums of the clusters that have rows: here, or in the summary that it is `like`."""
        grouping, place = group or (None, 0)
        sizes = (like or self)._sums[grouping, "n"]
        own = {key: sums for (by, key), sums in self._sums.items() if by == grouping}
        if isinstance(place, int):
            used = np.flatnonzero(sizes[place] > 0)
            return {key: sums[place][used] for key, sums in own.items()}
        used = np.flatnonzero(sizes.any(axis=0))
        return {key: (np.array(place) @ sums)[used] for key, sums in own.items()}

    def by_group(self, grouping: Grouping, keys: Sequence[str]) -> Array:
        """The sums of each of the `keys`, by group and cluster."""
        return np.array([self._sums[grouping, key] for key in keys])


@dataclass(unsafe_hash=True)
class WeightSummary(Summary):
    """Totals of one policy's weights. `bins` counts zeros first, then up to each histogram edge."""

    weight: Joined
    mass: Joined
    impressions: Joined | None
    rows: int = sums_of(int)
    largest: float = sums_of()
    # Of impressions, weights, squared weights and masses.
    totals: Array = sums_of(lambda: np.zeros(4))
    bins: Any = sums_of(lambda: np.zeros(len(HISTOGRAM_EDGES) + 2, int))

    def columns(self) -> Iterable[object]:
        return self.weight, self.mass, self.impressions

    def add(self, batch: Batch) -> None:
        weights, masses, times = (read(batch, column) for column in self.columns())
        size, sampled = len(weights), weights
        if times is not None:
            # A row that stands for no impression belongs to another arm.
            weights, masses, times = (each[times > 0] for each in (weights, masses, times))
            size, sampled, masses = times.sum(), weights * times, masses * times
        self.rows += len(weights)
        self.largest = float(weights.max(initial=self.largest))
        self.totals += size, sampled.sum(), np.square(sampled).sum(), masses.sum()
        up_to = [np.count_nonzero(weights <= edge) for edge in (0, *HISTOGRAM_EDGES)]
        self.bins += np.diff([0, *up_to, len(weights)])

    def merge(self, other: Self) -> None:
        self.rows += other.rows
        self.largest = max(self.largest, other.largest)
        self.totals += other.totals
        self.bins += other.bins

    def coverage(self, units: int) -> Coverage:
        """The effective sample size is counted in `units`: the log's rows, or its requests."""
        impressions, total, squares, mass = self.totals.tolist()
        ess = total**2 / squares * (units / self.rows) if squares else 0.0
        return Coverage(ess, mass / impressions, self.largest, int(self.bins[0]))


@dataclass(unsafe_hash=True)
class WeightGaps(Summary):
    """How a candidate's weights differ from its control's.

    `pair` is the SQL of a `WeightPair`. `extremes` are the pairs that lie furthest apart, and those
    whose candidate weight is the least and the most.
    """

    pair: tuple[Joined | float, ...]
    differing: int = sums_of(int)
    extremes: list[WeightPair] = sums_of(list)

    def columns(self) -> Iterable[object]:
        return self.pair

    def add(self, batch: Batch) -> None:
        columns = [read(batch, column) for column in self.pair]
        ours, theirs = columns[0] * columns[1], columns[2] * columns[3]
        tolerance = SAME_POLICY_TOLERANCE * np.maximum(theirs, 1)
        self.differing += int(np.count_nonzero(abs(ours - theirs) > tolerance))
        self._keep(extreme_pairs(columns))

    def merge(self, other: Self) -> None:
        self.differing += other.differing
        self._keep(other.extremes)

    def _keep(self, pairs: list[WeightPair]) -> None:
        if both := self.extremes + pairs:
            self.extremes = extreme_pairs(list(np.array(both).T))


def extreme_pairs(columns: Sequence[Any]) -> list[WeightPair]:
    """The first of the `columns` is an array. Any other may be one number for all rows."""
    ours, theirs = columns[0] * columns[1], columns[2] * columns[3]
    found, gap = set(), ours - theirs
    for key in (gap, -gap, ours, -ours):
        # Ties, to within rounding, are settled by the other figures and not by the rows' order.
        most = key.max()
        tied = np.flatnonzero(key >= most - 1e-12 * abs(most))
        for column in filter(np.ndim, (theirs, *columns)):
            if (values := column[tied]).min() < (largest := values.max()):
                tied = tied[values == largest]
        found.add(tuple(float(each[tied[0]] if np.ndim(each) else each) for each in columns))
    return sorted(found)
