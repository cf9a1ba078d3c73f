"""Draws lift charts as PNGs, since mail programs do not show SVG.

Names stay in the email's text beside them, since no font that we could ship has every script.
"""

import io
from collections.abc import Mapping

from abgate.gate.decision import COLOURS, CandidateDecision
from abgate.report.charts import Axis
from evaluation.charts import interval_chart

# It is drawn at twice the size that it is shown at, to stay sharp on dense screens.
_INCHES, _DOTS_PER_INCH = (5.92, 0.62), 200


def lift_charts(candidates: Mapping[str, CandidateDecision], threshold: float) -> dict[str, bytes]:
    """Draw a PNG for each candidate whose lift can be trusted, all on the same axis."""
    drawn = {name: c for name, c in candidates.items() if c.trusted and c.lift.value is not None}
    ends = [end for c in drawn.values() for end in (c.lift.lower, c.lift.value, c.lift.upper)]
    axis = Axis.around([0, threshold, *ends])
    return {name: _chart(candidate, axis, threshold) for name, candidate in drawn.items()}


def _chart(candidate: CandidateDecision, axis: Axis, threshold: float) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(_INCHES, _DOTS_PER_INCH)
    axes = figure.add_axes((0.04, 0.28, 0.92, 0.46), xlim=(axis.low, axis.high))
    colours = {"": COLOURS[candidate.verdict]}
    interval_chart({"": candidate.lift}, "", threshold, as_percent=True, colours=colours, axes=axes)
    axes.tick_params(labelsize=8)
    axes.text(threshold, -0.6, "threshold", size=8, ha="center")
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
