"""Counts how often a candidate has been tried, since every try is another chance to be lucky."""

import hashlib
import json
from operator import attrgetter

from abgate.gate.decision import Look
from abgate.ledger import news
from abgate.ledger.database import ledger_exists
from abgate.pipeline.run import Run


def count_looks(run: Run) -> list[Look]:
    return [_count_look(run, index) for index in range(len(run.request.candidates))]


def _count_look(run: Run, index: int) -> Look:
    """A DAG run adds its look to the ledger. A trial evaluation only reads what it would be.

    The same version on the same data gives the same answer, so it is not a new look.
    """
    request, snapshot = run.request, run.snapshot
    logs = request.study.logs
    window = logs.window if logs else None
    data = {
        role: sorted(file.sha256 for file in snapshot.files.get(role, ()))
        for role in ("logs", "ratings")
    }
    where = [logs.where] if logs and logs.where else []
    seen = json.dumps([data, str(window and window.bounds(request.as_of)), *where])
    version, topic = snapshot.versions[index], f"look at {request.candidates[index]}"
    state = json.dumps([version, hashlib.sha256(seen.encode()).hexdigest()])
    if request.dag_id:
        news.note_state(request.id, request.study.name, topic, request.as_of, state)
    earlier = news.states(request.study.name, topic) if ledger_exists() else []
    tries = list(
        dict.fromkeys([*(row.state for row in sorted(earlier, key=attrgetter("number"))), state])
    )
    looks = [each for each in tries if json.loads(each)[0] == version]
    return Look(number=looks.index(state) + 1, tries=len(tries))
