"""Answers a deploy pipeline: is this candidate cleared, and is it still what was judged?"""

from abgate import home
from abgate.gate.evidence import Snapshot
from abgate.gate.fingerprint import Fingerprint
from abgate.ledger.clearance import Clearance, clearance_of, latest_status
from abgate.ledger.decisions import Record, record_of
from abgate.pipeline.run import Run
from abgate.sources.store import content_hash, local
from abgate.sources.versions import frozen_version, present_version
from abgate.study.load import load_study
from evaluation.errors import DataError
from evaluation.settings import CallablePolicy


def check_clearance(study: str, candidate: str, version: str | None = None) -> Clearance:
    """Say whether a candidate may launch, as it is now or else in the given version.

    A label says nothing of the content, so with a label as `version` that is checked too.
    """
    latest = latest_status(study, candidate)
    clearance = clearance_of(latest)
    if latest is None or not clearance.cleared:
        return clearance
    record = record_of(latest.decision_id)
    if version not in (None, record.request.study.candidates[candidate].version):
        return clearance_of(latest, version)
    try:
        change = _change_since(record, candidate)
    except DataError as error:
        unknown = f"its present version is unknown, so give --version with its hash. {error}"
        return Clearance(False, unknown.rstrip("."))
    if change:
        judged = f"decision {latest.decision_id} is for version {latest.version}"
        return Clearance(False, f"{judged}, but {change}")
    return clearance


def _change_since(record: Record, name: str) -> str | None:
    """Say how a candidate differs from the one in a decision, or return None if it does not."""
    request, snapshot = record.request, record.snapshot
    study, folder = load_study(request.study_path), request.study_path.parent
    if study.name != request.study.name or name not in study.candidates:
        raise DataError(f"{request.study_path} no longer has this candidate.")
    then, now = request.study.candidates[name], study.candidates[name]
    if now.version != then.version:
        return "its `version` label has changed"
    index = request.candidates.index(name)
    files = snapshot.files_of(f"candidates/{index}")
    for file in (loaded := files.get("imports", [])):
        if content_hash(local(folder / file.name)) != file.sha256:
            return f"its model loads {file.name}, which has changed"
    # Earlier releases stored no fingerprints.
    judged = (
        snapshot.fingerprints[index]
        if snapshot.fingerprints
        else Fingerprint(content=frozen_version(then, files))
    )
    # The log's window and a query's are those of the decision. Nothing is written to the folder.
    run = Run(home.evaluations() / request.id)
    run.request = request.model_copy(update={"study": study, "candidates": [name]})
    run.snapshot = Snapshot(files={"candidates/0/imports": loaded} if loaded else {}, versions=[])
    if any(source.query for source in now.sources().values()):
        from abgate.pipeline.extract import freeze_model, freeze_tables

        freeze_tables(run, "candidates/0/")
        freeze_model(run, "candidates/0", now.policy)
        content = frozen_version(now, run.snapshot.files_of("candidates/0"))
    else:
        content = present_version(now, folder, loaded)
    if content != judged.content:
        return "the present version has other files or settings"
    return _change_in_answers(run, judged) if judged.answers else None


def _change_in_answers(run: Run, judged: Fingerprint) -> str | None:
    # Imported here, since a table of probabilities is checked with no engine.
    from abgate.pipeline.extract import freeze_tables
    from abgate.pipeline.identity import answers_in_log
    from abgate.pipeline.scoring import answers_to

    policy = run.candidate(0).spec.policy
    if isinstance(policy, CallablePolicy) and judged.requests:
        folder = run.request.study_path.parent
        artifact = [folder / policy.artifact] if policy.artifact else []
        answers = answers_to(judged.requests, policy.callable, folder, artifact)
        change = "its function now answers the same requests differently"
    else:
        freeze_tables(run, "logs")
        answers = answers_in_log(run, run.candidate(0))
        change = "its column now has other values in the same rows"
    present = Fingerprint(content=judged.content, answers=answers)
    if not judged.meets(present):
        raise DataError("It no longer has a fixed answer for any request that was judged.")
    return change if judged.contradicts(present) else None
