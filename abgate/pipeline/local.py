"""The pipeline's steps in a plain loop, for tuning a candidate without Airflow."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from abgate import home
from abgate.gate.decision import Decision
from abgate.gate.evidence import Checked, SharedChecks
from abgate.pipeline.extract import extract, extracted
from abgate.pipeline.gate import gate
from abgate.pipeline.looks import remember_trials
from abgate.pipeline.measure import evaluate_off_policy, evaluate_offline
from abgate.pipeline.report import write_report
from abgate.pipeline.reuse import Reuse
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step
from abgate.pipeline.tuning import with_the_best
from abgate.pipeline.validate import observe_policies, validate_candidate, validate_data
from abgate.study.load import load_study
from abgate.study.model import Study
from abgate.study.request import Request, Split, run_id
from evaluation.errors import DataError


def evaluate_study(given: str | os.PathLike[str] | Mapping[str, Any]) -> Decision:
    if isinstance(given, str | os.PathLike):
        return _try_out(*_trial(load_study(Path(given)), Path(given)))
    if not isinstance(given, Mapping):
        raise DataError(
            f"A study is a file's path or a dict, and this is a {type(given).__name__}."
        )
    from abgate.study.in_memory import study_from

    with study_from(given) as study:
        return _try_out(*_trial(study, Path("study")))


def validate_study(path: Path) -> tuple[SharedChecks, dict[str, Checked]]:
    """The checks of the shared data, and those of each candidate."""
    run, request = _trial(load_study(path), path)
    own = {}
    with extracted(run, request) as inputs:
        validate_data(run)
        observe_policies(run)
        for index, name in enumerate(request.candidates):
            with inputs.one_candidate():
                validate_candidate(run, index)
            own[name] = run.candidate(index).checks.read()
    return run.checks.read(), own


def _trial(study: Study, path: Path) -> tuple[Run, Request]:
    now = datetime.now(UTC)
    request = Request(
        id=run_id(now, uuid4().hex),
        study_path=path.absolute(),
        study=study,
        candidates=list(study.candidates),
        as_of=now,
    )
    return Run(home.evaluations() / request.id), request


def judge(run: Run, request: Request) -> Decision:
    with extracted(run, _tuned(run, request)) as inputs:
        reuse = Reuse(run, inputs)
        if not reuse.restore():
            validate_data(run)
            reuse.save()
        fresh = {n: each for n, each in enumerate(run.candidates) if not reuse.restore(each)}
        evaluate_off_policy(run, list(fresh.values()))
        for index, candidate in fresh.items():
            with inputs.one_candidate():
                validate_candidate(run, index)
                evaluate_offline(run, index)
            reuse.save(candidate)
        for index in range(len(run.candidates)):
            gate(run, index)
    return write_report(run)


def begin(run: Run, request: Request) -> None:
    extract(run, _tuned(run, request))


def _tuned(run: Run, request: Request) -> Request:
    """With `tuning`, a request for the candidates that do best on its share."""
    if request.study.tuning and not (request.split or run.snapshot_file.exists()):
        with step(run, "Choosing candidates on the tuning share"):
            tuned = _try_out(Run(run.folder / "tuning"), request)
            return with_the_best(request, tuned)
    return request


def _try_out(run: Run, request: Request) -> Decision:
    split = Split(users="tuning") if request.study.tuning else None
    decision = judge(run, request.model_copy(update={"split": split, "dag_id": None}))
    remember_trials(run)
    return decision
