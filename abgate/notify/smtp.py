"""Hands an email to the mail server of an Airflow SMTP connection.

The connection's settings are read by Airflow's SmtpHook, which cannot itself send a text part or
an inline image.
"""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import parseaddr
from typing import Any

from abgate.ledger import outbox

NO_SENDER = "abgate@localhost"
# Folding a long subject can add or drop a space in a name.
UNFOLDED = SMTP.clone(max_line_length=998)


def send_email(message: outbox.Message) -> None:
    """Send a queued email. It stays queued for recipients whom the server refuses for now."""
    from airflow.providers.smtp.hooks.smtp import SmtpHook

    settings = message.settings
    hook = SmtpHook(settings["connection"])
    hook.smtp_connection = hook.get_connection(settings["connection"])
    # The sender is the connection's at this moment, so that mending it frees what waits.
    sender = hook.from_email or NO_SENDER
    body = message.body.replace(_from_header(settings["sender"]), _from_header(sender), 1)
    with _logged_in(hook) as client:
        try:
            refused = client.sendmail(parseaddr(sender)[1], settings["to"], body)
        except smtplib.SMTPRecipientsRefused as error:
            refused = error.recipients
    if later := [address for address, (code, _) in refused.items() if code < 500]:
        outbox.amend(message.key, settings | {"to": later})
        raise ConnectionError(f"The server refused {', '.join(later)} for now.")
    if refused:
        raise outbox.Undeliverable(f"The server refused {', '.join(refused)}.")


@contextmanager
def _logged_in(hook: Any) -> Iterator[smtplib.SMTP]:
    context = None if hook.ssl_context == "none" else ssl.create_default_context()
    server = {"host": hook.host, "port": hook.port or 0, "timeout": hook.timeout}
    client = smtplib.SMTP_SSL(**server, context=context) if hook.use_ssl else smtplib.SMTP(**server)
    with closing(client):
        if hook.smtp_starttls:
            client.starttls(context=context)
        client.ehlo_or_helo_if_needed()
        if hook.auth_type == "oauth2":
            login = f"user={hook.smtp_user or hook.from_email}\1auth=Bearer {_token(hook)}\1\1"
            client.auth("XOAUTH2", lambda challenge=None: login)
        elif hook.smtp_user and hook.smtp_password:
            client.login(hook.smtp_user, hook.smtp_password)
        yield client


def _token(hook: Any) -> str:
    """Return the connection's OAuth 2 token, which the hook fetches as it logs in."""
    if not hook.access_token:
        with hook:
            pass
    return str(hook.access_token)


def _from_header(address: str) -> bytes:
    (holder := EmailMessage())["From"] = address
    return b"\r\n" + UNFOLDED.fold_binary("From", holder["From"])
