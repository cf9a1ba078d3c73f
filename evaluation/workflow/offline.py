"""Held-out ratings and a model's lists: their checks, and then their metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from evaluation.data import schemas
from evaluation.data.tables import Table
from evaluation.errors import Unavailable
from evaluation.ope.curve_error import widened_rule
from evaluation.ope.curves import without_group
from evaluation.ope.log_ratings import ratings_from
from evaluation.profiles.arrival import padding_in, profile_arrival
from evaluation.profiles.observations import Observation, Profiles, lacking, usable
from evaluation.profiles.policy import shared_ids
from evaluation.profiles.ranking import (
    profile_overlap,
    profile_ratings,
    profile_recommendations,
    scored_pairs,
    ties_in,
    users_left_out,
)
from evaluation.ranking.diagnosis import diagnose
from evaluation.ranking.evaluate import Scorer, comparison_of, per_user_frame, result_of
from evaluation.ranking.findings import Diagnosis
from evaluation.ranking.kinds import ErrorKind, RankingKind
from evaluation.ranking.lists import Unrated
from evaluation.ranking.names import Metric, depth_needed
from evaluation.ranking.ratings import Ratings
from evaluation.ranking.scores import NO_BASELINE
from evaluation.results import Claim, Comparison, MetricResult
from evaluation.stats.intervals import NO_SAMPLING_ERROR
from evaluation.workflow.catalogue import Items, read_lists
from evaluation.workflow.inputs import HoldoutInput
from evaluation.workflow.production import Production

_NONE_LEFT_OUT = {"users_served": 1, "unscored_pairs": 1, "nothing_relevant": 0, "padded_scores": 0}


@dataclass(frozen=True)
class OfflineQuestion:
    """Every claim is on one of the `metrics`. Only a `diagnosed` one reads lists to their end."""

    metrics: Sequence[Metric]
    unrated: Unrated
    alpha: float
    claims: Sequence[Claim] = ()
    diagnosed: bool = False

    def metric_of(self, claim: Claim) -> Metric:
        return next(metric for metric in self.metrics if metric.label == claim.metric)


@dataclass(frozen=True)
class OfflineAnswer:
    metrics: dict[str, MetricResult]
    per_user: pd.DataFrame
    comparisons: list[Comparison]
    diagnosis: Diagnosis | None


class Holdout:
    def __init__(
        self, given: HoldoutInput, items: Items, production: Production | None = None
    ) -> None:
        self._given, self._items = given, items
        self._from_log = production if given.ratings is None else None

    @cached_property
    def ratings(self) -> Table:
        if self._from_log is None:
            assert self._given.ratings, "Ratings come from a table of their own, or from the log."
            return self._given.ratings.read(schemas.RATINGS)
        logs = self._from_log.logs
        needed = {ours: theirs for ours, theirs in logs.missing.items() if ours != "propensity"}
        if not usable(profile_arrival(as_given := replace(logs, missing=needed))):
            return as_given
        curve = self._from_log.curve
        return ratings_from(logs, curve.values if curve else None)

    @cached_property
    def baseline(self) -> dict[str, Table]:
        return read_lists(self._given.baseline)

    def profiles(self, metrics: Sequence[Metric] | None = None) -> Profiles:
        """Without `metrics`, only what says whether anything can be computed."""
        profile = profile_ratings(self.ratings)
        lists = profile_lists(self.baseline, self.ratings if usable(profile) else None, metrics)
        return {"ratings": profile} | {f"baseline {stage}": each for stage, each in lists.items()}

    def profile_rules(
        self, lists: Mapping[str, Table], question: OfflineQuestion
    ) -> list[Observation]:
        """Whether each claim has what it needs. A setting that a metric lacks raises DataError."""
        scorer = self._scorer(lists, self.ratings)
        lacks, profile = {metric: scorer.lack(metric) for metric in question.metrics}, []
        for claim in question.claims:
            metric = question.metric_of(claim)
            paired = claim.absolute or "baseline" in scorer.compared(metric)
            if lack := lacks[metric] or (None if paired else Unavailable(NO_BASELINE)):
                profile.append(lacking(f"The rule on {claim.metric} cannot be judged.", lack))
        measured = [metric for metric, lack in lacks.items() if not lack]
        return profile + self._profile_populations(scorer, measured, question)

    def left_out(self, lists: Mapping[str, Table], question: OfflineQuestion) -> tuple[str, ...]:
        """What a study would give as findings, for a call that has none."""
        seen = self.profile_rules(lists, question)
        for table in (*lists.values(), *self.baseline.values()):
            seen += [*padding_in(table), *profile_overlap(table, self.ratings, as_ratings=False)]
        return tuple(each.statement for each in seen if each.value != _NONE_LEFT_OUT[each.check])

    def _profile_populations(
        self, scorer: Scorer, metrics: Sequence[Metric], question: OfflineQuestion
    ) -> list[Observation]:
        """Which users and pairs the metrics are over."""
        ruled, profile = {question.metric_of(claim) for claim in question.claims}, []
        for metric in metrics:
            if isinstance(kind := metric.kind, ErrorKind):
                profile.append(scored_pairs(scorer.compared(metric), self.ratings, metric in ruled))
            # Most users of a log click on nothing, which is no news.
            elif isinstance(kind, RankingKind) and not (kind.rated_only or self._from_log):
                profile.append(users_left_out(self.ratings, scorer.ratings.relevance_threshold()))
        return list(dict.fromkeys(profile))

    def answer(self, lists: Mapping[str, Table], question: OfflineQuestion) -> OfflineAnswer:
        """The profiles of the ratings and of all lists must be usable."""
        metrics, unrated, alpha = question.metrics, question.unrated, question.alpha
        whole_lists = question.diagnosed or unrated == "exclude"
        scorer = self._scorer(lists, self.ratings, None if whole_lists else depth_needed(metrics))
        measured = {metric: scorer.measure(metric, unrated) for metric in metrics}
        rules = [comparison_of(c, measured[question.metric_of(c)], alpha) for c in question.claims]
        return OfflineAnswer(
            {metric.label: result_of(metric, each, alpha) for metric, each in measured.items()},
            per_user_frame(measured),
            self._with_curve_error(rules, lists, question),
            diagnose(scorer, metrics, unrated) if question.diagnosed else None,
        )

    def _scorer(
        self, lists: Mapping[str, Table], ratings: Table, depth: int | None = None
    ) -> Scorer:
        numbered = Ratings(ratings, self._given.relevant_from, self._given.popularity_power)
        return Scorer(numbered, lists, self.baseline, self._items.table, depth)

    def _with_curve_error(
        self, rules: list[Comparison], lists: Mapping[str, Table], question: OfflineQuestion
    ) -> list[Comparison]:
        replicated: dict[Claim, list[Comparison]] = {
            rule.claim: []
            for rule in rules
            if question.metric_of(rule.claim).kind.weighted and rule.value is not None
        }
        if not (
            replicated and self._from_log and (curve := self._from_log.curve) and curve.replicates
        ):
            return rules
        # Building a scorer is the costly part, so each serves every rule.
        for group, values in enumerate(curve.replicates):
            scorer = self._scorer(
                lists, ratings_from(without_group(self._from_log.logs, group), values)
            )
            for claim, others in replicated.items():
                measured = scorer.measure(question.metric_of(claim), question.unrated)
                others.append(comparison_of(claim, measured, NO_SAMPLING_ERROR))
        return [
            widened_rule(rule, replicated[rule.claim], question.alpha)
            if rule.claim in replicated
            else rule
            for rule in rules
        ]


def profile_lists(
    model: Mapping[str, Table], ratings: Table | None, metrics: Sequence[Metric] | None = None
) -> Profiles:
    """By stage. Without `metrics`, only what says whether anything can be computed."""
    profiles = {}
    for stage, lists in model.items():
        profiles[stage] = profile = profile_recommendations(lists)
        if not usable(profile):
            continue
        if metrics is not None:
            profile += ties_in(lists)
        if ratings:
            profile += [shared_ids(lists, ratings, column) for column in ("user_id", "item_id")]
        if ratings and metrics is not None:
            predicts = any(isinstance(m.kind, ErrorKind) and m.stage == stage for m in metrics)
            profile += profile_overlap(lists, ratings, predicts)
    return profiles
