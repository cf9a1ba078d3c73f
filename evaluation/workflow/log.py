"""The log on its way from the rows read to the rows used."""

from dataclasses import replace
from functools import cached_property

from evaluation.checks.events import profile_events
from evaluation.checks.log import fault_of_row
from evaluation.checks.observations import Profiles, usable
from evaluation.data import schemas
from evaluation.data.attribution import attribute, last_event
from evaluation.data.positions import first_position, over_request
from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.workflow.inputs import LogInput


class Log:
    """Each stage comes from the one above it, from `whole` to `sound`."""

    def __init__(self, given: LogInput) -> None:
        known_before = [*given.features, *given.segments, *given.keys, *given.table.where]
        known_before += [given.arms.column] if given.arms else []
        schemas.refuse_outcomes(known_before, given.metrics, given.table.columns)
        self.given = given

    @cached_property
    def schema(self) -> schemas.Schema:
        given = self.given
        required = [*given.metrics, *given.segments, *given.features, *given.required]
        computed = list(given.events)
        if given.window or given.events:
            required.append("timestamp")
        if given.position_bias:
            required.append("position")
        if given.estimates_propensities:
            computed.append("propensity")
        if given.scores:
            computed += ["propensity", "prefix_propensity"]
        arms = [given.arms.column] if given.arms else []
        schema = schemas.LOGS.plus(
            labels=[*given.segments, *given.keys, *given.features, *arms],
            numbers=[*given.metrics, *given.numbers],
            required=[*required, *arms],
            keys=given.keys,
        ).without(*computed)
        # Production's policy can stand in for propensities that were not logged.
        if given.logging_policy or (given.arms and given.arms.policies):
            return replace(schema, required=tuple(c for c in schema.required if c != "propensity"))
        return schema

    @property
    def needs_times(self) -> bool:
        return "timestamp" in self.schema.required

    @cached_property
    def whole(self) -> Table:
        logs = self.given.table.read_whole(self.schema)
        if not self.given.numbered:
            return logs
        request = ROW
        if logs.has("request_id") and logs.has("position"):
            request = (
                f"CASE WHEN request_id IS NULL THEN {ROW} ELSE min({ROW}) {over_request(logs)} END"
            )
        return logs.with_columns(
            {schemas.LOGGED_ROW: ROW, schemas.LOGGED_REQUEST: request}, "BIGINT"
        )

    @cached_property
    def events(self) -> dict[str, Table]:
        given = {} if self.whole.missing else self.given.events
        return {name: each.table.keyed(schemas.EVENTS, self.whole) for name, each in given.items()}

    @cached_property
    def event_profiles(self) -> Profiles:
        return {name: profile_events(self.whole, each, name) for name, each in self.events.items()}

    @cached_property
    def matching(self) -> Table:
        """Events are credited first, since their impression may be one that is then left out."""
        logs = self.whole
        for metric, profile in self.event_profiles.items():
            if not usable(profile):
                return replace(logs.matching(), missing={metric: metric})
            logs = attribute(logs, self.events[metric], metric, self.given.events[metric].wait)
        logs = logs.matching()
        return replace(logs, first_position=first_position(logs)) if logs.has("position") else logs

    @cached_property
    def in_window(self) -> Table:
        """Rows with no readable time stay, for validation to find."""
        logs = self.matching
        if self.given.window is None or not logs.has("timestamp"):
            return logs
        since, until = self.given.window
        inside, span = f"timestamp < {sql.moment(until)}", f"until {until:%Y-%m-%d %H:%M} UTC"
        if since:
            inside += f" AND timestamp >= {sql.moment(since)}"
            span = f"from {since:%Y-%m-%d %H:%M} {span}"
        return replace(logs.where(f"coalesce({inside}, true)"), title=f"{logs.title} ({span})")

    @cached_property
    def matured(self) -> Table:
        """Without impressions whose events may not have happened, or been exported, yet."""
        logs, given = self.in_window, self.given
        if logs.missing or not self.events:
            return logs
        cut_off = min(
            min(filter(None, (given.as_of, last_event(table)))) - given.events[metric].wait
            for metric, table in self.events.items()
        )
        recent = f"coalesce(timestamp > {sql.moment(cut_off)}, false)"
        title = f"{logs.title} (up to {cut_off:%Y-%m-%d %H:%M} UTC, for its events)"
        return replace(logs.where(f"NOT {recent}"), title=title)

    @cached_property
    def without_bad_rows(self) -> Table:
        return self.matured.where(f"{self.row_fault} IS NULL") if self.row_fault else self.matured

    @cached_property
    def row_fault(self) -> str | None:
        """SQL for what is wrong with a row, if there are bad rows and they are tolerated."""
        logs, tolerated = self.matured, self.given.max_bad_rows
        if logs.missing or not tolerated:
            return None
        fault = fault_of_row(logs, self.given.metrics, self.needs_times)
        return fault if 0 < logs.count(f"{fault} IS NOT NULL") <= tolerated * logs.count() else None

    @cached_property
    def sound(self) -> Table:
        share = self.given.share
        return share.of(self.without_bad_rows) if share else self.without_bad_rows

    def excluded(self) -> dict[str, int]:
        """How many rows each stage left out."""
        stages = (self.matching, self.in_window, self.matured, self.without_bad_rows, self.sound)
        matching, inside, matured, good, used = (stage.count() for stage in stages)
        unmatched = (
            {"not matching `where`": self.matching.unmatched} if self.given.table.where else {}
        )
        return unmatched | {
            "outside the window": matching - inside,
            "too recent": inside - matured,
            "bad": matured - good,
            **({self.given.share.others: good - used} if self.given.share else {}),
        }
