"""Judges pairs of real models on real tastes, by the gate and by the usual rules.

    python -m benchmarks.tastes Jester5k.rda [--trials 400]

Each trial draws two models. One serves lists with some exploration, and the other is the candidate.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import evaluation
from benchmarks.jokes import Jokes
from benchmarks.trials import cressie_read, decision_on, read_options, verdict_of
from benchmarks.world import Array

SLOTS, EPSILON, USERS, VISITS = 5, 0.2, 20_000, 2
_SIZES = {"under 2%": 0.02, "2% to 5%": 0.05, "5% to 10%": 0.1, "over 10%": np.inf}


@dataclass(frozen=True)
class Judged:
    """A pair's true lift, and each rule's verdict."""

    lift: float
    verdicts: Mapping[str, str]
    covered: bool


def run_trial(liked: Array, models: Sequence[Array], trial: int, users: int = USERS) -> Judged:
    rng = np.random.default_rng(trial)
    served = new = _top(models[int(rng.integers(len(models)))])
    while (new == served).all():
        new = _top(models[int(rng.integers(len(models)))])
    ours, theirs = (np.take_along_axis(liked, lists, 1).mean() for lists in (new, served))
    log, lift = _log(rng, liked, served, users), float(ours / theirs - 1)
    everything = pd.DataFrame({"item_id": range(liked.shape[1])})
    study = {
        # A joke is liked or not wherever it stands.
        "logs": {"path": log, "eligible": everything, "position_bias": [1] * SLOTS},
        "logging_policy": {"path": _lists(served), "keys": ["taste"], "epsilon": EPSILON},
        "candidates": {"new": {"policy": {"path": _lists(new), "keys": ["taste"]}}},
        "gate": {"estimator": "item_position"},
    }
    decided = decision_on(study).candidates["new"]
    verdicts = {"abgate": decided.verdict, "nDCG, the higher wins": _by_ndcg(log, new, served)}
    verdicts |= _by_intervals(log, new, served, liked.shape[1])
    lower, upper = decided.lift.lower, decided.lift.upper
    return Judged(
        lift, verdicts, lower is not None and upper is not None and lower <= lift <= upper
    )


def _top(scores: Array) -> Any:
    return np.argsort(-scores, axis=1, kind="stable")[:, :SLOTS]


def _lists(top: Any, key: str = "taste") -> pd.DataFrame:
    row, slot = np.indices(top.shape).reshape(2, -1)
    return pd.DataFrame({key: row, "item_id": top.ravel(), "rank": slot + 1})


def _log(rng: np.random.Generator, liked: Array, served: Any, users: int) -> pd.DataFrame:
    """Each user is a draw from the real ones, so the truth is the mean over those."""
    user, items = np.repeat(range(users), VISITS), liked.shape[1]
    taste = rng.integers(len(liked), size=users)[user]
    shown, random = served[taste], rng.random(len(user)) < EPSILON
    shown[random] = rng.random((random.sum(), items)).argsort()[:, :SLOTS]
    request, slot = np.indices(shown.shape).reshape(2, -1)
    return pd.DataFrame(
        {
            "request_id": request,
            "user_id": user[request],
            "taste": taste[request],
            "position": slot + 1,
            "item_id": shown.ravel(),
            "propensity": ((1 - EPSILON) * (shown == served[taste]) + EPSILON / items).ravel(),
            "reward": liked[taste[request], shown.ravel()],
        }
    )


def _by_ndcg(log: pd.DataFrame, new: Any, served: Any) -> str:
    likes = log.loc[log["reward"] > 0, ["user_id", "item_id"]].drop_duplicates()
    taste = log.groupby("user_id")["taste"].first()
    ours, theirs = (_lists(top[taste], "user_id") for top in (new, served))
    found = evaluation.offline(likes, ours, baseline=theirs, metrics=[f"ndcg@{SLOTS}"])
    [metric] = found.metrics.values()
    return "pass" if (metric.value or 0) > (metric.baseline or 0) else "fail"


def _by_intervals(log: pd.DataFrame, new: Any, served: Any, items: int) -> dict[str, str]:
    """One-sided 5% bounds. They get the gate's weights: an item counts in whichever slot."""
    item, reward = log["item_id"].to_numpy()[:, None], log["reward"].to_numpy()
    ours, theirs = ((top[log["taste"]] == item).any(axis=1) / SLOTS for top in (new, served))
    chance = (1 - EPSILON) * theirs + EPSILON / items
    earned = ours / chance * reward
    reach = 1.645 * earned.std() / np.sqrt(len(earned))
    vw = cressie_read(chance, reward, ours)
    usual, ranker = (
        (earned.mean() - reach, earned.mean() + reach),
        (theirs / chance * reward).mean(),
    )
    return {
        "IPS interval, against the log's mean": verdict_of(*usual, reward.mean()),
        "IPS interval, against the ranker": verdict_of(*usual, ranker),
        "vw-estimators, against the log's mean": verdict_of(*vw, reward.mean()),
        "vw-estimators, against the ranker": verdict_of(*vw, ranker),
    }


def table(trials: Sequence[Judged]) -> str:
    """Wrong passes among the losers, wrong fails among the winners, and verdicts that are right."""
    groups, counts = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for each in trials:
        size = next(name for name, most in _SIZES.items() if abs(each.lift) < most)
        right, wrong = ("pass", "fail") if each.lift > 0 else ("fail", "pass")
        groups.update([size, f"wrong {wrong}"])
        for rule, verdict in each.verdicts.items():
            counts[rule].update({size: verdict == right, f"wrong {wrong}": verdict == wrong})
    columns = [name for name in ("wrong pass", "wrong fail", *_SIZES) if groups[name]]
    rows = [["Rule", *(f"{name} (of {groups[name]})" for name in columns)]]
    rows.append(["---", *["---:"] * len(columns)])
    for rule, count in counts.items():
        rows.append([rule, *(f"{count[name] / groups[name]:.1%}" for name in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    options = read_options(__doc__, trials=400, file="Jester5k.rda")
    jokes = Jokes.read(Path(options.file))
    models = list(jokes.models().values())
    with ProcessPoolExecutor(options.workers) as pool:
        trial = partial(run_trial, jokes.liked, models)
        trials = list(pool.map(trial, range(options.trials), chunksize=10))
    close = [each.verdicts["abgate"] for each in trials if -0.02 < each.lift <= 0]
    print(f"{len(models)} models, {len(jokes.complete):,} real users.\n\n{table(trials)}\n")
    print(f"abgate passed {close.count('pass')} of the {len(close)} that lose by under 2%.")
    print(f"It blocked {sum(each.verdicts['abgate'] == 'blocked' for each in trials)}.")
    print(f"Its 90% interval held the truth in {np.mean([each.covered for each in trials]):.1%}.")


if __name__ == "__main__":
    main()
