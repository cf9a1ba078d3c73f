"""The ledger's tables as they are now. A change here needs a migration."""

from datetime import UTC, datetime

import sqlalchemy as sa

metadata = sa.MetaData()


class UtcTime(sa.TypeDecorator[datetime]):
    """A time stored as UTC without a zone, since SQLite keeps none."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


decisions = sa.Table(
    "abgate_decisions",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("study", sa.Text, nullable=False, index=True),
    sa.Column("dag_id", sa.Text, nullable=False),
    sa.Column("dag_run_id", sa.Text, nullable=False),
    sa.Column("as_of", UtcTime, nullable=False),
    sa.Column("recorded_at", UtcTime, nullable=False),
    sa.Column("request", sa.JSON, nullable=False),
    sa.Column("inputs", sa.JSON, nullable=False),
    sa.Column("evidence", sa.JSON, nullable=False),
)

verdicts = sa.Table(
    "abgate_verdicts",
    metadata,
    sa.Column("decision_id", sa.Text, sa.ForeignKey(decisions.c.id), primary_key=True),
    sa.Column("candidate", sa.Text, primary_key=True),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("verdict", sa.Text, nullable=False),
    sa.Column("estimated", sa.Boolean, nullable=False),
    sa.Column("needs_review", sa.Boolean, nullable=False),
    sa.Column("expires_at", UtcTime, nullable=False),
    sa.Column("lift", sa.Double),
    sa.Column("lower", sa.Double),
    sa.Column("upper", sa.Double),
    sa.Column("ess", sa.Double),
    sa.Column("mean_weight", sa.Double),
)

# Reviews, launches and outcomes. An event with a `once` key cannot be appended twice.
events = sa.Table(
    "abgate_events",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("decision_id", sa.Text, sa.ForeignKey(decisions.c.id), nullable=False, index=True),
    sa.Column("candidate", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("at", UtcTime, nullable=False),
    sa.Column("actor", sa.Text),
    sa.Column("detail", sa.JSON, nullable=False),
    sa.Column("once", sa.Text, unique=True),
)

# A study's status at each run: the last alert, the log's health, the tries of a candidate.
topic_statuses = sa.Table(
    "abgate_news",
    metadata,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("study", sa.Text, nullable=False, index=True),
    sa.Column("topic", sa.Text, nullable=False),
    sa.Column("at", UtcTime, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("detail", sa.JSON, nullable=False),
    sa.UniqueConstraint("run_id", "topic", "state"),
)

# A queue and not a record: the only table whose rows change.
outbox = sa.Table(
    "abgate_outbox",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("settings", sa.JSON, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("claimed_until", UtcTime, nullable=False),
    sa.Column("closed_at", UtcTime),
    sa.Column("error", sa.Text),
)
