"""Sends what waits in the outbox through Airflow's connections."""

import logging
import smtplib
from email import message_from_bytes, policy
from typing import Any

from abgate.ledger import outbox

log = logging.getLogger(__name__)


class Undeliverable(Exception):
    """Trying again cannot help."""


def find_connection(name: str) -> Any:
    """Airflow's connection of that name, or None."""
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        return Connection.get(name)
    except AirflowNotFoundException:
        return None


def deliver(key: str) -> str | None:
    """Send one message if it is still unsent. Returns the error; the message then stays queued."""
    if (message := outbox.claim(key)) is None:
        return None
    try:
        _send_email(message)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        log.warning("Could not deliver %s: %s", key, cause)
        outbox.release(key, cause, retry=not isinstance(error, Undeliverable))
        return cause
    outbox.release(key, None, retry=False)
    return None


def _send_email(message: outbox.Message) -> None:
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    email = message_from_bytes(message.body, policy=policy.SMTP)
    with SmtpHook(message.connection) as hook:
        # The hook connects, starts TLS and logs in, but can itself send no text part or image.
        client: Any = hook._smtp_client
        try:
            refused = client.send_message(email)
        except smtplib.SMTPRecipientsRefused as error:
            if all(code >= 500 for code, _ in error.recipients.values()):
                raise Undeliverable(f"The server refused {', '.join(error.recipients)}.") from None
            raise
    if refused:
        raise Undeliverable(f"The server took it for the others, but not {', '.join(refused)}.")
