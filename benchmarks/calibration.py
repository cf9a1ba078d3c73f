"""Measures how often the gate passes and fails candidates whose true lift is known.

    python -m benchmarks.calibration [--trials 400] [--only TEXT]

Every verdict is the product's, files and checks included. Repeated looks are recorded runs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any

import pandas as pd

from abgate import Decision
from benchmarks.scenarios import Scenario, scenarios
from benchmarks.study_scenarios import study_scenarios
from benchmarks.trials import (
    cressie_read,
    decision_on,
    interval_verdicts,
    read_options,
    recorded_decision,
    scratch_home,
    seeded,
    written,
)

_PEERS = ("IPS interval above the logged mean", "vw-estimators Cressie-Read")
_COLUMNS = {
    "threshold": ("pass", "fail"),
    "other rules": ("pass", "fail", "blocked"),
    "power": ("pass", *_PEERS),
    "wrong propensities": ("pass", "blocked"),
}
# A blocked look spends no alpha, so a later one may have more than it usually does.
_SCREEN_MARGIN = 2


def run_trial(name: str, trial: int) -> set[str]:
    """What happened in one seeded trial, on any of its candidates and looks."""
    scenario = scenarios()[name]
    studies = studies_of(scenario, trial)
    if scenario.tries > 1 and not _may_settle(studies, _alphas(name)):
        return set()
    happened: set[str] = set()
    for decision in decisions_on(studies):
        happened |= {candidate.verdict for candidate in decision.candidates.values()}
    if scenario.has_peers:
        happened |= _peers(scenario, studies[0]["logs"]["path"])
    return happened


def studies_of(scenario: Scenario, trial: int) -> list[dict[str, Any]]:
    """The scenario's study at each of its looks, on one trial's log."""
    # Rules that are compared for power see the same logs. Other scenarios each have their own.
    rng = seeded("" if scenario.kind == "power" else scenario.name, trial)
    log = scenario.world.log(rng, scenario.stated)
    return [scenario.study(log[start:stop]) for start, stop in scenario.windows or [(0, len(log))]]


def decisions_on(studies: Sequence[dict[str, Any]]) -> Iterator[Decision]:
    """Several looks are recorded in one ledger, so that each knows of those before it."""
    if len(studies) == 1:
        yield decision_on(studies[0])
        return
    with scratch_home() as folder:
        for study in studies:
            yield recorded_decision(written(study, folder))


@cache
def _alphas(name: str) -> list[float]:
    """The alpha that the product gives a candidate at each look."""
    decisions = decisions_on(studies_of(scenarios()[name], 0))
    return [max(each.alpha for each in decision.candidates.values()) for decision in decisions]


def _may_settle(studies: Sequence[dict[str, Any]], alphas: Sequence[float]) -> bool:
    """Whether any interval comes near a verdict. Most do not, and this costs a tenth of a run."""
    return any(
        verdict != "inconclusive"
        for study, alpha in zip(studies, alphas, strict=True)
        for verdict in interval_verdicts(study, _SCREEN_MARGIN * alpha)
    )


def run_study_trial(name: str, trial: int) -> set[str]:
    study = study_scenarios()[name].study(seeded(name, trial))
    return {decision_on(study).candidates["new"].verdict}


def _peers(scenario: Scenario, log: pd.DataFrame) -> set[str]:
    """The usual rules, each with a one-sided 5% bound held against the logged mean."""
    theirs = scenario.candidates[0][log["segment"], log["item_id"]]
    earned = theirs / log["propensity"] * log["reward"]
    usual = earned.mean() - 1.645 * earned.std() / len(earned) ** 0.5
    bounds = usual, cressie_read(log["propensity"], log["reward"], theirs)[0]
    mean = log["reward"].mean()
    return {peer for peer, lower in zip(_PEERS, bounds, strict=True) if (lower or 0) > mean}


def main() -> None:
    options = read_options(__doc__, trials=400)
    trials = [(str(s.kind), n, run_trial, s.has_peers) for n, s in scenarios().items()]
    trials += [("other rules", name, run_study_trial, False) for name in study_scenarios()]
    with ProcessPoolExecutor(options.workers) as pool:
        for kind, shown in _COLUMNS.items():
            rows = [
                (name, trial, has_peers)
                for its_kind, name, trial, has_peers in trials
                if its_kind == kind and options.only in f"{kind}: {name}"
            ]
            if rows:
                print(f"\n| {kind} | {' | '.join(shown)} |\n|---|{'---:|' * len(shown)}")
            for name, trial, has_peers in rows:
                results = pool.map(partial(trial, name), range(options.trials), chunksize=10)
                counts = Counter(event for happened in results for event in happened)
                cells = [
                    f"{counts[event] / options.trials:.1%}"
                    if has_peers or event not in _PEERS
                    else ""
                    for event in shown
                ]
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
