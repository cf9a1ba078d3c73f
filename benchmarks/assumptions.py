"""Measures the verdicts and warnings where an assumption is false, and where all are true.

    python -m benchmarks.assumptions [--trials 200] [--only TEXT]

Every trial goes through `abgate.evaluate`, files and checks included.
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.assumption_scenarios import ASSUMPTION_SCENARIOS
from benchmarks.trials import decision_on, read_options, seeded

_COLUMNS = ("pass", "fail", "blocked", "widened")


def run_trial(name: str, number: int) -> set[str]:
    """The verdict, the checks that spoke up, and "widened" if the days disagreed."""
    rng = seeded(name, number)
    decision = decision_on(ASSUMPTION_SCENARIOS[name](rng))
    new = decision.candidates["new"]
    warned = {each.check for each in decision.findings + new.findings if not each.passed}
    widened = ("widened" for rule in new.rules if "widened" in (rule.note or ""))
    return {new.verdict, *warned, *widened}


def main() -> None:
    options = read_options(__doc__, trials=200)
    print(f"| Case | {' | '.join(_COLUMNS)} |\n|---|{'---:|' * len(_COLUMNS)}")
    with ProcessPoolExecutor(options.workers) as pool:
        for name in (each for each in ASSUMPTION_SCENARIOS if options.only in each):
            trials = pool.map(partial(run_trial, name), range(options.trials), chunksize=5)
            counts = Counter(event for happened in trials for event in happened)
            cells = " | ".join(f"{counts[event] / options.trials:.1%}" for event in _COLUMNS)
            print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
