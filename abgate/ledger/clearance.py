"""Answers a deploy pipeline: may this version of this candidate launch?"""

from typing import NamedTuple

from abgate.ledger.decisions import record_of
from abgate.ledger.status import format_time
from abgate.ledger.verdicts import find_statuses
from abgate.sources.store import content_hash, local
from abgate.sources.versions import present_version
from abgate.study.load import load_study
from evaluation.errors import DataError


class Clearance(NamedTuple):
    cleared: bool
    reason: str


class _Changed(Exception):
    """The candidate is no longer the one that was judged."""


def check_clearance(study: str, candidate: str, version: str | None = None) -> Clearance:
    """Say whether a version of a candidate may launch: by default, the one in the study's file."""
    statuses = find_statuses([study], candidate=candidate)
    if not statuses:
        return Clearance(
            False, f"no decision is recorded for {candidate!r} in a study named {study!r}"
        )
    latest = statuses[0]
    if latest.obstacle:
        return Clearance(False, f"in decision {latest.decision_id}, {latest.obstacle}")
    try:
        present = _version_now(latest.decision_id, candidate) if version is None else version
    except _Changed as error:
        return Clearance(False, str(error))
    except DataError as error:
        return Clearance(
            False, f"its present version is unknown, so give --version. {error}".rstrip(".")
        )
    if present != latest.version:
        return Clearance(
            False,
            f"decision {latest.decision_id} is for version {latest.version}, "
            f"but the present version is {present}",
        )
    return Clearance(
        True,
        f"decision {latest.decision_id} clears version {latest.version} "
        f"until {format_time(latest.expires_at)}"
        + (", on estimated propensities" if latest.estimated else "")
        + (f". It {latest.description}" if latest.last("launch", "launch refused") else ""),
    )


def _version_now(decision_id: str, candidate: str) -> str:
    record = record_of(decision_id)
    path = record.request.study_path
    study = load_study(path)
    if study.name != record.decision.study or candidate not in study.candidates:
        raise DataError(f"{path} no longer has this candidate.")
    # A model's version has only its own file, but what it imported decides as much.
    role = f"candidates/{record.request.candidates.index(candidate)}/imports"
    for file in () if study.candidates[candidate].version else record.snapshot.files.get(role, ()):
        if content_hash(local(path.parent / file.name)) != file.sha256:
            raise _Changed(f"its model imports {file.name}, which changed after {decision_id}")
    return present_version(study.candidates[candidate], path.parent)
