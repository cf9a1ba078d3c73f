"""A run's study and frozen files, as the inputs and questions that `evaluation` takes."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial

from abgate.pipeline.engines import open_engine
from abgate.pipeline.run import CandidateRun, Run
from abgate.sources.snapshot import frozen_rows
from abgate.study.logs import Arms, ListColumn, Logs
from abgate.study.model import Model
from abgate.study.policies import (
    BuiltinPolicy,
    CallablePolicy,
    ColumnPolicy,
    PolicySpec,
    ScorePolicy,
)
from abgate.study.ratings import BuiltinLists, LogRatings, Ratings
from abgate.study.tables import Source
from evaluation.data.schemas import LOGGED_ROW
from evaluation.data.tables import Table
from evaluation.ope.evaluate import Question
from evaluation.policies.spec import Exploration
from evaluation.ranking.names import builtin_depth, parse_unrated
from evaluation.ranking.training import TimeSplit
from evaluation.workflow import inputs as given
from evaluation.workflow.catalogue import Items
from evaluation.workflow.log import Log
from evaluation.workflow.off_policy import OffPolicyTrial
from evaluation.workflow.offline import Holdout, OfflineQuestion, read_lists
from evaluation.workflow.production import Production
from evaluation.workflow.shares import Share

_OPEN: dict[Run, "Inputs"] = {}


class Inputs:
    def __init__(self, run: Run) -> None:
        self._run, self._study = run, run.study
        self.engine = open_engine(run.study)
        self._trials: dict[str, OffPolicyTrial] = {}
        self._had_a_candidate = False

    @cached_property
    def production(self) -> Production | None:
        return Production(Log(self._log(self._study.logs))) if self._study.logs else None

    @cached_property
    def items(self) -> Items:
        source = self._study.items
        if source is None or not self._run.request.candidates:
            return Items()
        return Items.of(
            given.ItemsInput(self._table("items", source), source.features, source.category)
        )

    @cached_property
    def holdout(self) -> Holdout | None:
        study, source = self._study, self._study.ratings
        if source is None or not self._run.request.candidates:
            return None
        own = source if isinstance(source, Ratings) else None
        holdout = given.HoldoutInput(
            self._table("ratings", own) if own else None,
            self._any_lists("baseline", study.baseline),
            study.offline.relevant_from,
            study.offline.popularity_power,
            split=TimeSplit(own.split.at, own.split.last) if own and own.split else None,
            training=self._table("training", study.training) if study.training else None,
            segments=own.segments if own else (),
            exclude_seen=study.offline.exclude_seen,
            share=self._share,
            depth=builtin_depth(list(self._run.methods.metrics.values())),
        )
        return Holdout(holdout, self.items, self.production)

    def lists(self, candidate: CandidateRun) -> dict[str, Table]:
        lists = self._any_lists(candidate.role, candidate.spec)
        return self.holdout.lists(lists) if self.holdout else read_lists(lists)

    def trial(self, candidate: CandidateRun) -> OffPolicyTrial:
        assert self.production, "Only a study with logs has off-policy evidence."
        if candidate.role not in self._trials:
            trial = OffPolicyTrial(self.production, self._candidate(candidate), self.items)
            self._trials[candidate.role] = trial
        return self._trials[candidate.role]

    @contextmanager
    def one_candidate(self) -> Iterator[None]:
        """What is computed within it is let go afterwards, so candidates do not add up.

        The first one's is kept, since much of it, such as the control, serves the others too.
        """
        with self.engine.scope() if self._had_a_candidate else nullcontext():
            yield
        self._had_a_candidate = True
        self._trials.clear()

    @property
    def _share(self) -> Share | None:
        split, tuning = self._run.request.split, self._study.tuning
        return Share(tuning.share, split.users == "tuning") if split and tuning else None

    def _table(self, role: str, source: Source) -> given.TableInput:
        # A model's output is not there until it has been given the log.
        files = self._run.snapshot.files.get(role, [])
        names, logs = [file.name for file in files], self._study.logs
        return given.TableInput(
            self.engine,
            partial(frozen_rows, self.engine, files, source.columns.get("timestamp", "timestamp")),
            title=names[0] if len(set(names)) == 1 else str(source.path),
            files=names,
            columns=source.columns,
            keys=source.keys,
            segments=logs.segments if logs else (),
            where=source.where,
        )

    def _lists(self, owner: str, model: Model) -> dict[str, given.TableInput]:
        return {
            stage: self._table(f"{owner}/{stage}", source)
            for stage, source in model.sources().items()
            if stage in Model.model_fields
        }

    def _any_lists(self, owner: str, model: Model) -> given.ListsInput:
        if isinstance(final := model.recommendations, BuiltinLists):
            return {**self._lists(owner, model), "recommendations": final.builtin}
        return self._lists(owner, model)

    def _policy(self, role: str, spec: PolicySpec) -> given.PolicyInput:
        if isinstance(spec, ColumnPolicy):
            return given.ColumnInput(**spec.model_dump())
        if isinstance(spec, CallablePolicy):
            output = self._table(role, Source(path=spec.callable, keys=[LOGGED_ROW]))
            how = Exploration(spec.epsilon, spec.temperature, spec.shortlist)
            return given.KeyedInput(output, None if how == Exploration() else how)
        assert isinstance(spec, Source), "Only a candidate or the control can be built in."
        if isinstance(spec, ScorePolicy):
            how = Exploration(spec.epsilon, spec.temperature, spec.shortlist, spec.weights)
            return given.KeyedInput(self._table(role, spec), how)
        return given.KeyedInput(self._table(role, spec))

    def _contender(
        self, role: str, spec: PolicySpec | None
    ) -> given.PolicyInput | given.AsProduction | None:
        if isinstance(spec, BuiltinPolicy):
            return spec.builtin
        return self._policy(role, spec) if spec else None

    def _eligible(self, spec: Source | ListColumn | None) -> given.TableInput | str | None:
        if isinstance(spec, ListColumn):
            return spec.column
        return self._table("eligible", spec) if spec else None

    def _arms(self, arms: Arms) -> given.ArmsInput:
        policies = {
            name: self._policy(f"arms/{name}", spec) for name, spec in arms.policies.items()
        }
        return given.ArmsInput(arms.column, policies)

    def _candidate(self, candidate: CandidateRun) -> given.CandidateInput:
        spec, role = candidate.spec, candidate.role
        return given.CandidateInput(
            policy=self._contender(f"{role}/policy", spec.policy),
            falls_back=spec.fallback is not None,
            predictions=self._table(f"{role}/predictions", spec.predictions)
            if spec.predictions
            else None,
            trained_until=spec.training_end,
            lists=self._lists(role, spec),
        )

    def _log(self, logs: Logs) -> given.LogInput:
        study, as_of = self._study, self._run.request.as_of
        policies, baseline, logger = study.policies(), study.baseline, study.logging_policy
        needs = {
            "timestamp": any(candidate.training_end for candidate in study.candidates.values()),
            "user_id": isinstance(study.ratings, LogRatings),
        }
        return given.LogInput(
            self._table("logs", logs),
            metrics=study.log_metrics(),
            features=logs.features,
            segments=logs.segments,
            keys=study.key_columns(),
            numbers=[c for p in policies if isinstance(p, ColumnPolicy) for c in p.columns_used()],
            required=[column for column, needed in needs.items() if needed],
            ranges=logs.ranges,
            window=logs.window.bounds(as_of) if logs.window else None,
            as_of=as_of,
            events={
                metric: given.EventsInput(self._table(f"events/{metric}", source), source.wait)
                for metric, source in logs.events.items()
            },
            share=self._share,
            max_bad_rows=study.validation.max_bad_rows,
            estimates_propensities=study.estimates_propensities,
            numbered=isinstance(logs.eligible, ListColumn)
            or any(isinstance(p, CallablePolicy) for p in policies),
            logging_policy=self._policy("logging_policy", logger) if logger else None,
            scores=self._policy("scores", logs.scores) if logs.scores else None,
            arms=self._arms(logs.arms) if logs.arms else None,
            eligible=self._eligible(logs.eligible),
            control=given.ControlInput(
                self._contender("baseline/policy", baseline.policy), baseline.arm, baseline.logged
            ),
            position_bias=logs.position_bias,
        )


@contextmanager
def inputs_of(run: Run) -> Iterator[Inputs]:
    """Steps that are called within this block share its tables, and what they computed on them."""
    if run in _OPEN:
        yield _OPEN[run]
        return
    _OPEN[run] = Inputs(run)
    try:
        yield _OPEN[run]
    finally:
        _OPEN.pop(run).engine.close()


def off_policy_question(run: Run, candidate: CandidateRun) -> Question:
    study, logs = run.study, run.study.logs
    return Question(
        run.methods.estimators(candidate.spec) if logs else [],
        [claim for claim in study.claims() if not study.is_offline(claim.metric)],
        candidate.alpha,
        run.methods.deciding,
        logs.ranges if logs else {},
        study.part_claim(),
        logs.segments if logs else (),
    )


def offline_question(run: Run, candidate: CandidateRun) -> OfflineQuestion:
    study = run.study
    return OfflineQuestion(
        list(run.methods.metrics.values()),
        parse_unrated(study.offline.unrated),
        candidate.alpha,
        [claim for claim in study.claims() if study.is_offline(claim.metric)],
        diagnosed=True,
    )
