"""Finds the run folder and the request that belong to the DAG run of the present task."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NoReturn

from airflow.configuration import conf
from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowFailException

from abgate import home, mirror
from abgate.airflow.studies import is_embedded
from abgate.pipeline.run import Run
from abgate.pipeline.tracking import step
from abgate.study.folder import Served
from abgate.study.overrides import apply_overrides
from abgate.study.request import Request, run_id
from evaluation.errors import DataError
from evaluation.settings import Window


def current_run(group: str | None = None) -> Run:
    return Run(mirror.fetch_folder(_folder(group)))


def fail_with_alert(
    served: Served, group: str | None = None, topic: Literal["gate", "health"] = "gate"
) -> NoReturn:
    """Send the failure alert, and fail: as the only leaf, success would turn the run green."""
    from abgate.pipeline.alert import alert_failure

    # Clearing a run's tasks starts it again.
    started = get_current_context()["dag_run"].start_date
    alert_failure(Run(_folder(group)), plain_request(served, group), topic, started)
    raise AirflowFailException("An earlier task failed.")


def plain_request(served: Served, group: str | None = None) -> Request:
    """Build the present run's request from the study's file, with no candidate chosen yet."""
    dag_run: Any = get_current_context()["dag_run"]
    base_url = None if is_embedded() else conf.get("api", "base_url", fallback="").rstrip("/")
    return Request(
        id=_folder(group).name,
        study_path=served.path,
        study=served.study,
        candidates=[],
        as_of=dag_run.logical_date or dag_run.run_after,
        dag_id=dag_run.dag_id,
        dag_run_id=dag_run.run_id,
        task_group=group,
        scheduled=dag_run.run_type != "manual",
        backfill=dag_run.run_type == "backfill",
        triggered_by=None if is_embedded() else dag_run.triggering_user_name,
        base_url=base_url or None,
    )


def gate_request(served: Served, group: str | None) -> Request:
    """Build the request with the trigger's overrides. Inside another DAG, those are ignored."""
    request = plain_request(served, group)
    given = {} if group else get_current_context()["dag_run"].conf or {}
    with _reading(served, group):
        study, candidates, overrides = apply_overrides(served.study, given, request.as_of)
    changes = {"study": study, "candidates": candidates, "overrides": overrides}
    return request.model_copy(
        update={**changes, "review_requested": bool(given.get("request_review"))}
    )


def health_request(served: Served) -> Request:
    """Build a health check's request. A moving window narrows to its newest complete days."""
    with _reading(served, None):
        study, logs = served.study, served.study.logs
    if logs and logs.window and not logs.window.until:
        waits = (math.ceil(events.within_hours / 24) for events in logs.events.values())
        newest = Window(days=study.health.days, lag_days=max([logs.window.lag_days, *waits]))
        study = study.model_copy(update={"logs": logs.model_copy(update={"window": newest})})
    return plain_request(Served(path=served.path, study=study))


def _folder(group: str | None = None) -> Path:
    """Locate the run's folder without fetching it, so that a home that is down is reported."""
    dag_run = get_current_context()["dag_run"]
    as_of = dag_run.logical_date or dag_run.run_after
    return home.runs() / run_id(as_of, dag_run.dag_id, dag_run.run_id, *filter(None, [group]))


@contextmanager
def _reading(served: Served, group: str | None) -> Iterator[None]:
    """Track the step that reads the study, and fail it with no retry if the study is bad."""
    try:
        with step(current_run(group), "Reading the study and its trigger"):
            if served.problem:
                raise DataError(served.problem)
            yield
    except DataError as error:
        raise AirflowFailException(str(error)) from None
