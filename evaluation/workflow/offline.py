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
from evaluation.checks.partners import catalogued_items, spelt_alike
from evaluation.checks.policy import shared_ids
from evaluation.checks.ranking import (
    UNSCORED_PAIRS,
    USERS_SERVED,
    against,
    min_propensity_stated,
    profile_recommendations,
    random_assignment,
    score_scale,
    scored_pairs,
    ties_in,
    users_left_out,
    users_served,
)
from evaluation.data import schemas
from evaluation.data.tables import Table
from evaluation.errors import Unavailable
from evaluation.ranking.builtins import builtin_lists, is_builtin
from evaluation.ranking.diagnosis import diagnose
from evaluation.ranking.evaluate import Scorer, comparison_of, per_user_frame, result_of
from evaluation.ranking.findings import Diagnosis
from evaluation.ranking.kinds import CatalogueKind, ContentKind, ErrorKind, PairKind, RankingKind
from evaluation.ranking.lists import Unrated
from evaluation.ranking.log_ratings import replicate_weights
from evaluation.ranking.names import Metric, depth_needed
from evaluation.ranking.ratings import Ratings
from evaluation.ranking.scores import NO_BASELINE
from evaluation.ranking.sensitivity import with_alternatives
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

    With `unrated` None, figures are under "zero", and intervals cover every treatment that suits
    the data. Only a `diagnosed` question reads lists to their end.
    """

    metrics: Sequence[Metric]
    unrated: Unrated | None
    alpha: float
    claims: Sequence[Claim] = ()
    diagnosed: bool = False

    def metric_of(self, claim: Claim) -> Metric:
        return next(metric for metric in self.metrics if metric.label == claim.metric)

    @property
    def ruled(self) -> list[Metric]:
        return list(map(self.metric_of, self.claims))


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

    def profiles(
        self, metrics: Sequence[Metric] | None = None, ruled: Sequence[Metric] = ()
    ) -> Profiles:
        """Check the ratings, training set and baseline. Without `metrics`, only for faults."""
        profiles = dict(self._data.profiles)
        if all_usable(profiles) and not self._is_sound:
            emptied = replace(self.ratings, title=f"{self.ratings.title}, without seen items,")
            profiles["ratings"] = list(shape(emptied))
        if self._is_sound and self._given.randomly_assigned:
            profiles["ratings"] = [*profiles["ratings"], random_assignment(self.ratings)]
        ratings = self.ratings if self._is_sound else None
        lists = profile_lists(self.baseline, ratings, metrics, ruled, "baseline")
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
        profile += self._profile_partners(lists, [m for m in question.ruled if m in measured])
        if any(metric.kind.weighted for metric in question.ruled):
            profile.append(self._min_propensity(scorer))
        return profile + list(self._profile_leaks(scorer, lists, measured, question))

    def notes(self, lists: Mapping[str, Table], question: OfflineQuestion) -> tuple[str, ...]:
        """Put the failed checks into words, for a notebook, which gets no findings."""
        seen = [*self._data.profiles.get("training", ()), *self.profile_rules(lists, question)]
        for table in (*lists.values(), *self.baseline.values()):
            seen += [*padding_in(table), users_served(table, self.ratings)]
        return tuple(each.statement for each in seen if _is_notable(each))

    @cached_property
    def _is_sound(self) -> bool:
        trimmed = all_usable(self._data.profiles) and self._given.options.exclude_seen
        return bool(self.ratings.count()) if trimmed else all_usable(self._data.profiles)

    def _profile_populations(
        self, scorer: Scorer, metrics: Sequence[Metric], question: OfflineQuestion
    ) -> list[Observation]:
        """Report the users and pairs that the metrics leave out."""
        ruled, profile = question.ruled, []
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

    def _profile_partners(
        self, ours: Mapping[str, Table], ruled: Sequence[Metric]
    ) -> Iterator[Observation]:
        """Account for the ids with no partner, in each join of two tables."""
        items, training = self._items.table, self._data.training
        if training:
            yield from (spelt_alike(training, self.ratings, id, items) for id in schemas.PAIR)
        for stage, lists in (*ours.items(), *self.baseline.items()):
            for other in () if is_builtin(lists) else filter(None, (self.ratings, training, items)):
                yield spelt_alike(lists, other, "item_id", items)
            cut_offs = [m.k for m in ruled if m.stage == stage and _reads_catalogue(m)]
            if items and cut_offs:
                yield catalogued_items(lists, items, max(cut_offs))

    def _min_propensity(self, scorer: Scorer) -> Observation:
        # A pair of a log adds up the weights of its showings, so it may outweigh any one of them.
        least_seen = None if self._from_log else 1 / scorer.ratings.heaviest
        return min_propensity_stated(self._given.min_propensity, least_seen)

    def _profile_leaks(
        self,
        scorer: Scorer,
        ours: Mapping[str, Table],
        metrics: Sequence[Metric],
        question: OfflineQuestion,
    ) -> Iterator[Observation]:
        """Check the final lists for leaks and seen items, if a metric gives unrated items slots."""
        ranked = [
            metric
            for metric in metrics
            if isinstance(metric.kind, RankingKind) and metric.stage == _FINAL
            if metric.kind.weighted or not (metric.kind.rated_only or question.unrated == "exclude")
        ]
        if not ranked:
            return
        options, training = self._given.options, self._data.training
        longest = max(metric.k or _DEFAULT_K for metric in ranked)
        k, decides = min(longest, _DEFAULT_K), any(metric in ranked for metric in question.ruled)
        if not (self._from_log or is_builtin(ours[_FINAL]) or options.leaks_ruled_out):
            yield from leaks.plausible_hits(scorer, training, k)
        for role, lists in {
            "candidate": ours[_FINAL],
            "baseline": self.baseline.get(_FINAL),
        }.items():
            if not (training and lists) or is_builtin(lists):
                continue
            if options.exclude_seen:
                yield against(role, decides, leaks.shortened_lists(lists, training, longest))
            elif options.exclude_seen is None:
                yield against(role, decides, leaks.seen_items(lists, self.ratings, training, k))

    def answer(self, lists: Mapping[str, Table], question: OfflineQuestion) -> OfflineAnswer:
        """Measure the lists and judge the claims. No profile may have a fault."""
        metrics, unrated, alpha = question.metrics, question.unrated, question.alpha
        scorer = self._scorer_for(lists, question)
        measured = {metric: scorer.measure(metric, unrated) for metric in metrics}
        replicates, rules = self._replicates(scorer, question), []
        for claim, metric in zip(question.claims, question.ruled, strict=True):
            found = comparison_of(claim, measured[metric], alpha, replicates[claim])
            rules.append(with_alternatives(found, scorer, metric, unrated, alpha))
        parts = parts_of(self.ratings, self._given.segments, self._data.training)
        return OfflineAnswer(
            {metric.label: result_of(metric, each, alpha) for metric, each in measured.items()},
            per_user_frame(measured),
            rules,
            diagnose(scorer, [*question.ruled, *metrics], unrated) if question.diagnosed else None,
            list(slices_of(scorer, parts, metrics, unrated, alpha)),
        )

    def _scorer_for(self, lists: Mapping[str, Table], question: OfflineQuestion) -> Scorer:
        """Reuse the last scorer if it fits, so that checks and metrics rank the lists once."""
        whole_lists = question.diagnosed or question.unrated in (None, "exclude")
        depth = None if whole_lists else depth_needed(question.metrics)
        key = {stage: table.view for stage, table in lists.items()}, depth
        if not (self._last and self._last[0] == key):
            self._last = key, self._scorer(lists, depth)
        return self._last[1]

    def _scorer(self, lists: Mapping[str, Table], depth: int | None) -> Scorer:
        given, training = self._given, self._data.training
        ours, theirs = (
            {stage: not_in(table, training) for stage, table in model.items()}
            if training and given.options.exclude_seen
            else model
            for model in (lists, self.baseline)
        )
        options = given.options
        numbered = Ratings(
            self.ratings, options.relevant_from, options.popularity_power, given.min_propensity
        )
        return Scorer(numbered, ours, theirs, self._items.table, depth, training)

    def _replicates(
        self, scorer: Scorer, question: OfflineQuestion
    ) -> dict[Claim, list[RuleResult]]:
        """Each claim without each group of users, if its weights rest on an estimated curve."""
        found: dict[Claim, list[RuleResult]] = {claim: [] for claim in question.claims}
        weighted = {
            c: m for c, m in zip(question.claims, question.ruled, strict=True) if m.kind.weighted
        }
        curve = self._from_log.curve if self._from_log and weighted else None
        by_popularity = self._given.options.popularity_power is not None
        if by_popularity or not (self._from_log and curve and curve.replicates):
            return found
        logs, ratings = self._from_log.logs, scorer.ratings
        # A ranking metric reads only the relevant pairs, which are few.
        by_rank = all(isinstance(metric.kind, RankingKind) for metric in weighted.values())
        if by_rank and ratings.relevance_threshold() > 0:
            logs = logs.where("reward > 0")
        weights = replicate_weights(logs, curve.replicates)
        for each in ratings.replicates(weights, len(curve.replicates)):
            reweighted = scorer.against(each, scorer.depth)
            for claim, metric in weighted.items():
                measured = reweighted.measure(metric, question.unrated)
                found[claim].append(comparison_of(claim, measured, NO_SAMPLING_ERROR))
        return found


def _reads_catalogue(metric: Metric) -> bool:
    kind = metric.kind
    return isinstance(kind, CatalogueKind) or (
        isinstance(kind, ContentKind) and kind.needs_features
    )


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
    model: Mapping[str, Table],
    ratings: Table | None,
    metrics: Sequence[Metric] | None = None,
    ruled: Sequence[Metric] = (),
    role: str = "candidate",
) -> Profiles:
    """Check a model's lists at each stage. Without `metrics`, only for faults."""
    profiles = {}
    for stage, lists in model.items():
        profiles[stage] = profile = profile_recommendations(lists)
        if not usable(profile) or is_builtin(lists):
            continue
        if ratings:
            profile += [shared_ids(lists, ratings, column) for column in schemas.PAIR]
        if metrics is None:
            continue
        deciding = [metric for metric in ruled if metric.stage == stage]
        tied, constant = ties_in(lists)
        reads_order = any(not isinstance(metric.kind, PairKind) for metric in deciding)
        profile += [tied, against(role, reads_order, constant)]
        if not ratings:
            continue
        profile.append(users_served(lists, ratings))
        errors = [metric for metric in metrics if metric.stage == stage and _predicts(metric)]
        if errors and lists.has("score") and ratings.has("rating"):
            decides = any(map(_predicts, deciding))
            profile.append(against(role, decides, score_scale(lists, ratings)))
    return profiles


def _predicts(metric: Metric) -> bool:
    """Whether the metric reads a score as a predicted rating."""
    return isinstance(metric.kind, ErrorKind) and not metric.kind.of_probability
