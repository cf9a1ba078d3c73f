"""Places values on an axis, in percent of its length, for the templates to draw."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from evaluation.results import Estimate


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float | None]) -> Self:
        known = [value for value in values if value is not None] or [0.0]
        low, high = min(known), max(known)
        margin = 0.08 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1.0)
        return cls(low - margin, high + margin)

    def at(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)

    def ticks(self) -> list[float]:
        """Return round values on the axis, clear of its ends so that their labels fit."""
        rough = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= rough)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [index * step for index in steps if 4 <= self.at(index * step) <= 96]


def scaled(estimate: Estimate, factor: float) -> Estimate:
    ends = (estimate.value, estimate.lower, estimate.upper)
    value, lower, upper = (None if end is None else end * factor for end in ends)
    return Estimate(value, lower, upper)
