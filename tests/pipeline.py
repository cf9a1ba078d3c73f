"""The DAG's steps in a plain loop, for tests of what happens after a decision is recorded.

The benchmarks use it too, so it has types.
"""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from abgate import home
from abgate.pipeline.local import judge
from abgate.pipeline.record import record
from abgate.pipeline.run import Run
from abgate.study.load import load_study
from abgate.study.overrides import apply_overrides
from abgate.study.request import Request, run_id


def recorded_run(
    path: Path, as_of: datetime | None = None, conf: dict[str, Any] | None = None, **request: Any
) -> Run:
    as_of, name = as_of or datetime.now(UTC), uuid4().hex
    study, candidates, overrides = apply_overrides(load_study(path), conf or {}, as_of)
    run = Run(home.runs() / run_id(as_of, name))
    judge(
        run,
        Request(
            id=run.folder.name,
            study_path=path,
            study=study,
            candidates=candidates,
            as_of=as_of,
            overrides=overrides,
            dag_id="dag",
            dag_run_id=name,
            **request,
        ),
    )
    record(run)
    return run
