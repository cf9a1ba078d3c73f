"""Saves an alert beside its run, queues it and tries to send it."""

from collections.abc import Sequence

from abgate.alerts.delivery import deliver, find_connection
from abgate.alerts.message import Alert, compose
from abgate.files import write_atomically
from abgate.ledger import outbox
from abgate.run import Run


def send_alert(run: Run, alert: Alert, recipients: Sequence[str], connection_name: str) -> str:
    """Returns a sentence on what became of it. A mail server that is down raises nothing."""
    connection = find_connection(connection_name) if recipients else None
    sender = (connection and connection.extra_dejson.get("from_email")) or "abgate@localhost"
    body = compose(alert, run.folder.name, recipients, sender).as_bytes()
    saved = run.folder / f"{alert.key}.eml"
    write_atomically(saved, body)
    if not recipients:
        return f"The study names no recipient in `alerts`, so the alert is only saved: {saved}"
    if connection is None:
        return f"Airflow has no connection {connection_name}, so the alert is only saved: {saved}"
    key = f"{run.folder.name}/{alert.key}"
    outbox.enqueue(outbox.Message(key, "email", connection_name, body))
    if error := deliver(key):
        later = " It will be tried again later." if key in outbox.waiting() else ""
        return f"The alert could not be sent ({error}).{later} It is saved: {saved}"
    return f"The alert went to {', '.join(recipients)}."
