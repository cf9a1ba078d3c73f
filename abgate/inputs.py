"""A run's frozen inputs as tables under our column names."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from abgate.run import Run
from abgate.sources.snapshot import frozen_view
from abgate.study.model import Model
from abgate.study.tables import CallablePolicy, ColumnPolicy, Logs, ScorePolicy, Source
from evaluation import schemas
from evaluation.engine import Engine, text
from evaluation.ope.derived import from_scores, top_of_lists, with_estimated_propensities
from evaluation.ope.weights import Policy
from evaluation.tables import ROW, Table, name, typed_table

# The key of a policy that a model made: one distribution for each row of the log.
LOGGED_ROW = "logged row"


class Inputs(Engine):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run, self._study = run, run.study

    @property
    def log_source(self) -> Logs:
        if self._study.logs is None:
            raise LookupError("The study has no logs.")
        return self._study.logs

    @cached_property
    def log_schema(self) -> schemas.Schema:
        study, source = self._study, self.log_source
        policies = [candidate.policy for candidate in study.candidates.values()]
        columns = [policy.column for policy in policies if isinstance(policy, ColumnPolicy)]
        dated = source.window or any(
            isinstance(policy, CallablePolicy) and policy.trained_until for policy in policies
        )
        logged = (
            schemas.LOGS.without("propensity") if study.estimates_propensities else schemas.LOGS
        )
        return logged.plus(
            labels=[*study.key_columns(), *source.features],
            numbers=[*study.log_metrics(), *columns],
            required=[*study.log_metrics(), *source.segments, *source.features]
            + ["timestamp"] * bool(dated),
        )

    @cached_property
    def whole_log(self) -> Table:
        return self._table("logs", self.log_source, self.log_schema)

    @cached_property
    def logs(self) -> Table:
        if self._study.estimates_propensities:
            return with_estimated_propensities(self._windowed(), self.log_source.segments)
        return self._windowed()

    def _windowed(self) -> Table:
        """The log inside its window. Rows with no readable time stay, for validation to find."""
        logs, window = self.whole_log, self.log_source.window
        if window is None or not logs.has("timestamp"):
            return logs
        since, until = window.bounds(self._run.request.as_of)
        inside = f"timestamp < {_time(until)}" + (
            f" AND timestamp >= {_time(since)}" if since else ""
        )
        span = f"{f'from {since:%Y-%m-%d %H:%M} ' if since else ''}until {until:%Y-%m-%d %H:%M} UTC"
        return replace(logs.where(f"coalesce({inside}, true)"), title=f"{logs.title} ({span})")

    def logs_for(self, index: int) -> Table:
        """The log that a candidate is judged on. A model's own training rows are left out."""
        policy, logs = self._run.candidate(index).policy, self.logs
        if not isinstance(policy, CallablePolicy):
            return logs
        if policy.trained_until:
            later = logs.where(f"timestamp > {_time(policy.trained_until)}")
            logs = replace(later, title=f"{later.title} after `trained_until`")
        view = self.view(f"SELECT *, {ROW} AS {name(LOGGED_ROW)} FROM {logs.view}")
        return replace(logs, view=view, types={**logs.types, LOGGED_ROW: "BIGINT"})

    @cached_property
    def production(self) -> Table | None:
        source = self._study.logging_policy
        return self._keyed("logging_policy", source, schemas.POLICY) if source else None

    @cached_property
    def ratings(self) -> Table | None:
        source = self._study.ratings if self._run.request.candidates else None
        return self._table("ratings", source, schemas.RATINGS) if source else None

    @cached_property
    def items(self) -> Table | None:
        source = self._study.items
        if source is None or not self._run.request.candidates:
            return None
        return self._table(
            "items", source, schemas.ITEMS.plus(source.features, (), source.features)
        )

    def policy(self, index: int) -> Policy | None:
        candidate = self._run.candidate(index)
        spec, falls_back = candidate.policy, candidate.fallback is not None
        if isinstance(spec, ColumnPolicy):
            return Policy(column=spec.column, falls_back=falls_back)
        if isinstance(spec, CallablePolicy):
            spec = Source(path=spec.callable, keys=[LOGGED_ROW])
        if isinstance(spec, ScorePolicy):
            scores = self._keyed(f"candidates/{index}/policy", spec, schemas.SCORES)
            table = from_scores(scores, spec.epsilon, spec.temperature)
        elif isinstance(spec, Source):
            table = self._keyed(f"candidates/{index}/policy", spec, schemas.POLICY)
        elif candidate.recommendations and self.logs.has("user_id") and self.logs.has("position"):
            table = top_of_lists(self.lists(index)["recommendations"], self.logs)
        else:
            return None
        return Policy(table, falls_back=falls_back)

    def predictions(self, index: int) -> Table | None:
        source = self._run.candidate(index).predictions
        return (
            self._keyed(f"candidates/{index}/predictions", source, schemas.PREDICTIONS)
            if source
            else None
        )

    def lists(self, index: int | None) -> dict[str, Table]:
        """A candidate's lists by stage, or with no index the baseline's."""
        model = self._study.baseline if index is None else self._run.candidate(index)
        owner = "baseline" if index is None else f"candidates/{index}"
        return {
            stage: self._table(f"{owner}/{stage}", source, schemas.RECOMMENDATIONS)
            for stage, source in model.sources().items()
            if stage in Model.model_fields
        }

    def _keyed(self, role: str, source: Source, schema: schemas.Schema) -> Table:
        keys, segments = source.keys or [], self.log_source.segments
        table = self._table(role, source, schema.plus([*keys, *segments], required=keys))
        return table.keyed(self.logs, source.keys, segments)

    def _table(self, role: str, source: Source, schema: schemas.Schema) -> Table:
        files = self._run.snapshot.files[role]
        names = [file.name for file in files]
        return typed_table(
            self,
            frozen_view(self, files),
            schema,
            title=names[0] if len(names) == 1 else source.path,
            files=names,
            renames=source.columns,
        )


def _time(moment: datetime) -> str:
    return f"{text(moment.isoformat())}::TIMESTAMPTZ::TIMESTAMP"
