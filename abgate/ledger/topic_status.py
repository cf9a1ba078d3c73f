"""Records a study's status on a topic at each run, so that only a change is alerted."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from abgate.ledger.database import insert_once, transaction
from abgate.ledger.schema import topic_statuses as table

# Reviews and tries have a topic for each candidate, which is named after it.
StudyTopic = Literal["gate", "health", "failure", "study file"]


def record_status(
    run_id: str,
    study: str,
    topic: str,
    at: datetime,
    state: str,
    detail: Mapping[str, Any] | None = None,
) -> str | None:
    """Append a topic's state and return the one before it. A retry gets the same answer.

    A state that is dated before the newest one is returned itself, so that it is no change.
    """
    row = {"run_id": run_id, "study": study, "topic": topic, "state": state}
    own = sa.select(table.c.number).filter_by(**row).scalar_subquery()
    known = sa.select(table).filter_by(study=study, topic=topic).where(table.c.number < own)
    with transaction() as connection:
        insert_once(connection, table, {**row, "at": at, "detail": detail or {}})
        newest_first = known.order_by(table.c.at.desc(), table.c.number.desc())
        last = connection.execute(newest_first.limit(1)).first()
    return None if last is None else state if last.at > at else last.state


def status_history(studies: Collection[str], topic: StudyTopic) -> list[sa.Row[Any]]:
    """Return the last row that each run recorded on a topic, oldest first."""
    query = sa.select(table).where(table.c.study.in_(studies), table.c.topic == topic)
    with transaction() as connection:
        rows = connection.execute(query.order_by(table.c.at, table.c.number))
        return list({row.run_id: row for row in rows}.values())
