"""A run's frozen inputs as tables under our column names."""

from dataclasses import replace
from datetime import datetime
from functools import cached_property

from abgate.run import Run
from abgate.sources.snapshot import frozen_view
from abgate.study.model import Model
from abgate.study.tables import CallablePolicy, ColumnPolicy, LogRatings, Logs, ScorePolicy, Source
from evaluation import schemas
from evaluation.engine import Engine, text
from evaluation.ope import derived
from evaluation.ope.scored_lists import Scored, with_list_chances
from evaluation.ope.weightings import Setting
from evaluation.ope.weights import Policy
from evaluation.profiles.observations import usable
from evaluation.profiles.policy import profile_scores
from evaluation.ranking.clicks import position_curve, ratings_from
from evaluation.tables import ROW, Table, name, typed_table

# The key of a policy that a model made: one distribution for each row of the log.
LOGGED_ROW = "logged row"
_MARGINAL, _PREFIX = "candidate's probability", "candidate's prefix probability"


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
        columns = [c for p in policies if isinstance(p, ColumnPolicy) for c in p.columns()]
        trained = any(isinstance(p, CallablePolicy) and p.trained_until for p in policies)
        needs = {
            "timestamp": source.window or trained,
            "position": source.position_bias,
            "user_id": isinstance(study.ratings, LogRatings),
        }
        computed = ["propensity"] * study.estimates_propensities
        computed += ["propensity", "prefix_propensity"] if source.scores else []
        return schemas.LOGS.without(*computed).plus(
            labels=[*study.key_columns(), *source.features],
            numbers=[*study.log_metrics(), *columns],
            required=[*study.log_metrics(), *source.segments, *source.features]
            + [column for column, needed in needs.items() if needed],
        )

    @cached_property
    def whole_log(self) -> Table:
        return self._table("logs", self.log_source, self.log_schema)

    @cached_property
    def window(self) -> Table:
        """The log inside its window. Rows with no readable time stay, for validation to find."""
        logs, window = self.whole_log, self.log_source.window
        if window is None or not logs.has("timestamp"):
            return logs
        since, until = window.bounds(self._run.request.as_of)
        inside, span = f"timestamp < {_time(until)}", f"until {until:%Y-%m-%d %H:%M} UTC"
        if since:
            inside += f" AND timestamp >= {_time(since)}"
            span = f"from {since:%Y-%m-%d %H:%M} {span}"
        return replace(logs.where(f"coalesce({inside}, true)"), title=f"{logs.title} ({span})")

    @cached_property
    def logs(self) -> Table:
        """The window, with propensities computed where the study says to."""
        logs, scored = self.window, self.production_scores
        if self._study.estimates_propensities:
            return derived.with_estimated_propensities(logs, self.log_source.segments)
        if scored is None or logs.missing:
            return logs
        if not usable(profile_scores(logs, scored.table)):
            return replace(logs, missing={"propensity": "propensity"})
        return with_list_chances(logs, scored, "propensity", "prefix_propensity")

    @cached_property
    def production_scores(self) -> Scored | None:
        source = self.log_source.scores
        return self._scored("scores", source) if source else None

    @cached_property
    def production(self) -> Table | None:
        source = self._study.logging_policy
        return self._keyed("logging_policy", source, schemas.POLICY) if source else None

    @cached_property
    def position_bias(self) -> list[float] | None:
        given = self.log_source.position_bias
        return position_curve(self.logs, None if given == "estimated" else given) if given else None

    @cached_property
    def setting(self) -> Setting:
        category = self._study.items.category if self._study.items else None
        return Setting(self.production, self.position_bias, self.items, category)

    @cached_property
    def ratings(self) -> Table | None:
        source = self._study.ratings if self._run.request.candidates else None
        if isinstance(source, LogRatings):
            logs = self.logs
            lacking = set(logs.missing) - {"propensity"}
            return logs if lacking or not logs.count() else ratings_from(logs, self.position_bias)
        return self._table("ratings", source, schemas.RATINGS) if source else None

    @cached_property
    def items(self) -> Table | None:
        source = self._study.items
        if source is None or not self._run.request.candidates:
            return None
        columns = [*source.features, *filter(None, [source.category])]
        return self._table("items", source, schemas.ITEMS.plus(columns, required=columns))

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

    def scored_lists(self, index: int) -> Scored | None:
        """A candidate's scores, if they must fill whole lists."""
        spec = self._run.candidate(index).policy
        if not isinstance(spec, ScorePolicy):
            return None
        scored = self._scored(f"candidates/{index}/policy", spec)
        return scored if scored.fills_lists_of(self.logs) else None

    def candidate(self, index: int) -> tuple[Table, Policy] | None:
        """The log to judge it on, and its policy. Any `scored_lists` must be valid."""
        candidate, logs = self._run.candidate(index), self.logs_for(index)
        spec, role = candidate.policy, f"candidates/{index}/policy"
        policy = Policy(falls_back=candidate.fallback is not None)
        if scored := self.scored_lists(index):
            logs = with_list_chances(logs, scored, _MARGINAL, _PREFIX)
            whole = not logs.count(f"{name(_PREFIX)} IS NULL")
            return logs, Policy(column=_MARGINAL, prefix_column=_PREFIX if whole else None)
        if isinstance(spec, ColumnPolicy):
            return logs, replace(policy, **spec.model_dump())
        if isinstance(spec, CallablePolicy):
            spec = Source(path=spec.callable, keys=[LOGGED_ROW])
        if isinstance(spec, ScorePolicy):
            scored = self._scored(role, spec)
            table = derived.from_scores(scored.table, scored.epsilon, scored.temperature)
        elif spec:
            table = self._keyed(role, spec, schemas.POLICY)
        elif candidate.recommendations and logs.has("user_id") and logs.has("position"):
            table = derived.top_of_lists(self.lists(index)["recommendations"], logs)
        else:
            return None
        return logs, replace(policy, table=table)

    def predictions(self, index: int) -> Table | None:
        source, role = self._run.candidate(index).predictions, f"candidates/{index}/predictions"
        return self._keyed(role, source, schemas.PREDICTIONS) if source else None

    def lists(self, index: int | None) -> dict[str, Table]:
        """A candidate's lists by stage, or with no index the baseline's."""
        model = self._study.baseline if index is None else self._run.candidate(index)
        owner = "baseline" if index is None else f"candidates/{index}"
        return {
            stage: self._table(f"{owner}/{stage}", source, schemas.RECOMMENDATIONS)
            for stage, source in model.sources().items()
            if stage in Model.model_fields
        }

    def _scored(self, role: str, source: ScorePolicy) -> Scored:
        table = self._keyed(role, source, schemas.SCORES)
        if source.weights:
            return Scored(derived.logarithms(table), source.epsilon, source.temperature or 1.0)
        return Scored(table, source.epsilon, source.temperature)

    def _keyed(self, role: str, source: Source, schema: schemas.Schema) -> Table:
        keys, segments = source.keys or [], self.log_source.segments
        table = self._table(role, source, schema.plus([*keys, *segments], required=keys))
        return table.keyed(self.window, source.keys, segments)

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
