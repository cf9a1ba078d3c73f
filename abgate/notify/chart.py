"""Lift charts as PNGs, since mail programs do not show SVG.

Names stay in the email's text beside them, since no font that we could ship has every script.
"""

import io
from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont

from abgate.gate.decision import CandidateDecision
from abgate.report.charts import Axis
from abgate.report.wording import COLOURS, percent

# Twice the size that it is shown at, to stay sharp on dense screens.
_WIDTH, _HEIGHT, _MARGIN, _TOP, _BOTTOM = 1184, 124, 40, 34, 90
_INK, _SOFT = "#1c2430", "#566070"


def lift_charts(candidates: Mapping[str, CandidateDecision], threshold: float) -> dict[str, bytes]:
    """One for each candidate whose lift can be trusted, all on the same axis."""
    drawn = {name: c for name, c in candidates.items() if c.trusted and c.lift.value is not None}
    ends = [end for c in drawn.values() for end in (c.lift.lower, c.lift.value, c.lift.upper)]
    axis = Axis.around([0, threshold, *ends])
    return {name: _chart(candidate, axis, threshold) for name, candidate in drawn.items()}


def _chart(candidate: CandidateDecision, axis: Axis, threshold: float) -> bytes:
    image = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(23)

    def x(value: float) -> float:
        return _MARGIN + (_WIDTH - 2 * _MARGIN) * axis.at(value) / 100

    for tick in axis.ticks():
        draw.line((x(tick), _TOP, x(tick), _BOTTOM), "#e6eaef", 2)
        draw.text((x(tick), _BOTTOM + 8), percent(tick), _SOFT, font, "mt")
    for top in range(_TOP, _BOTTOM, 14):
        draw.line((x(threshold), top, x(threshold), top + 7), _INK, 2)
    draw.text((x(threshold), _TOP - 8), "threshold", _SOFT, font, "ms")
    y, lift, colour = (_TOP + _BOTTOM) / 2, candidate.lift, COLOURS[candidate.verdict]
    if lift.lower is not None and lift.upper is not None:
        draw.line((x(lift.lower), y, x(lift.upper), y), colour, 8)
    draw.circle((x(lift.value or 0), y), 12, colour, "white", 2)
    png = io.BytesIO()
    image.save(png, "PNG", optimize=True)
    return png.getvalue()
