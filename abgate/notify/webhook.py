"""Posts a launch manifest, signed, to the address of an Airflow connection."""

import hmac
import json
import time
from typing import Any

import httpx

from abgate.connections import find_connection
from abgate.ledger.clearance import check_clearance
from abgate.ledger.events import append_event
from abgate.ledger.outbox import Message
from abgate.notify.errors import Undeliverable

_PAUSES_SECONDS = (0, 1, 4)


def send_webhook(message: Message) -> None:
    manifest = json.loads(message.body)
    # A delivery may come days late, and must not launch what has been withdrawn meanwhile.
    cleared, reason = check_clearance(manifest["study"], manifest["candidate"], manifest["version"])
    where = manifest["decision"], manifest["candidate"]
    if not cleared:
        why = f"its clearance ended before the webhook answered: {reason}"
        append_event(*where, "launch refused", {"why": why})
        raise Undeliverable(f"The launch is no longer cleared: {reason}.")
    name = message.settings["connection"]
    connection = find_connection(name)
    if connection is None or not connection.password:
        raise LookupError(
            f"Airflow needs a connection {name} whose password is the signing secret."
        )
    for pause in _PAUSES_SECONDS:
        time.sleep(pause)
        problem = _post(connection, message, manifest["id"])
        if problem is None:
            append_event(*where, "delivered", {})
            return
    raise ConnectionError(f"The webhook {name} {problem}.")


def _post(connection: Any, message: Message, key: str) -> str | None:
    """What went wrong, in words that leave out the address, since it may hold a token."""
    moment = str(int(time.time()))
    signed = moment.encode() + b"." + message.body
    digest = hmac.new(connection.password.encode(), signed, "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": key,
        "Abgate-Timestamp": moment,
        "Abgate-Signature": f"sha256={digest}",
    }
    try:
        # Streamed, so that a long or slow reply is never read.
        with httpx.stream(
            "POST",
            _address(connection),
            content=message.body,
            headers=headers,
            timeout=message.settings["timeout"],
        ) as response:
            return None if response.is_success else f"answered {response.status_code}"
    except httpx.HTTPError as error:
        return f"did not answer ({type(error).__name__})"


def _address(connection: Any) -> httpx.URL:
    """`host` may be a whole address. `schema` is the scheme, or else a URI's path."""
    host, schema = connection.host or "", connection.schema or ""
    scheme, path = (schema, "") if schema.lower() in ("http", "https") else ("", schema)
    if "://" not in host:
        host = f"{scheme or connection.conn_type}://{host}{f'/{path}' if path else ''}"
    address = httpx.URL(host)
    return address.copy_with(port=address.port or connection.port)
