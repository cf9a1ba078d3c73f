"""Reads the ratings, and splits them into the training set and the held-out rows."""

from dataclasses import replace
from functools import cached_property

from evaluation.checks.arrival import profile_arrival
from evaluation.checks.leaks import profile_split, profile_times, profile_training
from evaluation.checks.observations import Observation, Profiles, all_usable, usable
from evaluation.checks.ranking import profile_ratings
from evaluation.data import schemas
from evaluation.data.tables import Table
from evaluation.ranking.log_ratings import ratings_from
from evaluation.ranking.training import TimeSplit, not_in, same_event
from evaluation.workflow.inputs import HoldoutInput
from evaluation.workflow.production import Production


class HeldOut:
    """The ratings at each stage, from `whole` to `ratings`. Unusable rows skip later stages."""

    def __init__(self, given: HoldoutInput, from_log: Production | None = None) -> None:
        self._given, self._from_log = given, from_log

    @cached_property
    def whole(self) -> Table:
        given = self._given
        if self._from_log is None:
            assert given.ratings, "Ratings come from a table of their own, or from the log."
            required = [*given.segments, *(["timestamp"] if given.split else [])]
            return given.ratings.read(schemas.RATINGS.plus(given.segments, required=required))
        logs = self._from_log.logs
        needed = {ours: theirs for ours, theirs in logs.missing.items() if ours != "propensity"}
        if not usable(profile_arrival(as_given := replace(logs, missing=needed))):
            return as_given
        curve = self._from_log.curve
        return ratings_from(logs, curve.values if curve else None)

    @cached_property
    def parts(self) -> tuple[Table, Table]:
        """The rows before the split, and those after it. Every row must have a time."""
        split = self._given.split
        assert split, "Only ratings with a split have parts."
        return TimeSplit(split.at, split.last).parts(self.whole)

    @cached_property
    def split_profile(self) -> list[Observation]:
        if not self._given.split:
            return []
        if usable(profile := profile_times(self.whole)):
            profile.append(profile_split(self.whole, *self.parts))
        return profile

    @cached_property
    def training(self) -> Table | None:
        if given := self._given.training:
            return given.read(schemas.TRAINING)
        return self.parts[0] if self._is_split else None

    @cached_property
    def profiles(self) -> Profiles:
        if not usable(self.split_profile):
            return {"ratings": self.split_profile}
        profile = [*self.split_profile[-1:], *profile_ratings(self._test_rows)]
        if not (usable(profile) and self.training):
            return {"ratings": profile}
        is_baseline = any(isinstance(each, str) for each in self._given.baseline.values())
        of_training = profile_training(self.training, self._test_rows, is_baseline)
        return {"ratings": profile, "training": of_training}

    @cached_property
    def ratings(self) -> Table:
        """The held-out ratings that every metric is measured on, without training rows."""
        ratings = self._test_rows
        if (training := self.training) and all_usable(self.profiles):
            alike = (
                schemas.PAIR if self._given.options.exclude_seen else same_event(ratings, training)
            )
            ratings = not_in(ratings, training, alike).stored()
        # Times are dropped, so that they cannot make the same ratings count as a new try.
        kept = [column for column in ratings.types if column != "timestamp"]
        return replace(ratings, types=ratings.types_of(kept))

    @cached_property
    def _test_rows(self) -> Table:
        share, later = self._given.share, self.parts[1] if self._is_split else self.whole
        return share.of(later) if share and not self._from_log else later

    @property
    def _is_split(self) -> bool:
        return self._given.split is not None and usable(self.split_profile)
