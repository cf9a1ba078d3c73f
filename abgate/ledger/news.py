"""A topic's state at each run, so that looks are counted and the same news is not sent twice."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from abgate.ledger.database import insert_once, transaction
from abgate.ledger.schema import news


def note_state(
    run_id: str,
    study: str,
    topic: str,
    at: datetime,
    state: str,
    detail: Mapping[str, Any] | None = None,
) -> str | None:
    """Append a topic's state and return the one before it. A retry gets the same answer."""
    row = {"run_id": run_id, "study": study, "topic": topic, "state": state}
    own = sa.select(news.c.number).filter_by(**row).scalar_subquery()
    before = sa.select(news.c.state).filter_by(study=study, topic=topic).where(news.c.number < own)
    with transaction() as connection:
        insert_once(connection, news, {**row, "at": at, "detail": detail or {}})
        last: str | None = connection.scalar(before.order_by(news.c.number.desc()).limit(1))
    return last


def states(study: str, topic: str) -> list[sa.Row[Any]]:
    """Oldest first."""
    query = sa.select(news).filter_by(study=study, topic=topic).order_by(news.c.at)
    with transaction() as connection:
        return list(connection.execute(query))
