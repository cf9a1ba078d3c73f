"""Reads a share as people type it."""

import math

from evaluation.settings import DataError


def parse_fraction(written: str) -> float:
    """Parse 0.03 or 3%. A bare 3 is refused, since it could mean either 3% or 300%."""
    text = written.strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or not (text.endswith("%") or abs(number) < 1):
        raise DataError(f"{written!r} is not a share such as 0.03 or 3%. Write 150% for 1.5.")
    return number / 100 if text.endswith("%") else number
