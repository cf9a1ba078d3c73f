"""Appends and reads the reviews, launches and outcomes that follow a recorded verdict."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa

from abgate.ledger.database import insert_once, transaction
from abgate.ledger.schema import events

Kind = Literal[
    "review requested",
    "review cancelled",
    "review",
    "answer ignored",
    "launch",
    "launch refused",
    "delivered",
    "outcome",
    "outcome withdrawn",
]

# The first of each of these stands: clearing a task and answering again changes nothing.
_ONCE: tuple[Kind, ...] = ("review", "launch", "delivered")


@dataclass(frozen=True)
class Event:
    decision_id: str
    candidate: str
    kind: Kind
    at: datetime
    actor: str | None
    detail: Mapping[str, Any]


EVENT_COLUMNS = [events.c[field.name] for field in fields(Event)]


def append_event(
    decision_id: str,
    candidate: str,
    kind: Kind,
    detail: Mapping[str, Any],
    actor: str | None = None,
) -> bool:
    """Append an event. Return False if its kind may happen only once and already has."""
    event = Event(decision_id, candidate, kind, datetime.now(UTC), actor, detail)
    once = f"{decision_id}/{kind}/{candidate}" if kind in _ONCE else None
    with transaction() as connection:
        return insert_once(connection, events, {**vars(event), "once": once})


def events_of(decision_ids: Collection[str] | sa.Select[Any]) -> list[Event]:
    """Return the events of these decisions, oldest first."""
    query = sa.select(*EVENT_COLUMNS).where(events.c.decision_id.in_(decision_ids))
    with transaction() as connection:
        return [Event(*row) for row in connection.execute(query.order_by(events.c.number))]
