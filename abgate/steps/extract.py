"""Freezes the study and every input that it names."""

from abgate.run import FrozenFile, Request, Run, Snapshot
from abgate.sources.snapshot import freeze_source
from abgate.sources.versions import version_of
from abgate.steps.tracking import step


def extract(run: Run, request: Request) -> None:
    with step(run, "Freezing the inputs"):
        if run.has("snapshot"):
            return
        run.write("request", request)
        study, folder = request.study, request.study_path.parent
        shared = {role: getattr(study, role) for role in ("logs", "logging_policy", "ratings")}
        shared |= {f"baseline/{role}": source for role, source in study.baseline.sources().items()}
        files = {role: freeze_source(source, folder) for role, source in shared.items() if source}
        versions = []
        for index, name in enumerate(request.candidates):
            candidate = study.candidates[name]
            own: dict[str, list[FrozenFile]] = {
                role: freeze_source(source, folder) for role, source in candidate.sources().items()
            }
            hashes = {role: [file.sha256 for file in frozen] for role, frozen in own.items()}
            versions.append(version_of(candidate, hashes))
            files |= {f"candidates/{index}/{role}": frozen for role, frozen in own.items()}
        run.write("snapshot", Snapshot(files=files, versions=versions))
