"""Alembic's entry point. `abgate.ledger.database` supplies the connection."""

from alembic import context

# Its own version table, so that the ledger can share a database with Airflow.
context.configure(context.config.attributes["connection"], version_table="abgate_version")
with context.begin_transaction():
    context.run_migrations()
