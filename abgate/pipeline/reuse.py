"""Lets `abgate evaluate` take the evidence that an earlier one made from the same content.

The key covers all that the evidence follows from: the inputs' hashes, the settings, the rows in the
window, alpha, abgate's own code and its libraries. Verdicts, tries and reports are always made
anew, and so is everything in a run that is recorded or reproduced.
"""

import hashlib
import sys
from contextlib import suppress
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from abgate.files import write_atomically
from abgate.hidden import OUR_PACKAGES, import_name
from abgate.pipeline.file_accounts import unread_file
from abgate.pipeline.inputs import Inputs
from abgate.pipeline.run import CandidateRun, Run
from abgate.sources.store import entry_for
from evaluation.settings import is_plugin

_LIBRARIES = (
    *("duckdb", "great_expectations", "numpy", "pandas", "pyarrow", "pyspark"),
    *("scikit-learn", "scipy"),
)


class _Saved(BaseModel):
    """A run's folder, and the hashes of some files in it."""

    folder: Path
    files: dict[str, str]


class Reuse:
    """Its methods take a candidate, or else None for the checks that all candidates share."""

    def __init__(self, run: Run, inputs: Inputs) -> None:
        self._run, self._inputs = run, inputs

    def restore(self, candidate: CandidateRun | None = None) -> bool:
        """Copy an earlier run's evidence into this one, if that is the same and is whole."""
        with suppress(OSError, ValidationError):
            if entry := self._entry(candidate):
                saved = _Saved.model_validate_json(entry.read_bytes())
                found = {name: (saved.folder / name).read_bytes() for name in saved.files}
                if {name: _digest(content) for name, content in found.items()} == saved.files:
                    for name, content in found.items():
                        write_atomically(self._run.folder / name, content, durable=False)
                    return True
        return False

    def save(self, candidate: CandidateRun | None = None) -> None:
        """Offer the evidence that has just been written to later runs."""
        run = self._run
        # The finding on bad rows names this run's own file of them.
        if (entry := self._entry(candidate)) and (candidate or not run.bad_rows.exists()):
            folders = [run.expectations / (candidate.suite if candidate else "shared")]
            folders += [candidate.folder] if candidate else []
            files = [file for folder in folders for file in folder.glob("*")]
            hashes = {
                str(file.relative_to(run.folder)): _digest(file.read_bytes())
                for file in (files if candidate else [*files, run.checks.path])
            }
            saved = _Saved(folder=run.folder, files=hashes)
            write_atomically(entry, saved.model_dump_json(), durable=False)

    def _entry(self, candidate: CandidateRun | None) -> Path | None:
        """None where no hash can vouch for the result: a plug-in's code, or the team's suite."""
        run, study = self._run, self._run.study
        methods = [study.gate.estimator, *study.offline_metrics()]
        methods += (each.name for each in study.ope.estimators or ())
        if run.request.dag_id or any(map(is_plugin, methods)):
            return None
        if candidate is None:
            return None if study.validation.suite else entry_for(self._shared_key)
        end, files = candidate.spec.training_end(run.request.as_of), self._files(candidate.role)
        own = candidate.role, candidate.name, candidate.spec.model_dump_json(), candidate.alpha
        return entry_for((self._shared_key, own, end, files))

    @cached_property
    def _shared_key(self) -> object:
        run, study, rows = self._run, self._run.study, None
        if production := self._inputs.production:
            log, window = production.log, production.given.window
            # Other candidates bear on which columns are read. With the same files and the same
            # start, the rows that each filter leaves out tell where the window ends.
            since = window and window.bounds(run.request.as_of)[0]
            rows = log.schema, log.whole.types, since, log.excluded()
        # An A/B test's checks compare all its arms.
        settings = study.model_dump_json(exclude=None if study.is_test else {"candidates"})
        return _code(), settings, run.request.split, rows, self._files(None)

    def _files(self, owner: str | None) -> list[object]:
        """The frozen and the unread files of one candidate, or those of none."""
        by_role = (*self._run.snapshot.files.items(), *unread_file(self._run).read().roles.items())
        return [
            (role, to_json(files))
            for role, files in by_role
            if (role.startswith(f"{owner}/") if owner else not role.startswith("candidates/"))
        ]


@cache
def _code() -> list[str]:
    """Python's version, the libraries', and a hash of each of our own source files."""
    found = [sys.version]
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found.append(f"{library} {version(library)}")
    for package in ("abgate", *map(import_name, OUR_PACKAGES)):
        files = Path(*sys.modules[package].__path__).rglob("*.py")
        found += (_digest(file.read_bytes()) for file in sorted(files))
    return found


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
