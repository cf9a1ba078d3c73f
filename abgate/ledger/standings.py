"""Finds recorded verdicts, each with what has happened to it."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from abgate.ledger.database import transaction
from abgate.ledger.events import Event, events_of
from abgate.ledger.lifecycle import Standing
from abgate.ledger.schema import decisions, events, news, verdicts


def study_dags() -> dict[str, set[str]]:
    """Every study that the ledger knows, with the DAGs that made its decisions."""
    decided = sa.select(decisions.c.study, decisions.c.dag_id).distinct()
    with transaction() as connection:
        found = {
            name: set[str]() for name in connection.scalars(sa.select(news.c.study).distinct())
        }
        for name, dag_id in connection.execute(decided):
            found.setdefault(name, set()).add(dag_id)
    return dict(sorted(found.items()))


def find_standings(studies: Collection[str] | None = None, **equal: str | bool) -> list[Standing]:
    """Newest first, optionally of some studies or with given values, such as candidate="v2"."""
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
    query = sa.select(ranked).filter_by(**equal)
    newest_first = ranked.c.as_of.desc(), ranked.c.number.desc(), ranked.c.candidate
    with transaction() as connection:
        rows = connection.execute(query.order_by(*newest_first)).all()
    history, vetoes = defaultdict(list), _vetoes()
    for event in events_of(query.with_only_columns(ranked.c.decision_id)):
        history[event.decision_id, event.candidate].append(event)
    return [
        Standing(
            **{key: value for key, value in row._asdict().items() if key != "number"},
            veto=vetoes.get((row.study, row.candidate, row.version)),
            events=history[row.decision_id, row.candidate],
        )
        for row in rows
    ]


def _vetoes() -> dict[tuple[str, str, str], Event]:
    """Each version's last answer by a person, where that is a rejection."""
    same = (
        verdicts.c.decision_id == events.c.decision_id,
        verdicts.c.candidate == events.c.candidate,
    )
    query = (
        sa.select(decisions.c.study, verdicts.c.version)
        .add_columns(*(events.c[name] for name in Event.__dataclass_fields__))
        .select_from(events.join(decisions).join(verdicts, sa.and_(*same)))
        .where(events.c.kind == "review", events.c.actor.is_not(None))
        .order_by(events.c.number)
    )
    with transaction() as connection:
        last = {(r.study, r.candidate, r.version): Event(*r[2:]) for r in connection.execute(query)}
    return {key: answer for key, answer in last.items() if not answer.detail["approved"]}
