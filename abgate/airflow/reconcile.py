"""Keeps Airflow's waiting tasks and the ledger's open reviews in step.

A task cannot see or end another, so this runs in the API server, which has Airflow's database.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from airflow.models import DagModel, TaskInstance
from airflow.utils.session import create_session
from airflow.utils.state import State, TaskInstanceState
from sqlalchemy.orm import joinedload

from abgate.airflow.review import ReviewOperator, assignees
from abgate.ledger.database import ledger_exists
from abgate.ledger.decisions import find_records, record_of
from abgate.ledger.verdicts import find_status, find_statuses
from abgate.pipeline.review import cancel_review, reviewers_of
from abgate.study.request import Request

_EVERY_SECONDS = 10

log = logging.getLogger(__name__)


@contextmanager
def reconciling() -> Iterator[None]:
    """Reconcile tasks and reviews in the background until the block ends."""
    ended = threading.Event()

    def loop() -> None:
        while not ended.wait(_EVERY_SECONDS):
            try:
                if ledger_exists():
                    _update_waiting_tasks()
                    _cancel_orphaned_reviews()
            except Exception:
                log.exception("Could not hold abgate's reviews against Airflow's tasks.")

    threading.Thread(target=loop, name="abgate reviews", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _update_waiting_tasks() -> None:
    """End the wait for a review that is over, and put the others to the present reviewers."""
    waiting = sa.select(TaskInstance).filter_by(
        state=TaskInstanceState.AWAITING_INPUT, operator=ReviewOperator.__name__
    )
    with create_session() as session:
        for task in session.scalars(waiting.options(joinedload(TaskInstance.hitl_detail))).all():
            for record in find_records(dag_id=task.dag_id, dag_run_id=task.run_id):
                if record.request.review_task == task.task_id:
                    _update(task, record.request)


def _update(task: Any, request: Request) -> None:
    name = request.candidates[task.map_index]
    if not find_status(request.id, name).awaits_review:
        # The scheduler's own sweep then resumes the task, with no answer.
        task.trigger_timeout = datetime.now(UTC)
    elif task.hitl_detail:
        task.hitl_detail.assignees = assignees(reviewers_of(request))


def _cancel_orphaned_reviews() -> None:
    """Cancel a review whose task was marked as done, or whose run was failed or deleted."""
    for status in (each for each in find_statuses(latest=True) if each.awaits_review):
        request = record_of(status.decision_id).request
        state = sa.select(TaskInstance.state).filter_by(
            dag_id=status.dag_id,
            run_id=status.dag_run_id,
            task_id=request.review_task,
            map_index=request.candidates.index(status.candidate),
        )
        with create_session() as session:
            is_ours = session.get(DagModel, status.dag_id) is not None
            found = session.execute(state).first()
        if is_ours and (found is None or found.state in State.finished):
            cancel_review(status.decision_id, status.candidate)
