"""Measures the verdicts on logs that mislead, on sound ones, and on rankers' and arms'.

    python -m benchmarks.controls [--trials 200] [--only REGEX]

Every trial goes through `abgate.evaluate`, files and checks included.
"""

import re
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from abgate import DataError
from benchmarks.control_scenarios import CONTROL_SCENARIOS
from benchmarks.default_scenarios import MISLEADING, SOUND
from benchmarks.trials import decision_on, read_options, seeded

ALPHA = 0.05
KINDS = {"misleading": MISLEADING, "sound": SOUND, "controls": CONTROL_SCENARIOS}
SCENARIOS = {name: case for cases in KINDS.values() for name, case in cases.items()}
_COLUMNS = ("pass", "fail", "blocked", "refused", "covered", "plain pass", "plain fail")


def run_trial(name: str, number: int) -> dict[str, set[str]]:
    """What happened to each candidate. Each is judged at `ALPHA`, as if it were the only one."""
    trial = SCENARIOS[name](seeded(name, number))
    gate = {**trial.study.get("gate", {}), "alpha": ALPHA * len(trial.lifts)}
    try:
        candidates = decision_on(trial.study | {"gate": gate}).candidates
    except DataError as error:
        if "cannot be estimated" not in str(error):
            raise
        return {label: {"refused"} for label in trial.lifts}
    happened = {}
    for label, candidate in candidates.items():
        happened[label] = events = {str(candidate.verdict)}
        lower, upper = candidate.lift.lower, candidate.lift.upper
        if lower is not None and upper is not None and lower <= trial.lifts[label] <= upper:
            events.add("covered")
        if label in trial.plain:
            events |= {"has plain", f"plain {trial.plain[label]}"}
    return happened


def main() -> None:
    options = read_options(__doc__, trials=200)
    print(f"| Log | Candidate | {' | '.join(_COLUMNS)} |\n|---|---|{'---:|' * len(_COLUMNS)}")
    titles = {name: f"{kind}: {name}" for kind, cases in KINDS.items() for name in cases}
    names = [name for name, title in titles.items() if re.search(options.only, title)]
    with ProcessPoolExecutor(options.workers) as pool:
        for name in names:
            counts: dict[str, Counter[str]] = defaultdict(Counter)
            for happened in pool.map(partial(run_trial, name), range(options.trials)):
                for label, events in happened.items():
                    counts[label].update(events)
            for label, count in counts.items():
                shown = (e for e in _COLUMNS if count["has plain"] or not e.startswith("plain"))
                cells = " | ".join(f"{count[event] / options.trials:.1%}" for event in shown)
                print(f"| {name} | {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
