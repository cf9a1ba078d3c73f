"""The pipeline's steps in a plain loop, for tuning a candidate without Airflow."""

import os
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from abgate import home
from abgate.decision import Decision
from abgate.run import Request, Run, run_id
from abgate.steps.extract import extract
from abgate.steps.gate import gate
from abgate.steps.measure import evaluate_off_policy, evaluate_offline
from abgate.steps.report import write_report
from abgate.steps.validate import validate_candidate, validate_data
from abgate.study.load import load_study


def evaluate_study(path: str | os.PathLike[str]) -> Decision:
    study, now = load_study(Path(path)), datetime.now(UTC)
    request = Request(
        id=run_id(now, uuid4().hex),
        study_path=Path(path).absolute(),
        study=study,
        candidates=list(study.candidates),
        as_of=now,
    )
    return judge(Run(home.evaluations() / request.id), request)


def judge(run: Run, request: Request) -> Decision:
    extract(run, request)
    validate_data(run)
    for index in range(len(request.candidates)):
        for candidate_step in (validate_candidate, evaluate_off_policy, evaluate_offline, gate):
            candidate_step(run, index)
    return write_report(run)
