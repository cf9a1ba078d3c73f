"""One candidate's lift on another, from the sums that each was judged on."""

from typing import Any

import numpy as np

from evaluation.results import Claim, Estimate
from evaluation.stats.intervals import Jackknife, Sums, possible_range, within


def paired_lift(goal: Claim, ours: Sums, theirs: Sums, alpha: float) -> Estimate:
    """It decides nothing, so its interval is the plain jackknife's over the same users."""
    if not np.array_equal(ours["rows"].round(6), theirs["rows"].round(6)):
        return Estimate(reason="The two were judged on different rows.")
    sums = {"n": ours["rows"], "our n": ours["n"], "their n": theirs["n"]}
    sums |= {"ours": ours["earned"], "theirs": theirs["earned"]}

    def lift(totals: Sums) -> Any:
        other = totals["theirs"] / totals["their n"]
        return goal.sign * (totals["ours"] / totals["our n"] - other) / abs(other)

    never_negative = min(ours["earned"].min(), theirs["earned"].min()) >= 0
    span = 0.0 if never_negative else -np.inf, np.inf
    return within(Jackknife.of(lift, sums).estimate(alpha), possible_range(goal, span, None))
