"""Composes alerts, and delivers them and webhooks through the ledger's outbox."""
