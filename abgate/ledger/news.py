"""A topic's state at each run, so that looks are counted and the same news is not sent twice."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from abgate.ledger.database import insert_once, transaction
from abgate.ledger.schema import news

HEALTH, FAILURE, STUDY_FILE = "health", "failure", "study file"


def note_state(
    run_id: str,
    study: str,
    topic: str,
    at: datetime,
    state: str,
    detail: Mapping[str, Any] | None = None,
) -> str | None:
    """Append a topic's state and return the one before it. A retry gets the same answer.

    A state that is dated before a known one is no news, so it is returned as if it had been known.
    """
    row = {"run_id": run_id, "study": study, "topic": topic, "state": state}
    own = sa.select(news.c.number).filter_by(**row).scalar_subquery()
    known = sa.select(news).filter_by(study=study, topic=topic).where(news.c.number < own)
    with transaction() as connection:
        insert_once(connection, news, {**row, "at": at, "detail": detail or {}})
        newest_first = known.order_by(news.c.at.desc(), news.c.number.desc())
        last = connection.execute(newest_first.limit(1)).first()
    return None if last is None else state if last.at > at else last.state


def states(studies: Collection[str], topic: str) -> list[sa.Row[Any]]:
    """Each run's last, oldest first."""
    query = sa.select(news).where(news.c.study.in_(studies), news.c.topic == topic)
    with transaction() as connection:
        rows = connection.execute(query.order_by(news.c.at, news.c.number))
        return list({row.run_id: row for row in rows}.values())
