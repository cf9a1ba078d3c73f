"""Hands an email to the mail server of an Airflow SMTP connection."""

import smtplib
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import parseaddr
from typing import Any

from abgate.ledger import outbox
from abgate.notify.errors import Undeliverable

NO_SENDER = "abgate@localhost"


def send_email(message: outbox.Message) -> None:
    """The sender is the connection's at this moment, so that mending it frees what waits."""
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    settings = message.settings
    with SmtpHook(settings["connection"]) as hook:
        sender = hook.from_email or NO_SENDER
        # The hook connects, starts TLS and logs in, but can itself send no text part or image.
        client: Any = hook._smtp_client
        try:
            body = _from(sender, settings["sender"], message.body)
            refused = client.sendmail(parseaddr(sender)[1], settings["to"], body)
        except smtplib.SMTPRecipientsRefused as error:
            refused = error.recipients
    if later := [address for address, (code, _) in refused.items() if code < 500]:
        outbox.amend(message.key, settings | {"to": later})
        raise ConnectionError(f"The server refused {', '.join(later)} for now.")
    if refused:
        raise Undeliverable(f"The server refused {', '.join(refused)}.")


def _from(sender: str, queued: str, body: bytes) -> bytes:
    def header(address: str) -> bytes:
        (holder := EmailMessage())["From"] = address
        return b"\r\n" + SMTP.clone(max_line_length=998).fold_binary("From", holder["From"])

    return body.replace(header(queued), header(sender), 1)
