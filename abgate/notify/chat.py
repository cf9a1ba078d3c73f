"""Posts an alert to Slack, Teams or another chat, through Apprise."""

import json
import logging

from abgate.connections import find_connection
from abgate.ledger.outbox import Message


def send_chat(message: Message) -> None:
    """Post a queued message to the chat whose secret address is the connection's password."""
    import apprise

    # Its warnings quote the address.
    logging.getLogger("apprise").disabled = True
    name, chats = message.settings["connection"], apprise.Apprise()
    connection = find_connection(name)
    if connection is None or not chats.add(connection.password or ""):
        raise LookupError(f"Airflow needs a connection {name} whose password is a webhook address.")
    if not chats.notify(**json.loads(message.body), body_format=apprise.NotifyFormat.TEXT):
        raise ConnectionError(f"The chat of the connection {name} did not take the message.")
