"""Recomputes a recorded decision from its snapshot, and compares the two."""

import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from abgate.ledger.decisions import Record, record_of
from abgate.pipeline.extract import freeze_again
from abgate.pipeline.local import judge
from abgate.pipeline.run import Run
from abgate.sources.frozen import FrozenFile
from abgate.sources.store import is_kept, is_sound
from evaluation.errors import DataError

# Wording may change between releases, so only verdicts and figures are compared.
_COMPARED = {"verdict", "version", "alpha", "lift", "coverage", "ope", "offline"}


def differences(decision_id: str) -> list[str]:
    """Recompute a recorded decision, and list each figure or verdict that differs."""
    record = record_of(decision_id)
    _require_snapshot(record)
    with TemporaryDirectory() as folder:
        run = Run(Path(folder))
        run.request_file.write(record.request)
        run.snapshot_file.write(record.snapshot)
        fresh = judge(run, record.request)
    wanted: dict[str, Any] = {"baseline": {"value", "rows"}, "candidates": {"__all__": _COMPARED}}
    then, now = (decision.model_dump(include=wanted) for decision in (record.decision, fresh))
    found = list(_compare("", then, now))
    made_by, running = record.decision.abgate_version, fresh.abgate_version
    if found and made_by != running:
        found.append(
            f"abgate {made_by} made this decision, and this is abgate {running}. A rule that was "
            "corrected between the two can give another result. The recorded one stands as it is."
        )
    return found


def _require_snapshot(record: Record) -> None:
    """Restore a decision's missing or damaged inputs from their sources, or raise DataError."""
    if not _missing_or_damaged(record):
        return
    freeze_again(record.request)
    for file in _missing_or_damaged(record):
        kept = is_kept(file.sha256) and is_kept(file.stored)
        fate = "is damaged" if kept else "has been pruned, or is in another home"
        raise DataError(f"The snapshot of {file.name} {fate}, and its source cannot restore it.")


def _missing_or_damaged(record: Record) -> list[FrozenFile]:
    files = (file for files in record.snapshot.files.values() for file in files)
    return [file for file in files if not all(map(is_sound, {file.sha256, file.stored}))]


def _compare(path: str, then: object, now: object) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in sorted(then.keys() - {"reason", "note"}):
            yield from _compare(f"{path}.{key}", then[key], now.get(key))
    elif isinstance(then, float) and isinstance(now, float):
        if not math.isclose(then, now, rel_tol=1e-9, abs_tol=1e-12):
            yield f"{path[1:]} was {then}, and is now {now}"
    elif then != now:
        yield f"{path[1:]} was {then}, and is now {now}"
