"""Looks up Airflow connections from inside a task, and keeps their secrets out of messages."""

import re
from typing import Any


def find_connection(name: str) -> Any:
    """Look up an Airflow connection, or return None if there is none of that name."""
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        return Connection.get(name)
    except AirflowNotFoundException:
        return None


def has_secrets_backend() -> bool:
    """Whether Airflow has a secrets backend. One that is down looks like a missing connection."""
    from airflow.configuration import conf

    backends = ("secrets", "backend"), ("workers", "secrets_backend")
    return any(conf.get(*setting, fallback="") for setting in backends)


def without_secrets(text: str, url: Any) -> str:
    """Mask the password and secret options of a SQLAlchemy `url` in a driver's message."""
    secrets = [url.password] + [
        value
        for option, values in url.normalized_query.items()
        if re.search("pass|pwd|secret|token|key", option, re.IGNORECASE)
        for value in values
    ]
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
