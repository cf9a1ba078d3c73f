"""Tells a team once that its study no longer loads, whether or not it has a run due."""

from collections.abc import Iterable
from datetime import UTC, datetime

from abgate import home
from abgate.ledger.news import STUDY_FILE, note_state, states
from abgate.notify.message import Alert
from abgate.notify.send import send_alert
from abgate.study.folder import Served
from abgate.study.request import run_id


def alert_broken(studies: Iterable[Served]) -> None:
    for served in studies:
        name, now, problem = served.study.name, datetime.now(UTC), served.problem or ""
        if problem == next((each.state for each in reversed(states([name], STUDY_FILE))), ""):
            continue
        key = run_id(now, name, STUDY_FILE, now.isoformat())
        if problem:
            alert = Alert(
                key="broken",
                headline=f"{name}: the study cannot be read",
                intro=[
                    problem,
                    "Its runs fail until it is fixed. Open reviews still take answers.",
                ],
                footer=f"Seen at {now:%Y-%m-%d %H:%M} UTC.",
            )
            send_alert(home.runs() / key, served.study.alerts, "failure", alert)
        note_state(key, name, STUDY_FILE, now, problem)
