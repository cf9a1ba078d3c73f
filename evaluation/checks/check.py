"""Declares a check: its id, how much it matters, the values that pass, and how to fix a failure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["critical", "warning", "info"]
# The verdicts that a failed check turns into `inconclusive`.
Withheld = tuple[Literal["pass", "fail"], ...]
NO_PASS: Withheld = ("pass",)
NO_FAIL: Withheld = ("fail",)
NEITHER = NO_PASS + NO_FAIL


@dataclass(frozen=True)
class Thresholds:
    """The limits that a study can set under `validation`."""

    min_coverage: float = 0.95
    min_ess: float = 200
    max_share: float = 0.1


class Bounds(NamedTuple):
    """A closed range of values. An end that is None is unlimited."""

    least: float | None = None
    most: float | None = None

    def contain(self, value: float) -> bool:
        """Whether the value is in the range. NaN never is."""
        least, most = self
        return bool((least is None or value >= least) and (most is None or value <= most))

    def __str__(self) -> str:
        least, most = self
        if least is None:
            return f"at most {most:g}" if most else "0"
        return f"at least {least:g}" if most is None else f"{max(least, 0):.4g} to {most:.4g}"


NONE_ALLOWED = Bounds(most=0)


def enough_coverage(limits: Thresholds, _noise: float) -> Bounds:
    """The bounds of a share that must reach the study's `min_coverage`."""
    return Bounds(least=limits.min_coverage)


@dataclass(frozen=True)
class Check:
    """A test of the data. Decisions store its `id`.

    `bounds` are fixed, or a function of the study's thresholds and the value's sampling noise.
    A warning that casts doubt on a verdict `withholds` it. Any other says only what the interval
    has already allowed for, or concerns a figure that decides nothing.
    """

    id: str
    severity: Severity
    fix: str
    bounds: Bounds | Callable[[Thresholds, float], Bounds] = NONE_ALLOWED
    withholds: Withheld = ()


class Fault(Check):
    """A critical check that counts what must not occur. Above 0, nothing can be computed."""

    def __init__(self, id: str, fix: str) -> None:
        super().__init__(id, "critical", fix)


class Leftover(Check):
    """Rows or events that were lost or doubled. Its value is how far they could move a lift.

    It withholds only a verdict whose margin is smaller than that.
    """

    def __init__(self, id: str, fix: str) -> None:
        super().__init__(id, "warning", fix, withholds=NEITHER)


class Statement(Check):
    """A fact that no data could tell. Until the study states it, there is no pass."""

    def __init__(self, id: str, fix: str, bounds: Bounds = NONE_ALLOWED) -> None:
        super().__init__(id, "warning", fix, bounds, NO_PASS)
