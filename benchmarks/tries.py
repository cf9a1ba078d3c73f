"""Measures how alpha is spent over many tries.

    python -m benchmarks.tries [--trials 20000]

Each try is a normal test statistic, and its share of alpha is the gate's own. Windows that overlap
are statistics that are correlated.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from benchmarks.trials import read_options
from benchmarks.world import Array
from evaluation.stats.looks import Attempt, shares

ALPHA, PLANNED = 0.05, 14
# In standard errors. One test at alpha finds it 83% of the time.
GAIN = 2.6
_z = NormalDist().inv_cdf


def passes(statistics: Array, planned: int | None, retrained: bool = True) -> list[bool]:
    attempts: list[Attempt] = []
    for night, statistic in enumerate(statistics):
        version = str(night if retrained else 0)
        *_, share = shares([*attempts, Attempt(version)], planned)
        attempts.append(Attempt(version, statistic > _z(1 - ALPHA * share)))
    return [each.passed for each in attempts]


def nights(rng: np.random.Generator, gains: Sequence[float], window: int) -> Array:
    """Each night's statistic comes from the last `window` days."""
    days = rng.normal(size=len(gains) + window - 1)
    return np.asarray(np.convolve(days, np.ones(window), "valid") / np.sqrt(window) + gains)


def main() -> None:
    trials, rng = read_options(__doc__, trials=20_000).trials, np.random.default_rng(0)
    cases = {
        "14 versions, none better": [0.0] * 14,
        "60 versions, none better": [0.0] * 60,
        "14 versions, all better": [GAIN] * 14,
        "60 versions, all better": [GAIN] * 60,
        "14 better, then 14 not": [GAIN] * 14 + [0.0] * 14,
        "14 not better, then 14 better": [0.0] * 14 + [GAIN] * 14,
    }
    print("| Versions | Window | Any wrong pass | Better ones that pass |\n|---|---:|---:|---:|")
    for name, gains in cases.items():
        better = np.array(gains) > 0
        for window in (1, 14):
            passed = np.array([passes(nights(rng, gains, window), PLANNED) for _ in range(trials)])
            wrong = f"{passed[:, ~better].any(axis=1).mean():.1%}" if not better.all() else ""
            power = f"{passed[:, better].mean():.1%}" if better.any() else ""
            print(f"| {name} | {window} | {wrong} | {power} |", flush=True)
    growing = rng.normal(size=(trials, 14)).cumsum(axis=1) / np.sqrt(np.arange(1, 15))
    for name, runs in (("growing windows", growing), ("new rows", rng.normal(size=(trials, 14)))):
        wrong_passes = np.mean([any(passes(each, None, retrained=False)) for each in runs])
        print(f"No schedule, 14 runs on {name}: {wrong_passes:.1%} ever pass.")


if __name__ == "__main__":
    main()
