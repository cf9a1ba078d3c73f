"""Measures the best of 30 variants, from `abgate evaluate` to the recorded run.

python -m benchmarks.tuning [--trials 100] [--only TEXT]
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import abgate
from benchmarks.services import APPEAL, ITEMS, Service, candidate, clicks, study, table
from benchmarks.trials import read_options, recorded_decision, scratch_home, seeded, written

# Whether the study has `tuning`, and the true lift of one variant. The others have none.
CASES = {
    "No `tuning`": (False, 0.0),
    "`tuning`": (True, 0.0),
    "`tuning`, one is +15%": (True, 0.15),
}


def run_trial(name: str, number: int, variants: int = 30) -> set[str]:
    (tuned, lift), rng = CASES[name], seeded(name, number)
    log = Service().visits(rng).drop(columns="timestamp")
    content = study(log.assign(reward=clicks(rng, 0.05 * APPEAL[log["item_id"]])), None)
    content["candidates"] = {
        f"v{n}": {"policy": table(candidate(lift * (n == 0), liking=rng.normal(size=ITEMS)))}
        for n in range(variants)
    }
    with scratch_home() as folder:
        if tuned:
            [chosen] = recorded_decision(
                written(content | {"tuning": {}}, folder)
            ).candidates.values()
            return {chosen.verdict}
        tried = abgate.evaluate(written(content, folder))
        best: dict[str, Any] = {tried.ranking[0]: content["candidates"][tried.ranking[0]]}
        path = written(content | {"candidates": best}, folder)
        [chosen], [alone] = (
            d.candidates.values() for d in (recorded_decision(path), abgate.evaluate(path))
        )
        return {chosen.verdict, f"{alone.verdict} if tried once"}


def main() -> None:
    options = read_options(__doc__, trials=100)
    print("| Case | Passes | If judged as the only one |\n|---|---:|---:|")
    with ProcessPoolExecutor(options.workers) as pool:
        for name in (each for each in CASES if options.only in each):
            trials = pool.map(partial(run_trial, name), range(options.trials))
            counts = Counter(event for happened in trials for event in happened)
            alone = "" if CASES[name][0] else f"{counts['pass if tried once'] / options.trials:.1%}"
            print(f"| {name} | {counts['pass'] / options.trials:.1%} | {alone} |", flush=True)


if __name__ == "__main__":
    main()
