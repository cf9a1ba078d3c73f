"""Reads recorded verdicts from the ledger, each with its events."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from abgate.ledger.database import transaction
from abgate.ledger.events import EVENT_COLUMNS, Event, events_of
from abgate.ledger.schema import decisions, events, topic_statuses, verdicts
from abgate.ledger.status import CandidateStatus


def study_dags() -> dict[str, set[str]]:
    """Map every study that the ledger knows to the DAGs that made its decisions."""
    seen = sa.select(topic_statuses.c.study).distinct()
    decided = sa.select(decisions.c.study, decisions.c.dag_id).distinct()
    with transaction() as connection:
        found = {name: set[str]() for name in connection.scalars(seen)}
        for name, dag_id in connection.execute(decided):
            found.setdefault(name, set()).add(dag_id)
    return dict(sorted(found.items()))


def find_statuses(
    studies: Collection[str] | None = None, **equal: str | bool
) -> list[CandidateStatus]:
    """Return the status of each recorded verdict, newest first.

    `equal` filters on CandidateStatus's columns, as in candidate="v2" or latest=True.
    """
    order = sa.func.row_number().over(
        partition_by=(decisions.c.study, verdicts.c.candidate),
        order_by=(decisions.c.as_of.desc(), decisions.c.number.desc()),
    )
    context = [decisions.c[name] for name in ("study", "dag_id", "dag_run_id", "as_of", "number")]
    inner = sa.select(*context, verdicts, (order == 1).label("latest")).select_from(
        verdicts.join(decisions)
    )
    if studies is not None:
        inner = inner.where(decisions.c.study.in_(studies))
    ranked = inner.subquery()
    query = sa.select(*(column for column in ranked.c if column.name != "number")).filter_by(
        **equal
    )
    newest_first = ranked.c.as_of.desc(), ranked.c.number.desc(), ranked.c.candidate
    with transaction() as connection:
        rows = connection.execute(query.order_by(*newest_first)).mappings().all()
    history, vetoes = defaultdict(list), _vetoes()
    for event in events_of(query.with_only_columns(ranked.c.decision_id)):
        history[event.decision_id, event.candidate].append(event)
    return [
        CandidateStatus(
            **row,
            veto=vetoes.get((row["study"], row["candidate"], row["version"])),
            events=history[row["decision_id"], row["candidate"]],
        )
        for row in rows
    ]


def find_status(decision_id: str, candidate: str) -> CandidateStatus:
    """Return the status of one candidate, which the decision must have."""
    [status] = find_statuses(decision_id=decision_id, candidate=candidate)
    return status


def _vetoes() -> dict[tuple[str, str, str], Event]:
    """Find the versions whose last review by a person was a rejection."""
    same = (
        verdicts.c.decision_id == events.c.decision_id,
        verdicts.c.candidate == events.c.candidate,
    )
    query = (
        sa.select(decisions.c.study, verdicts.c.version)
        .add_columns(*EVENT_COLUMNS)
        .select_from(events.join(decisions).join(verdicts, sa.and_(*same)))
        .where(events.c.kind == "review", events.c.actor.is_not(None))
        .order_by(events.c.number)
    )
    with transaction() as connection:
        last = {(r.study, r.candidate, r.version): Event(*r[2:]) for r in connection.execute(query)}
    return {key: answer for key, answer in last.items() if not answer.detail["approved"]}
