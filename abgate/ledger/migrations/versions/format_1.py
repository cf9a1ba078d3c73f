"""Ledger format 1."""

import itertools
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "abgate_decisions",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("study", sa.Text, nullable=False, index=True),
        *_required(sa.Text, "dag_id", "dag_run_id"),
        *_required(sa.DateTime, "as_of", "recorded_at"),
        *_required(sa.JSON, "request", "inputs", "evidence"),
    )
    op.create_table(
        "abgate_verdicts",
        sa.Column("decision_id", sa.Text, sa.ForeignKey("abgate_decisions.id"), primary_key=True),
        sa.Column("candidate", sa.Text, primary_key=True),
        *_required(sa.Text, "version", "verdict"),
        *_required(sa.Boolean, "needs_review", "estimated"),
        *_required(sa.DateTime, "expires_at"),
        *(sa.Column(name, sa.Double) for name in ("lift", "lower", "upper", "ess", "mean_weight")),
    )
    op.create_table(
        "abgate_events",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column(
            "decision_id", sa.Text, sa.ForeignKey("abgate_decisions.id"), nullable=False, index=True
        ),
        *_required(sa.Text, "candidate", "kind"),
        *_required(sa.DateTime, "at"),
        *_required(sa.JSON, "detail"),
        sa.Column("actor", sa.Text),
        sa.Column("once", sa.Text, unique=True),
    )
    op.create_table(
        "abgate_news",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("study", sa.Text, nullable=False, index=True),
        *_required(sa.Text, "run_id", "topic", "state"),
        *_required(sa.DateTime, "at"),
        *_required(sa.JSON, "detail"),
        sa.UniqueConstraint("run_id", "topic", "state"),
    )
    op.create_table(
        "abgate_outbox",
        sa.Column("key", sa.Text, primary_key=True),
        *_required(sa.Text, "channel"),
        *_required(sa.JSON, "settings"),
        *_required(sa.LargeBinary, "body"),
        *_required(sa.DateTime, "created_at", "claimed_until"),
        sa.Column("closed_at", sa.DateTime),
        sa.Column("error", sa.Text),
    )
    _make_append_only("abgate_decisions", "abgate_verdicts", "abgate_events", "abgate_news")


def _required(kind: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _make_append_only(*tables: str) -> None:
    refusal = "'The abgate ledger is append-only.'"
    if op.get_bind().dialect.name == "sqlite":
        for table, action in itertools.product(tables, ("UPDATE", "DELETE")):
            op.execute(
                f"CREATE TRIGGER {table}_no_{action} BEFORE {action} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
            )
        return
    op.execute(
        "CREATE FUNCTION abgate_refuse() RETURNS trigger LANGUAGE plpgsql "
        f"AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$"
    )
    for table in tables:
        op.execute(
            f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "EXECUTE FUNCTION abgate_refuse()"
        )
