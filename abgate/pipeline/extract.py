"""Freezes the study and every input that it names."""

from datetime import timedelta
from pathlib import Path

from abgate.gate.evidence import Snapshot
from abgate.pipeline.engines import open_engine
from abgate.pipeline.looks import count_looks
from abgate.pipeline.run import Run
from abgate.pipeline.scoring import score_log
from abgate.pipeline.tracking import step
from abgate.sources.frozen import FrozenFile
from abgate.sources.paths import Bounds
from abgate.sources.snapshot import freeze_source
from abgate.sources.store import freeze_file, local
from abgate.sources.versions import model_files, version_of
from abgate.study.model import Candidate
from abgate.study.policies import CallablePolicy, PolicySpec
from abgate.study.request import Request
from abgate.study.tables import Source
from evaluation.engines.base import Engine

Files = dict[str, list[FrozenFile]]


def extract(run: Run, request: Request) -> None:
    with step(run, "Freezing the inputs"), open_engine(request.study) as engine:
        if run.snapshot_file.exists():
            return
        run.request_file.write(request)
        run.snapshot = snapshot = Snapshot(files=_freeze_shared(engine, request), versions=[])
        for role, policy in _shared_policies(request).items():
            if isinstance(policy, CallablePolicy):
                model = _freeze_model(policy, request.study_path.parent)
                snapshot.files |= {f"{role}/{part}": files for part, files in model.items()}
                snapshot.files[role] = score_log(run, policy, model.get("artifact", []))
        for index, name in enumerate(request.candidates):
            candidate = request.study.candidates[name]
            own = _freeze_candidate(engine, candidate, request.study_path.parent, _bounds(request))
            hashes = {role: [file.sha256 for file in frozen] for role, frozen in own.items()}
            snapshot.versions.append(version_of(candidate, hashes))
            snapshot.files |= {f"candidates/{index}/{role}": files for role, files in own.items()}
            if isinstance(candidate.policy, CallablePolicy) and request.study.logs:
                snapshot.files[f"candidates/{index}/policy"] = score_log(
                    run, candidate.policy, own.get("artifact", [])
                )
        snapshot.looks = count_looks(run)
        run.snapshot_file.write(snapshot)


def _bounds(request: Request) -> Bounds | None:
    """The window, and after it as long as an event may still be credited."""
    logs = request.study.logs
    if logs is None or logs.window is None:
        return None
    since, until = logs.window.bounds(request.as_of)
    return since, until + max((events.wait for events in logs.events.values()), default=timedelta())


def _shared_policies(request: Request) -> dict[str, PolicySpec]:
    """A check of the log alone needs no control."""
    policies = request.study.shared_policies()
    return {
        role: p for role, p in policies.items() if request.candidates or role != "baseline/policy"
    }


def _freeze_shared(engine: Engine, request: Request) -> Files:
    study, folder, bounds = request.study, request.study_path.parent, _bounds(request)
    sources: dict[str, object] = {"logs": study.logs, **_shared_policies(request)}
    if study.logs:
        sources["eligible"] = study.logs.eligible
        sources |= {f"events/{metric}": events for metric, events in study.logs.events.items()}
    if request.candidates:
        sources |= {"ratings": study.ratings, "items": study.items}
        sources |= {f"baseline/{role}": source for role, source in study.baseline.sources().items()}
    # Only the log's day folders are skipped: the last event tells how complete the events are.
    return {
        role: freeze_source(
            engine, source, folder, role, bounds if role == "logs" or source.query else None
        )
        for role, source in sources.items()
        if isinstance(source, Source)
    }


def _freeze_candidate(
    engine: Engine, candidate: Candidate, folder: Path, bounds: Bounds | None
) -> Files:
    """All of its files are read whatever the window, since together they are its version."""
    files = {
        role: freeze_source(engine, source, folder, role, bounds if source.query else None)
        for role, source in candidate.sources().items()
    }
    return files | _freeze_model(candidate.policy, folder)


def _freeze_model(policy: PolicySpec | None, folder: Path) -> Files:
    return {part: [freeze_file(local(file))] for part, file in model_files(policy, folder).items()}
