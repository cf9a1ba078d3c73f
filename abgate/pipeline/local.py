"""The pipeline's steps in a plain loop, for tuning a candidate without Airflow."""

import os
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from abgate import home
from abgate.gate.decision import Decision
from abgate.gate.evidence import Checked, SharedChecks
from abgate.pipeline.extract import extract
from abgate.pipeline.gate import gate
from abgate.pipeline.inputs import inputs_of
from abgate.pipeline.looks import remember_trials
from abgate.pipeline.measure import evaluate_off_policy, evaluate_offline
from abgate.pipeline.report import write_report
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step
from abgate.pipeline.tuning import with_the_best
from abgate.pipeline.validate import validate_candidate, validate_data
from abgate.study.load import load_study
from abgate.study.request import Request, Split, run_id


def evaluate_study(path: str | os.PathLike[str]) -> Decision:
    return _try_out(*_trial(path))


def validate_study(path: Path) -> tuple[SharedChecks, dict[str, Checked]]:
    """The checks of the shared data, and those of each candidate."""
    run, request = _trial(path)
    extract(run, request)
    own = {}
    with inputs_of(run) as inputs:
        validate_data(run)
        for index, name in enumerate(request.candidates):
            with inputs.one_candidate():
                validate_candidate(run, index)
            own[name] = run.candidate(index).checks.read()
    return run.checks.read(), own


def _trial(path: str | os.PathLike[str]) -> tuple[Run, Request]:
    study, now = load_study(Path(path)), datetime.now(UTC)
    request = Request(
        id=run_id(now, uuid4().hex),
        study_path=Path(path).absolute(),
        study=study,
        candidates=list(study.candidates),
        as_of=now,
    )
    return Run(home.evaluations() / request.id), request


def judge(run: Run, request: Request) -> Decision:
    begin(run, request)
    with inputs_of(run) as inputs:
        validate_data(run)
        for index in range(len(run.request.candidates)):
            with inputs.one_candidate():
                for each in (validate_candidate, evaluate_off_policy, evaluate_offline, gate):
                    each(run, index)
    return write_report(run)


def begin(run: Run, request: Request) -> None:
    """Freeze the inputs. With `tuning`, those of the candidates that do best on its share."""
    if request.study.tuning and not (request.split or run.snapshot_file.exists()):
        with step(run, "Choosing candidates on the tuning share"):
            tuned = _try_out(Run(run.folder / "tuning"), request)
            request = with_the_best(request, tuned)
    extract(run, request)


def _try_out(run: Run, request: Request) -> Decision:
    split = Split(users="tuning") if request.study.tuning else None
    decision = judge(run, request.model_copy(update={"split": split, "dag_id": None}))
    remember_trials(run)
    return decision
