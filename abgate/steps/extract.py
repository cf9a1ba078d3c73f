"""Freezes the study and every input that it names."""

from abgate.run import FrozenFile, Request, Run, Snapshot
from abgate.sources.scoring import score_log
from abgate.sources.snapshot import freeze_file, freeze_source
from abgate.sources.versions import model_files, version_of
from abgate.steps.looks import count_look
from abgate.steps.tracking import step
from abgate.study.tables import CallablePolicy, Source


def extract(run: Run, request: Request) -> None:
    with step(run, "Freezing the inputs"):
        if run.has("snapshot"):
            return
        run.write("request", request)
        study, folder = request.study, request.study_path.parent
        shared: dict[str, Source | None] = {
            "logs": study.logs,
            "logging_policy": study.logging_policy,
        }
        shared["scores"] = study.logs.scores if study.logs else None
        if request.candidates:
            shared["ratings"] = study.ratings if isinstance(study.ratings, Source) else None
            shared["items"] = study.items
            shared |= {f"baseline/{role}": s for role, s in study.baseline.sources().items()}
        files = {role: freeze_source(source, folder) for role, source in shared.items() if source}
        versions = []
        for index, name in enumerate(request.candidates):
            candidate = study.candidates[name]
            own: dict[str, list[FrozenFile]] = {
                role: freeze_source(source, folder) for role, source in candidate.sources().items()
            }
            for role, file in model_files(candidate, folder).items():
                own[role] = [freeze_file(file, file.name)]
            hashes = {role: [file.sha256 for file in frozen] for role, frozen in own.items()}
            versions.append(version_of(candidate, hashes))
            files |= {f"candidates/{index}/{role}": frozen for role, frozen in own.items()}
        run.snapshot = Snapshot(files=files, versions=versions)
        for index in range(len(request.candidates)):
            run.snapshot.looks.append(count_look(run, index))
            if isinstance(policy := run.candidate(index).policy, CallablePolicy) and study.logs:
                run.snapshot.files[f"candidates/{index}/policy"] = [score_log(run, index, policy)]
        run.write("snapshot", run.snapshot)
