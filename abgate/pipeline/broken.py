"""Tells a team once that its study no longer loads, whether or not it has a run due."""

from collections.abc import Iterable
from datetime import UTC, datetime

from abgate import home
from abgate.ledger.status import format_time
from abgate.ledger.topic_status import record_status, status_history
from abgate.notify.message import Alert
from abgate.notify.send import send_alert
from abgate.study.folder import Served
from abgate.study.request import run_id


def alert_broken(studies: Iterable[Served]) -> None:
    for served in studies:
        name, now, problem = served.study.name, datetime.now(UTC), served.problem or ""
        history = status_history([name], "study file")
        if problem == (history[-1].state if history else ""):
            continue
        key = run_id(now, name, "study file", now.isoformat())
        if problem:
            alert = Alert(
                key="broken",
                headline=f"{name}: the study cannot be read",
                intro=[
                    problem,
                    "Its runs fail until it is fixed. Open reviews still take answers.",
                ],
                footer=f"Seen at {format_time(now)}.",
            )
            send_alert(home.runs() / key, served.study.alerts, "failure", alert)
        record_status(key, name, "study file", now, problem)
