"""Measures how often the gate passes and fails candidates whose true lift is known.

    python -m benchmarks.calibration [--trials 400] [--only TEXT]

A check can only block. So each trial is first put to the gate's rule in memory, and any that the
rule would pass or fail then goes through `abgate.evaluate`, files and Great Expectations included.
The verdict that counts is that one. Every trial of the other rules goes that way.
"""

import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from estimators.bandits import cressieread
from evaluation.ope.contest import Contest, Setting, Side

from abgate.study.load import parse_study
from abgate.study.methods import Methods
from benchmarks.scenarios import Scenario, scenarios
from benchmarks.study_scenarios import study_scenarios
from benchmarks.trials import decision_on, read_options
from benchmarks.world import table
from evaluation.data import schemas
from evaluation.engines.duck import DuckEngine
from evaluation.errors import Unavailable
from evaluation.ope.estimators import IPS
from evaluation.ope.evaluate import Answer, Question, evaluate_policy
from evaluation.ope.reward_model import Features
from evaluation.policies.policy import Policy, of_table
from evaluation.stats.looks import Attempt, shares
from evaluation.workflow.frames import frame_input

_PEERS = ("IPS interval above the logged mean", "vw-estimators Cressie-Read")
_COLUMNS = {
    "threshold": ("pass", "fail"),
    "other rules": ("pass", "fail", "blocked"),
    "power": ("pass", *_PEERS),
    "wrong propensities": ("pass", "blocked"),
}


def run_trial(scenario: Scenario, trial: int) -> set[str]:
    """What happened in one seeded trial, on any of its candidates and looks."""
    # Rules that are compared for power see the same logs. Other scenarios each have their own.
    stream = 0 if scenario.kind == "power" else zlib.crc32(scenario.name.encode())
    rng = np.random.default_rng([stream, trial])
    whole, happened = scenario.world.log(rng, scenario.stated), set()
    content = _study(scenario)
    study = parse_study(content, scenario.name, Path())
    deciding = Methods.of(study, Path()).deciding
    windows = scenario.windows or [(0, len(whole))]
    spent = shares([Attempt("unchanged")] * len(windows), study.planned_looks)
    for (start, stop), share in zip(windows, spent, strict=True):
        log, alpha = whole[start:stop], study.gate.alpha * share / len(study.candidates)
        question = Question([IPS], study.claims(), alpha, deciding, scenario.ranges)
        answers = list(_in_memory(scenario, log, question))
        outcomes = [{rule.outcome for rule in answer.comparisons} for answer in answers]
        settled = [n for n, found in enumerate(outcomes) if found == {"met"} or "missed" in found]
        if scenario.kind == "wrong propensities":
            settled = [0]
        for index in settled:
            # One candidate at its share of alpha stands for that look at the whole study.
            gate = {**scenario.gate, "alpha": alpha, "sequential": False}
            alone = replace(scenario, candidates=[scenario.candidates[index]], gate=gate)
            happened.add(_verdict(_with_tables(alone, log)))
        if scenario.has_peers:
            happened |= _peers(scenario, log, answers[0])
    return happened


def _study(scenario: Scenario) -> dict[str, Any]:
    ranges = {metric: list(span) for metric, span in scenario.ranges.items()}
    return {
        "name": "calibration",
        "logs": {"path": "log.parquet", "segments": ["segment"], "ranges": ranges},
        "candidates": {str(n): {"policy": "policy.csv"} for n in range(len(scenario.candidates))},
        "gate": dict(scenario.gate),
    }


def _in_memory(scenario: Scenario, log: pd.DataFrame, question: Question) -> Iterator[Answer]:
    with DuckEngine() as engine:
        logs = frame_input(engine, log, "log").read(schemas.LOGS.plus(["segment"]))
        logs = replace(logs, view=engine.store(f"FROM {logs.view}"))

        def keyed(frame: pd.DataFrame, schema: schemas.Schema = schemas.POLICY) -> Any:
            found = frame_input(engine, frame, "table").read(schema.plus(["segment"]))
            return found.keyed(logs, None, ["segment"])

        logger = Policy((of_table(keyed(table(scenario.world.production))),))
        setting = Setting(logger if scenario.verified else None)
        rewards: Any = Features(["segment"])
        if scenario.predictions is not None:
            rewards = keyed(table(scenario.predictions, "predicted_reward"), schemas.PREDICTIONS)
        for policy in scenario.candidates:
            candidate = Side(Policy((of_table(keyed(table(policy))),)))
            answer = evaluate_policy(Contest(logs, candidate, setting=setting), question, rewards)
            if isinstance(answer, Unavailable):
                raise ValueError(answer)
            yield answer


def _with_tables(scenario: Scenario, log: pd.DataFrame) -> dict[str, Any]:
    study = _study(scenario)
    study["logs"]["path"] = log
    study["logging_policy"] = table(scenario.world.production) if scenario.verified else None
    study["candidates"] = {"new": {"policy": table(scenario.candidates[0])}}
    if scenario.predictions is not None:
        study["candidates"]["new"]["predictions"] = table(scenario.predictions, "predicted_reward")
    return study


def run_study_trial(name: str, trial: int) -> set[str]:
    rng = np.random.default_rng([zlib.crc32(name.encode()), trial])
    return {_verdict(study_scenarios()[name].study(rng))}


def _verdict(study: dict[str, Any]) -> str:
    return decision_on(study).candidates["new"].verdict


def _peers(scenario: Scenario, log: pd.DataFrame, answer: Answer) -> set[str]:
    """The usual rules, each with a one-sided 5% bound held against the logged mean."""
    interval = cressieread.Interval(rmin=0, rmax=log["reward"].max())
    theirs = scenario.candidates[0][log["segment"], log["item_id"]]
    for row in zip(
        log["propensity"].tolist(), log["reward"].tolist(), theirs.tolist(), strict=True
    ):
        interval.add_example(*row)
    bounds = answer.estimates["ips"].lower, interval.get(alpha=0.1)[0]
    mean = log["reward"].mean()
    return {peer for peer, lower in zip(_PEERS, bounds, strict=True) if (lower or 0) > mean}


def main() -> None:
    options = read_options(__doc__, trials=400)
    trials = [(str(s.kind), s.name, partial(run_trial, s), s.has_peers) for s in scenarios()]
    trials += [("other rules", n, partial(run_study_trial, n), False) for n in study_scenarios()]
    with ProcessPoolExecutor(options.workers) as pool:
        for kind, shown in _COLUMNS.items():
            print(f"\n| {kind} | {' | '.join(shown)} |\n|---|{'---:|' * len(shown)}")
            for its_kind, name, trial, has_peers in trials:
                if its_kind == kind and options.only in f"{kind}: {name}":
                    results = pool.map(trial, range(options.trials), chunksize=10)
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
