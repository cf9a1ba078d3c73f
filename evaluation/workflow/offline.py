"""Runs an offline study: checks the ratings and each model's lists, then measures them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from evaluation.checks import leaks
from evaluation.checks.arrival import padding_in
from evaluation.checks.check import Thresholds
from evaluation.checks.observations import (
    Observation,
    Profiles,
    all_usable,
    lacking,
    shape,
    usable,
)
from evaluation.checks.policy import shared_ids
from evaluation.checks.ranking import (
    UNSCORED_PAIRS,
    USERS_SERVED,
    profile_overlap,
    profile_recommendations,
    scored_pairs,
    ties_in,
    users_left_out,
)
from evaluation.data import schemas
from evaluation.data.tables import Table
from evaluation.errors import Unavailable
from evaluation.ope.click_models.curves import without_group
from evaluation.ranking.builtins import builtin_lists, is_builtin
from evaluation.ranking.diagnosis import diagnose
from evaluation.ranking.evaluate import Scorer, comparison_of, per_user_frame, result_of
from evaluation.ranking.findings import Diagnosis
from evaluation.ranking.kinds import ContentKind, ErrorKind, PairKind, RankingKind
from evaluation.ranking.lists import Unrated
from evaluation.ranking.log_ratings import ratings_from
from evaluation.ranking.names import Metric, depth_needed
from evaluation.ranking.ratings import Ratings
from evaluation.ranking.scores import NO_BASELINE
from evaluation.ranking.slices import parts_of, slices_of
from evaluation.ranking.training import not_in
from evaluation.results import Claim, MetricResult, MetricSlice, RuleResult
from evaluation.stats.intervals import NO_SAMPLING_ERROR
from evaluation.workflow.catalogue import Items
from evaluation.workflow.held_out import HeldOut
from evaluation.workflow.inputs import HoldoutInput, ListsInput
from evaluation.workflow.production import Production

_FINAL, _DEFAULT_K = "recommendations", 10


@dataclass(frozen=True)
class OfflineQuestion:
    """What to measure. Every claim is on one of the `metrics`.

    Only a `diagnosed` question reads lists to their end.
    """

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
    comparisons: list[RuleResult]
    diagnosis: Diagnosis | None
    slices: list[MetricSlice]


class Holdout:
    """Held-out ratings and the baseline's lists, against which candidates are measured."""

    def __init__(
        self, given: HoldoutInput, items: Items, production: Production | None = None
    ) -> None:
        self._given, self._items = given, items
        self._from_log = production if given.ratings is None else None
        self._data = HeldOut(given, self._from_log)
        self._last: tuple[object, Scorer] | None = None

    @property
    def ratings(self) -> Table:
        return self._data.ratings

    @cached_property
    def baseline(self) -> dict[str, Table]:
        return self.lists(self._given.baseline)

    def lists(self, given: ListsInput) -> dict[str, Table]:
        """Read a model's lists by stage. Built-in ones are left out if their data is unusable."""
        found = read_lists(given)
        for stage, kind in given.items():
            if isinstance(kind, str) and self._is_sound and (training := self._data.training):
                found[stage] = builtin_lists(kind, self.ratings, training, self._given.depth)
        return found

    def profiles(self, metrics: Sequence[Metric] | None = None) -> Profiles:
        """Check the ratings, training set and baseline. Without `metrics`, only for faults."""
        profiles = dict(self._data.profiles)
        if all_usable(profiles) and not self._is_sound:
            emptied = replace(self.ratings, title=f"{self.ratings.title}, without seen items,")
            profiles["ratings"] = list(shape(emptied))
        lists = profile_lists(self.baseline, self.ratings if self._is_sound else None, metrics)
        return profiles | {f"baseline {stage}": each for stage, each in lists.items()}

    def profile_rules(
        self, lists: Mapping[str, Table], question: OfflineQuestion
    ) -> list[Observation]:
        """Check that each claim can be judged, and for leaks. A missing setting raises."""
        scorer = self._scorer_for(lists, question)
        gaps, profile = {metric: scorer.missing_input(metric) for metric in question.metrics}, []
        for claim in question.claims:
            metric = question.metric_of(claim)
            paired = claim.absolute or "baseline" in scorer.compared(metric)
            if missing := gaps[metric] or (None if paired else Unavailable(NO_BASELINE)):
                profile.append(lacking(f"The rule on {claim.metric} cannot be judged.", missing))
        measured = [metric for metric, missing in gaps.items() if not missing]
        profile += self._profile_populations(scorer, measured, question)
        return profile + list(self._profile_leaks(scorer, lists, measured, question.unrated))

    def notes(self, lists: Mapping[str, Table], question: OfflineQuestion) -> tuple[str, ...]:
        """Put the failed checks into words, for a notebook, which gets no findings."""
        seen = [*self._data.profiles.get("training", ()), *self.profile_rules(lists, question)]
        for table in (*lists.values(), *self.baseline.values()):
            seen += [*padding_in(table), *profile_overlap(table, self.ratings, as_ratings=False)]
        return tuple(each.statement for each in seen if _is_notable(each))

    @cached_property
    def _is_sound(self) -> bool:
        trimmed = all_usable(self._data.profiles) and self._given.options.exclude_seen
        return bool(self.ratings.count()) if trimmed else all_usable(self._data.profiles)

    def _profile_populations(
        self, scorer: Scorer, metrics: Sequence[Metric], question: OfflineQuestion
    ) -> list[Observation]:
        """Report the users and pairs that the metrics leave out."""
        ruled, profile = {question.metric_of(claim) for claim in question.claims}, []
        for metric in metrics:
            if isinstance(kind := metric.kind, PairKind):
                profile.append(scored_pairs(scorer.compared(metric), self.ratings, metric in ruled))
            # Most users of a log click on nothing, which is not worth a warning.
            elif isinstance(kind, RankingKind) and not (kind.rated_only or self._from_log):
                profile.append(users_left_out(self.ratings, scorer.ratings.relevance_threshold()))
        counted = [
            m.label for m in metrics if isinstance(m.kind, ContentKind) and m.kind.by_popularity
        ]
        if counted and not (self._data.training or self._from_log):
            profile.append(leaks.popularity_of_holdout(counted))
        return list(dict.fromkeys(profile))

    def _profile_leaks(
        self, scorer: Scorer, ours: Mapping[str, Table], metrics: Sequence[Metric], unrated: Unrated
    ) -> Iterator[Observation]:
        """Check the final lists for leaks and seen items, if a metric ranks unrated items too."""
        cut_offs = [
            metric.k or _DEFAULT_K
            for metric in metrics
            if isinstance(metric.kind, RankingKind) and metric.stage == _FINAL
            if not (metric.kind.rated_only or unrated == "exclude")
        ]
        if not cut_offs:
            return
        k, training = min(max(cut_offs), _DEFAULT_K), self._data.training
        if not (self._from_log or is_builtin(ours[_FINAL])):
            yield from leaks.plausible_hits(scorer, training, k)
        for lists in (ours[_FINAL], self.baseline.get(_FINAL)):
            if not (training and lists) or is_builtin(lists):
                continue
            if self._given.options.exclude_seen:
                yield leaks.shortened_lists(lists, training, max(cut_offs))
            else:
                yield leaks.seen_items(lists, self.ratings, training, k)

    def answer(self, lists: Mapping[str, Table], question: OfflineQuestion) -> OfflineAnswer:
        """Measure the lists and judge the claims. No profile may have a fault."""
        metrics, unrated, alpha = question.metrics, question.unrated, question.alpha
        scorer = self._scorer_for(lists, question)
        measured = {metric: scorer.measure(metric, unrated) for metric in metrics}
        replicates = self._replicates(lists, question)
        rules = [
            comparison_of(claim, measured[question.metric_of(claim)], alpha, replicates[claim])
            for claim in question.claims
        ]
        parts = parts_of(self.ratings, self._given.segments, self._data.training)
        return OfflineAnswer(
            {metric.label: result_of(metric, each, alpha) for metric, each in measured.items()},
            per_user_frame(measured),
            rules,
            diagnose(scorer, metrics, unrated) if question.diagnosed else None,
            list(slices_of(scorer, parts, metrics, unrated, alpha)),
        )

    def _scorer_for(self, lists: Mapping[str, Table], question: OfflineQuestion) -> Scorer:
        """Reuse the last scorer if it fits, so that checks and metrics rank the lists once."""
        whole_lists = question.diagnosed or question.unrated == "exclude"
        depth = None if whole_lists else depth_needed(question.metrics)
        key = {stage: table.view for stage, table in lists.items()}, depth
        if not (self._last and self._last[0] == key):
            self._last = key, self._scorer(lists, self.ratings, depth)
        return self._last[1]

    def _scorer(
        self, lists: Mapping[str, Table], ratings: Table, depth: int | None = None
    ) -> Scorer:
        given, training = self._given, self._data.training
        ours, theirs = (
            {stage: not_in(table, training) for stage, table in model.items()}
            if training and given.options.exclude_seen
            else model
            for model in (lists, self.baseline)
        )
        numbered = Ratings(ratings, given.options.relevant_from, given.options.popularity_power)
        return Scorer(numbered, ours, theirs, self._items.table, depth, training)

    def _replicates(
        self, lists: Mapping[str, Table], question: OfflineQuestion
    ) -> dict[Claim, list[RuleResult]]:
        """Each claim without each group of users, if its ratings rest on an estimated curve."""
        found: dict[Claim, list[RuleResult]] = {claim: [] for claim in question.claims}
        weighted = [claim for claim in found if question.metric_of(claim).kind.weighted]
        if not (weighted and self._from_log and (curve := self._from_log.curve)):
            return found
        # Building a scorer is the costly part, so each serves every rule.
        for group, values in enumerate(curve.replicates):
            ratings = ratings_from(without_group(self._from_log.logs, group), values)
            scorer = self._scorer(lists, ratings)
            for claim in weighted:
                measured = scorer.measure(question.metric_of(claim), question.unrated)
                found[claim].append(comparison_of(claim, measured, NO_SAMPLING_ERROR))
        return found


def _is_notable(seen: Observation) -> bool:
    """Whether to mention it. A user or pair that is left out is worth a note, however few."""
    if seen.check in (USERS_SERVED, UNSCORED_PAIRS):
        return seen.value < 1
    return not seen.holds(Thresholds())


def read_lists(given: ListsInput) -> dict[str, Table]:
    """Read a model's tables by stage, except for built-in lists."""
    tables = {stage: each for stage, each in given.items() if not isinstance(each, str)}
    return {stage: table.read(schemas.RECOMMENDATIONS) for stage, table in tables.items()}


def profile_lists(
    model: Mapping[str, Table], ratings: Table | None, metrics: Sequence[Metric] | None = None
) -> Profiles:
    """Check a model's lists at each stage. Without `metrics`, only for faults."""
    profiles = {}
    for stage, lists in model.items():
        profiles[stage] = profile = profile_recommendations(lists)
        if not usable(profile) or is_builtin(lists):
            continue
        if metrics is not None:
            profile += ties_in(lists)
        if ratings:
            profile += [shared_ids(lists, ratings, column) for column in ("user_id", "item_id")]
        if ratings and metrics is not None:
            kinds = [metric.kind for metric in metrics if metric.stage == stage]
            predicts = any(
                isinstance(kind, ErrorKind) and not kind.of_probability for kind in kinds
            )
            profile += profile_overlap(lists, ratings, predicts)
    return profiles
