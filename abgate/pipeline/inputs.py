"""Connects a run's study and frozen files to `evaluation`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial

from abgate.pipeline.engines import open_engine
from abgate.pipeline.run import CandidateRun, Run
from abgate.sources.snapshot import frozen_rows
from evaluation.settings import (
    BuiltinLists,
    LogRatings,
    Model,
    Ratings,
    Source,
    builtin_depth,
    parse_unrated,
)
from evaluation.workflow import (
    ABTest,
    ArmTrial,
    CandidateInput,
    Holdout,
    HoldoutInput,
    Items,
    ListsInput,
    Log,
    OfflineQuestion,
    OffPolicyTrial,
    Production,
    Question,
    Share,
    Table,
    TableInput,
    read_lists,
)

_OPEN: dict[Run, "Inputs"] = {}


class Inputs:
    """One run's engine and tables, each read when it is first used."""

    def __init__(self, run: Run) -> None:
        self._run, self._study = run, run.study
        self.engine = open_engine(run.study)
        self._had_a_candidate = False

    @cached_property
    def production(self) -> Production | None:
        study = self._study
        if study.logs is None:
            return None
        as_of = self._run.request.as_of
        needs = {
            "timestamp": any(each.training_end(as_of) for each in study.candidates.values()),
            "user_id": isinstance(study.ratings, LogRatings),
        }
        log = Log(
            study,
            self._table,
            study.log_metrics(),
            required=[column for column, needed in needs.items() if needed],
            as_of=as_of,
            max_bad_rows=study.validation.max_bad_rows,
            share=self._share,
        )
        return ABTest(log) if study.is_test else Production(log)

    @cached_property
    def items(self) -> Items:
        source = self._study.items
        if source is None or not self._run.request.candidates:
            return Items()
        return Items.read(self._table("items", source), source.features, source.category)

    @cached_property
    def holdout(self) -> Holdout | None:
        study, source = self._study, self._study.ratings
        if source is None or not self._run.request.candidates:
            return None
        own = source if isinstance(source, Ratings) else None
        holdout = HoldoutInput(
            self._table("ratings", own) if own else None,
            self._lists("baseline", study.baseline),
            study.offline,
            split=own.split if own else None,
            training=self._table("training", study.training) if study.training else None,
            segments=own.segments if own else (),
            share=self._share,
            depth=builtin_depth(list(self._run.methods.metrics.values())),
            min_propensity=source.min_propensity,
            randomly_assigned=study.rates_at_random,
        )
        return Holdout(holdout, self.items, self.production)

    def lists(self, candidate: CandidateRun) -> dict[str, Table]:
        lists = self._lists(candidate.role, candidate.spec)
        return self.holdout.lists(lists) if self.holdout else read_lists(lists)

    def trial(self, candidate: CandidateRun) -> OffPolicyTrial:
        assert self.production, "Only a study with logs has off-policy evidence."
        given = CandidateInput(candidate.spec, candidate.role)
        question = off_policy_question(self._run, candidate)
        if isinstance(self.production, ABTest):
            return ArmTrial(self.production, given, question)
        return OffPolicyTrial(self.production, given, self.items, question)

    @contextmanager
    def one_candidate(self) -> Iterator[None]:
        """What is computed within it is let go afterwards, so candidates do not add up.

        The first one's is kept, since much of it, such as the baseline, serves the others too.
        """
        with self.engine.scope() if self._had_a_candidate else nullcontext():
            yield
        self._had_a_candidate = True

    @property
    def _share(self) -> Share | None:
        split, tuning = self._run.request.split, self._study.tuning
        return Share(tuning.share, split.users == "tuning") if split and tuning else None

    def _table(self, role: str, source: Source) -> TableInput:
        # A function's output has no files until the log has been scored.
        files = self._run.snapshot.files.get(role, [])
        names, logs = [file.name for file in files], self._study.logs
        return TableInput(
            self.engine,
            partial(frozen_rows, self.engine, files, source.columns.get("timestamp", "timestamp")),
            title=names[0] if len(set(names)) == 1 else str(source.path),
            files=names,
            columns=source.columns,
            keys=source.keys,
            segments=logs.segments if logs else (),
            where=source.where,
            time_format=source.time_format,
        )

    def _lists(self, owner: str, model: Model) -> ListsInput:
        stages = {"retrieved": model.retrieved, "recommendations": model.recommendations}
        return {
            stage: spec.builtin
            if isinstance(spec, BuiltinLists)
            else self._table(f"{owner}/{stage}", spec)
            for stage, spec in stages.items()
            if spec
        }


@contextmanager
def inputs_of(run: Run) -> Iterator[Inputs]:
    """Open a run's inputs. Nested calls share them, and whatever was computed on them."""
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
        study.segment_claim(),
        logs.segments if logs else (),
        study.gate.segments is not None,
        run.methods.is_auto,
    )


def offline_question(run: Run, candidate: CandidateRun) -> OfflineQuestion:
    study = run.study
    # Where every item had the same chance of a rating, counting the rest as 0 favours no model.
    unrated = study.offline.unrated or ("zero" if study.rates_at_random else None)
    return OfflineQuestion(
        list(run.methods.metrics.values()),
        parse_unrated(unrated),
        candidate.alpha,
        [claim for claim in study.claims() if study.is_offline(claim.metric)],
        diagnosed=True,
    )
