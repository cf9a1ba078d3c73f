"""Measures how alpha is spent over many tries.

    python -m benchmarks.tries [--trials 20000]

Each try is a normal test statistic, and its share of alpha is the gate's own, which does not depend
on the version. Windows that overlap are statistics that are correlated.
"""

from collections.abc import Sequence
from itertools import product
from statistics import NormalDist

import numpy as np

from abgate.study.gate import Gate
from benchmarks.trials import read_options
from benchmarks.world import Array
from evaluation.stats.looks import next_share

ALPHA, LOOKS = Gate().alpha, Gate().looks
_z = NormalDist().inv_cdf
# In standard errors. One test at alpha finds it 85% of the time.
GAIN = _z(1 - ALPHA) + _z(0.85)


def passes(statistics: Array, sequential: bool) -> list[bool]:
    passed: list[bool] = []
    for statistic in statistics.tolist():
        passed.append(statistic > _z(1 - ALPHA * next_share(passed, LOOKS, sequential)))
    return passed


def nights(rng: np.random.Generator, gains: Sequence[float], window: int) -> Array:
    """Each night's statistic comes from the last `window` days."""
    days = rng.normal(size=len(gains) + window - 1)
    return np.asarray(np.convolve(days, np.ones(window), "valid") / np.sqrt(window) + gains)


# Each try's true gain, and the tries among which a pass counts.
CASES = {
    "None is better: any pass in tries 1 to 10": ([0.0] * 10, slice(None)),
    "None is better: any pass in tries 1 to 20": ([0.0] * 20, slice(None)),
    "None is better: any pass in tries 1 to 30": ([0.0] * 30, slice(None)),
    "None is better: any pass in tries 281 to 300": ([0.0] * 300, slice(280, None)),
    "14 are better: any pass in the next 20, which are not": (
        [GAIN] * 14 + [0.0] * 20,
        slice(14, None),
    ),
    **{f"All are better: try {n}": ([GAIN] * n, slice(-1, None)) for n in (1, 10, 30, 300)},
    **{
        f"Only try {n} is better: that one": ([0.0] * (n - 1) + [GAIN], slice(-1, None))
        for n in (10, 30, 300)
    },
}


def main() -> None:
    trials, rng = read_options(__doc__, trials=20_000).trials, np.random.default_rng(0)
    print("| Passes | Schedule, new rows | 14-day window | No schedule, new rows | 14-day window |")
    print("|---|---:|---:|---:|---:|")
    for name, (gains, counted) in CASES.items():
        rates = (
            np.mean(
                [any(passes(nights(rng, gains, days), scheduled)[counted]) for _ in range(trials)]
            )
            for scheduled, days in product((True, False), (1, 14))
        )
        print(f"| {name} | {' | '.join(f'{rate:.1%}' for rate in rates)} |", flush=True)


if __name__ == "__main__":
    main()
