"""The notebook API: the pipeline's estimators and metrics on pandas frames."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from evaluation.data.schemas import LOGS, POLICY, PREDICTIONS, RATINGS
from evaluation.engines.duck import DuckEngine
from evaluation.engines.sql import ROW
from evaluation.errors import DataError, Unavailable
from evaluation.ope.estimators import default_estimators, parse_estimators
from evaluation.ope.evaluate import Question
from evaluation.plugins import CustomEstimator, CustomMetric
from evaluation.profiles.observations import Observation, Profiles, all_usable, refuse_faults
from evaluation.ranking.names import DEFAULT_METRICS, parse_metric, parse_unrated
from evaluation.results import Claim, Coverage, Estimate, MetricResult
from evaluation.workflow.catalogue import Items, read_lists
from evaluation.workflow.control import LOGGED
from evaluation.workflow.inputs import (
    CandidateInput,
    ColumnInput,
    HoldoutInput,
    ItemsInput,
    KeyedInput,
    LogInput,
    TableInput,
)
from evaluation.workflow.log import Log
from evaluation.workflow.off_policy import OffPolicyTrial
from evaluation.workflow.offline import Holdout, OfflineQuestion, profile_lists
from evaluation.workflow.production import Production

_OUR_COLUMNS = {name for each in (LOGS, POLICY, PREDICTIONS, RATINGS) for name in each.columns}


@dataclass(frozen=True)
class OffPolicyResult:
    """`baseline` is the logged mean reward, and `lift` the candidate's gain on the `control`."""

    estimates: dict[str, Estimate]
    baseline: Estimate
    lift: Estimate
    coverage: Coverage
    control: str = LOGGED.name

    def to_frame(self) -> pd.DataFrame:
        """A row for each estimator."""
        return _frame(self.estimates)


@dataclass(frozen=True)
class OfflineResult:
    """`per_user` has the candidate's value of each metric, for the users that count in it.

    `notes` say which users, pairs or rows the metrics leave out or score as 0.
    """

    metrics: dict[str, MetricResult]
    per_user: pd.DataFrame
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric."""
        return _frame(self.metrics)


def off_policy(
    logs: pd.DataFrame,
    policy: pd.DataFrame,
    *,
    estimators: Sequence[str | CustomEstimator | Mapping[str, Any]] | None = None,
    predictions: pd.DataFrame | None = None,
    features: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    keys: Sequence[str] | None = None,
    alpha: float = 0.05,
) -> OffPolicyResult:
    """Estimate the mean reward that `policy` would have earned on the traffic in `logs`.

    The lift of a deterministic policy, on a log of one ranker plus exploration, is against that
    ranker. Any other is against the logged mean.

    Whether the log covers the candidate is reported in `coverage`, but not judged: the gate does
    that.

    Args:
        logs: `item_id`, `reward` and `propensity`, and if you have them `user_id`, `request_id`
            and `position`.
        policy: `item_id` for each key, with a `probability`, or a ranker's `score` or `rank`.
        estimators: Names, `CustomEstimator` objects, or mappings such as
            `{"name": "clipped_ips", "lambda": 5, "label": "clip5"}`. By default replay, ips,
            clipped_ips, snips and beta_ips, and with `predictions` or `features` dm and dr.
        predictions: `item_id` and `predicted_reward`, for each key. Without them, an estimator
            that needs them fits a model.
        features: The log's columns for that model. None may be known only after the choice.
        columns: Our names mapped to the log's, as in `{"reward": "click"}`.
        keys: The columns that say which logged rows a policy row is for. By default whichever of
            `request_id`, `user_id` and `position` the policy has.
        alpha: The chance that each end of an interval is wrong.

    Raises:
        DataError: A table or a setting is unusable.

    >>> logs = pd.DataFrame({"item_id": list("abab"), "reward": [1, 0, 1, 1], "propensity": 0.5})
    >>> result = off_policy(logs, pd.DataFrame({"item_id": ["a"]}))
    >>> result.baseline.value, result.estimates["ips"].value
    (0.75, 1.0)
    """
    _check_alpha(alpha)
    if estimators is None:
        estimators = default_estimators(predictions is not None or bool(features))
    question = Question(list(parse_estimators(estimators).values()), [Claim("reward")], alpha)
    with DuckEngine() as engine:
        table = frame_input(engine, logs, "logs", columns=columns or {})
        production = Production(Log(LogInput(table, features=features, keys=keys or ())))
        _refuse(production.faults)
        candidate = CandidateInput(
            KeyedInput(frame_input(engine, policy, "policy", keys=keys)),
            predictions=None
            if predictions is None
            else frame_input(engine, predictions, "predictions", segments=keys or ()),
        )
        trial = OffPolicyTrial(production, candidate, Items(), reused=False)
        _refuse(trial.faults())
        answer = trial.answer(question)
    assert not isinstance(answer, Unavailable), "IPS decides here, and it lacks nothing."
    [lift] = answer.comparisons
    return OffPolicyResult(
        answer.estimates, answer.baseline, lift.estimate, answer.coverage, trial.control.name
    )


def offline(
    ratings: pd.DataFrame,
    recommendations: pd.DataFrame,
    *,
    baseline: pd.DataFrame | None = None,
    retrieved: pd.DataFrame | None = None,
    items: pd.DataFrame | None = None,
    metrics: Sequence[str | CustomMetric] = DEFAULT_METRICS,
    relevant_from: float | None = None,
    unrated: str | Mapping[str, float] = "zero",
    popularity_power: float | None = None,
    alpha: float = 0.05,
) -> OfflineResult:
    """Score `recommendations` against held-out `ratings`, and test them against `baseline`.

    Args:
        ratings: `user_id` and `item_id`, and if you have them `rating` and `propensity`.
        recommendations: `user_id`, `item_id`, and `rank` or `score`.
        baseline: Another model's recommendations.
        retrieved: The candidate's first stage, for `retrieved.` and `reranked.` metrics.
        items: The catalogue. Every column but `item_id` is a feature.
        metrics: Names such as "ndcg@10", or `CustomMetric` objects.
        relevant_from: The least rating that is relevant. Needed if ratings take over two values.
        unrated: What an unrated item counts as: "zero", "exclude", "user_mean" or `{"fill": 2.5}`.
        popularity_power: For `ips_` metrics with no `propensity`: an item's chance of being rated
            is taken as its number of ratings to this power.
        alpha: The chance that each end of an interval is wrong.

    Raises:
        DataError: A table or a setting is unusable.

    >>> ratings = pd.DataFrame({"user_id": [1, 2], "item_id": ["a", "b"]})
    >>> lists = pd.DataFrame({"user_id": [1, 1, 2, 2], "item_id": list("abab"), "rank": [1, 2] * 2})
    >>> offline(ratings, lists, metrics=["mrr@2"]).metrics["mrr@2"].value
    0.75
    """
    _check_alpha(alpha)
    question = OfflineQuestion(list(map(parse_metric, metrics)), parse_unrated(unrated), alpha)
    with DuckEngine() as engine:
        catalogue = Items()
        if items is not None:
            described = ItemsInput(frame_input(engine, items, "items"), list(map(str, items)))
            catalogue = Items.of(described)
        theirs = (
            {}
            if baseline is None
            else {"recommendations": frame_input(engine, baseline, "baseline")}
        )
        ours = {"recommendations": frame_input(engine, recommendations, "recommendations")}
        if retrieved is not None:
            ours["retrieved"] = frame_input(engine, retrieved, "retrieved")
        given = HoldoutInput(
            frame_input(engine, ratings, "ratings"), theirs, relevant_from, popularity_power
        )
        holdout, lists = Holdout(given, catalogue), read_lists(ours)
        _refuse(holdout.profiles() | catalogue.profiles())
        _refuse(profile_lists(lists, holdout.ratings))
        answer = holdout.answer(lists, question)
        notes = holdout.left_out(lists, question)
    return OfflineResult(answer.metrics, answer.per_user, notes)


def _refuse(profiles: Profiles) -> None:
    refuse_faults(chain.from_iterable(profiles.values()))


def _check_alpha(alpha: float) -> None:
    if not 0 < alpha < 0.5:
        raise DataError(f"alpha is {alpha}, but must be above 0 and below 0.5.")


def profile_log(
    logs: pd.DataFrame, policy_column: str | None, columns: Mapping[str, str]
) -> list[Observation]:
    """What the gate would observe of a log, and of a candidate that is one of its columns."""
    numbers = [policy_column] if policy_column else []
    with DuckEngine() as engine:
        table = frame_input(engine, logs, "The log", columns=columns)
        production = Production(Log(LogInput(table, numbers=numbers, required=numbers)))
        profiles = production.profiles()
        if policy_column and all_usable(profiles):
            trial = OffPolicyTrial(production, CandidateInput(ColumnInput(policy_column)), Items())
            profiles |= trial.profiles(Question([], [Claim("reward")], 0.05))
    return list(chain(*profiles.values()))


def frame_input(engine: DuckEngine, frame: pd.DataFrame, title: str, **reading: Any) -> TableInput:
    # The engine ignores case, and of `REWARD` and `reward` it would take the first.
    read = {name.lower() for name in (*_OUR_COLUMNS, *reading.get("columns", {}).values())}
    names = pd.Index([str(n).lower() if str(n).lower() in read else n for n in frame.columns])
    if not names.is_unique:
        twice = names[names.duplicated()][0]
        raise DataError(f"{title} has two columns named {twice!r}. Rename or drop one.")
    numbers = pd.Series(np.arange(1, len(frame) + 1), frame.index, copy=False)
    stored = engine.frame(frame.rename(columns=str).assign(**{ROW: numbers}))
    return TableInput(engine, lambda: stored, title, [title], **reading)


def _frame(results: Mapping[str, Estimate | MetricResult]) -> pd.DataFrame:
    rows = {label: asdict(result) for label, result in results.items()}
    return pd.DataFrame.from_dict(rows, orient="index")
