"""Hands a decision to a CI job or a pull request, as an exit code, files and MLflow runs."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from abgate.cli.exits import ExitCode
from abgate.files import write_atomically
from abgate.gate.decision import Decision
from abgate.report.mlflow_runs import mlflow_logger
from abgate.report.summary import markdown_summary
from abgate.study.load import load_study
from evaluation.errors import DataError, choices

_FILES = ("report.html", "decision.json", "summary.md")
# Lists the files that were written with their hashes, so that no other is removed or replaced.
_RECEIPT = ".abgate-files"


@dataclass
class HandOff:
    """The options of `evaluate` and `run` that let a job act on the verdict."""

    output: Path | None = None
    required: Sequence[str] = ()
    require_all: bool = False
    detailed: bool = False
    mlflow: str | None = None

    def prepare(self, study: Path) -> None:
        """Check the options, and remove an earlier run's files so that a crash leaves no pass."""
        if self.required and self.require_all:
            raise DataError("Give --require or --require-all, but not both.")
        if self.output:
            _clear(self.output)
        self._log = mlflow_logger(self.mlflow)
        known = load_study(study).candidates if self.required else {}
        for name in self.required:
            if name not in known:
                raise DataError(f"--require: no candidate is {name!r}. {choices(name, known)}")

    def deliver(self, decision: Decision, manifests: Iterable[Path] = ()) -> None:
        """Write the decision's files to the output folder, and log it to MLflow."""
        if self.output:
            page, figures = decision.report_page() or "", decision.model_dump_json(indent=2)
            texts = zip(_FILES, (page, figures, markdown_summary(decision)), strict=True)
            files = {name: text.encode() for name, text in texts}
            _write(self.output, files | {each.name: each.read_bytes() for each in manifests})
        self._log(decision)

    def exit_code(self, decision: Decision) -> ExitCode:
        """Choose the exit code. A candidate that tuning left out counts as inconclusive."""
        judged = {name: candidate.verdict for name, candidate in decision.candidates.items()}
        verdicts = {judged.get(name, "inconclusive") for name in self.required or judged}
        needs_each = self.require_all or self.required
        if verdicts == {"pass"} if needs_each else "pass" in verdicts:
            return ExitCode.OK
        if not self.detailed:
            return ExitCode.NOT_PASSED
        if "blocked" in verdicts:
            return ExitCode.BLOCKED
        refuted = "fail" in verdicts if needs_each else verdicts == {"fail"}
        return ExitCode.NOT_PASSED if refuted else ExitCode.INCONCLUSIVE


def _clear(folder: Path) -> None:
    """Remove the files that an earlier run wrote to the folder, if they are unchanged."""
    receipt = folder / _RECEIPT
    try:
        folder.mkdir(parents=True, exist_ok=True)
        ours = receipt.read_text(errors="replace").splitlines() if receipt.exists() else []
        for file in (*(folder / name for name in _FILES), *folder.glob("launch-*.json")):
            if file.is_file() and _entry(file.name, file.read_bytes()) in ours:
                file.unlink()
        receipt.unlink(missing_ok=True)
    except OSError as error:
        raise DataError(
            f"Cannot write to --output {folder}: {error.strerror}. Name a folder."
        ) from None
    _require_free(folder, _FILES)


def _write(folder: Path, files: dict[str, bytes]) -> None:
    _require_free(folder, files)
    write_atomically(folder / _RECEIPT, "".join(f"{_entry(*each)}\n" for each in files.items()))
    for name, content in files.items():
        write_atomically(folder / name, content)


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _require_free(folder: Path, names: Iterable[str]) -> None:
    if taken := [name for name in names if (folder / name).exists()]:
        raise DataError(
            f"--output {folder} has {' and '.join(taken)}, which abgate did not write or which "
            "changed since. Name another folder, or move that away."
        )
