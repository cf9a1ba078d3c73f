"""The candidate's and the control's terms of the same rows, and each side's part of their sums."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from evaluation.engines.base import Arrays
from evaluation.ope.contest import ROLES, Role
from evaluation.ope.estimators import SNIPS, Estimator, Rows, Values
from evaluation.ope.weighted import Weighted
from evaluation.stats.intervals import Sums


@dataclass(frozen=True)
class Pair:
    """With no `control`, it is the logged rows as they are.

    `shared` is the probability that both sides give to the same items, where that is known.
    `usual` is what each row's metric was expected to be before its item was chosen.
    """

    candidate: Rows
    control: Rows | None = None
    shared: Any = None
    usual: Any = None

    @staticmethod
    def columns(weighted: Weighted) -> dict[str, str]:
        """The SQL of what `of` reads."""
        columns = {"shared": weighted.shared} if weighted.shared else {}
        for role in ROLES:
            if role == "candidate" or role in weighted.cells or weighted.has(role, "times"):
                columns |= {f"{role}_w": weighted.weight(role), f"{role}_mass": weighted.mass(role)}
            if weighted.has(role, "times"):
                columns[f"{role}_times"] = weighted.times(role)
        return columns

    @classmethod
    def of(cls, batch: Arrays, **candidate: Any) -> Self:
        def rows(role: Role, **more: Any) -> Rows:
            mass, times = batch[f"{role}_mass"], batch.get(f"{role}_times")
            return Rows(batch[f"{role}_w"], None, mass=mass, times=times, **more)

        control = rows("control") if "control_w" in batch else None
        return cls(rows("candidate", **candidate), control, batch.get("shared"))

    def on(self, values: Any, usual: Any = None) -> Self:
        """The same rows with a metric's values."""
        control = self.control and replace(self.control, r=values)
        candidate = replace(self.candidate, r=values)
        return replace(self, candidate=candidate, control=control, usual=usual)

    def terms(self, estimator: Estimator) -> Values:
        terms = {
            "r": self.candidate.r,
            **_side_terms("candidate", estimator, self.candidate, self.usual),
        }
        if self.control:
            terms |= _side_terms("control", for_control(estimator), self.control, self.usual)
        if self.control and self.shared is not None:
            terms["missing from both"] = self.shared - np.minimum(self.candidate.w, self.control.w)
        return terms


def for_control(estimator: Estimator) -> Estimator:
    """Only the candidate's items are predicted. SNIPS removes much of the same noise."""
    return SNIPS if estimator.formula.uses_predictions else estimator


def _side_terms(role: Role, estimator: Estimator, rows: Rows, usual: Any) -> dict[str, Any]:
    terms = {"mass": rows.mass, "earned": rows.w * rows.r, **estimator.terms(rows)}
    if usual is not None:
        terms["made up"] = usual * (1 - rows.mass)
    if rows.times is not None:
        terms = {"n": rows.times, **{key: rows.times * values for key, values in terms.items()}}
    return {f"{role} {key}": values for key, values in terms.items()}


def side_of(role: Role, sums: Sums) -> Mapping[str, Any]:
    own = {key.removeprefix(f"{role} "): sums[key] for key in sums if key.startswith(f"{role} ")}
    return {"n": sums["n"], "mass": sums["n"], "earned": sums["r"], **own}


def centred_total(role: Role, sums: Sums) -> Any:
    """What a side earned above the usual, plus the usual. Chance in the weights then cancels."""
    side = side_of(role, sums)
    return side["earned"] + side.get("made up", 0)


def logged_mean(sums: Sums) -> Any:
    return sums["r"] / sums["n"]


@dataclass(frozen=True)
class Extremes:
    """The logged rows whose weights are furthest apart, and whose candidate weight is extreme.

    Each is (candidate's weight, its times, control's weight, its times), under a sort key.
    """

    rows: tuple[tuple[float, ...], ...] = ()

    def after(self, pair: Pair) -> "Extremes":
        ours, theirs = pair.candidate, pair.control or Rows(1.0, None)
        given = (ours.w, ours.times, theirs.w, theirs.times)
        return self + Extremes(_extreme_rows(*(1.0 if each is None else each for each in given)))

    def __add__(self, other: "Extremes") -> "Extremes":
        both = self.rows + other.rows
        return Extremes(_extreme_rows(*np.array(both).T) if both else ())


def _extreme_rows(*columns: Any) -> tuple[tuple[float, ...], ...]:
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
    return tuple(sorted(found))
