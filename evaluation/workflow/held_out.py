"""Reads the ratings, and splits them into the training set and the held-out rows."""

from dataclasses import replace
from functools import cached_property

from evaluation.checks.arrival import profile_arrival
from evaluation.checks.leaks import profile_order, profile_split, profile_training
from evaluation.checks.observations import Observation, Profiles, all_usable, usable
from evaluation.checks.ranking import profile_ratings
from evaluation.data import schemas
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.ranking.log_ratings import ratings_from
from evaluation.ranking.training import not_in
from evaluation.settings import RatingsSplit
from evaluation.workflow.inputs import HoldoutInput
from evaluation.workflow.production import Production

# A random draw for each pair that is the same in every engine and release, and for any row order.
_DRAW = "md5('abgate split/' || user_id::VARCHAR || '/' || item_id::VARCHAR)"


class HeldOut:
    """The ratings at each stage, from `whole` to `ratings`. Unusable rows skip later stages."""

    def __init__(self, given: HoldoutInput, from_log: Production | None = None) -> None:
        self._given, self._from_log = given, from_log

    @cached_property
    def whole(self) -> Table:
        given = self._given
        if self._from_log is None:
            assert given.ratings, "Ratings come from a table of their own, or from the log."
            schema = schemas.RATINGS.plus(
                given.segments, self._order, [*given.segments, *self._order]
            )
            return given.ratings.read(schema)
        logs = self._from_log.logs
        needed = {ours: theirs for ours, theirs in logs.missing.items() if ours != "propensity"}
        if not usable(profile_arrival(as_given := replace(logs, missing=needed))):
            return as_given
        curve = self._from_log.curve
        return ratings_from(logs, curve.values if curve else None)

    @cached_property
    def parts(self) -> tuple[Table, Table]:
        """The rows before the split, and those after it."""
        split = self._given.split
        assert split, "Only ratings with a split have parts."
        return _parts(self.whole, split)

    @cached_property
    def split_profile(self) -> list[Observation]:
        if not self._given.split:
            return []
        if usable(profile := profile_order(self.whole, self._order)):
            profile.append(profile_split(self.whole, *self.parts, self._order))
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
        event = _same_event(self._test_rows, self.training, self._given.split)
        of_training = profile_training(self.training, self._test_rows, event, is_baseline)
        return {"ratings": profile, "training": of_training}

    @cached_property
    def ratings(self) -> Table:
        """The held-out ratings that every metric is measured on, without training rows."""
        ratings = self._test_rows
        if (training := self.training) and all_usable(self.profiles):
            event = _same_event(ratings, training, self._given.split)
            alike = schemas.PAIR if self._given.options.exclude_seen else event
            ratings = not_in(ratings, training, alike).stored()
        # Times are dropped, so that they cannot make the same ratings count as a new try.
        kept = [column for column in ratings.types if column != "timestamp"]
        return replace(ratings, types=ratings.types_of(kept))

    @cached_property
    def _test_rows(self) -> Table:
        share, later = self._given.share, self.parts[1] if self._is_split else self.whole
        return share.of(later) if share and not self._from_log else later

    @property
    def _order(self) -> list[str]:
        return self._given.split.order if self._given.split else []

    @property
    def _is_split(self) -> bool:
        return self._given.split is not None and usable(self.split_profile)


def _parts(ratings: Table, split: RatingsSplit) -> tuple[Table, Table]:
    """Return the rows to train on, and those held out. Copies of a row stay together."""
    if split.last:
        # Ties are drawn: by id, the items with the highest ids would be held out for everyone.
        latest = ratings.engine.store(f"""
            SELECT {ROW} FROM (
                SELECT {ROW}, dense_rank() OVER (PARTITION BY user_id
                    ORDER BY {sql.columns(split.order)} DESC, {_DRAW}) AS age
                FROM {ratings.view})
            WHERE age <= {split.last}""")
        before, after = (
            ratings.derived(f"FROM {ratings.view} {how} JOIN {latest} USING ({ROW})", ratings.types)
            for how in ("ANTI", "SEMI")
        )
    else:
        limit = sql.literal(f"{int((split.random or 0) * 16**8):08x}")
        held_out = f"timestamp >= {sql.moment(split.at)}" if split.at else f"{_DRAW} < {limit}"
        before, after = ratings.where(f"NOT ({held_out})"), ratings.where(held_out)
    return (
        replace(before, title=f"{ratings.title} (to train on)"),
        replace(after, title=f"{ratings.title} (held out)"),
    )


def _same_event(ratings: Table, training: Table, split: RatingsSplit | None) -> tuple[str, ...]:
    """The columns that make two rows one event. A pair at another time is a repeat."""
    when = split.by if split and split.by else "timestamp"
    dated = all(
        t.has(when) and not t.count(f"{sql.column(when)} IS NULL") for t in (ratings, training)
    )
    return (*schemas.PAIR, when) if dated else schemas.PAIR
