"""Draws estimates with their intervals, for notebooks and emails."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from evaluation.results import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE, _INK, _GRID = "#1a56b0", "#1c2430", "#e6eaef"


def interval_chart(
    estimates: Mapping[str, Estimate],
    label: str,
    mark: float | None = None,
    *,
    as_percent: bool = False,
    colours: Mapping[str, str] | None = None,
    axes: "Axes | None" = None,
) -> "Axes":
    """Plot each estimate and its interval in a row, with a dashed line at `mark`."""
    from matplotlib.ticker import PercentFormatter

    if axes is None:
        from matplotlib import pyplot

        _, axes = pyplot.subplots(figsize=(7, 1 + 0.35 * len(estimates)), layout="constrained")
    for row, (name, estimate) in enumerate(estimates.items()):
        colour = (colours or {}).get(name, _BLUE)
        if estimate.lower is not None and estimate.upper is not None:
            axes.hlines(row, estimate.lower, estimate.upper, colour, linewidth=4, alpha=0.5)
        if estimate.value is not None:
            axes.plot(estimate.value, row, "o", color=colour)
    if mark is not None:
        axes.axvline(mark, color=_INK, linestyle="--", linewidth=1)
    if as_percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    names = [n if each.value is not None else f"{n} (no figure)" for n, each in estimates.items()]
    # A name with two dollar signs must not be read as a formula.
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_xlabel(label, parse_math=False)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", color=_GRID)
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return axes
