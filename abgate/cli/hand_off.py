"""Hands a decision to a CI job or a pull request, as an exit code, files and MLflow runs."""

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

_FILES = ("report.html", "decision.json", "summary.md", "launch-[0-9]*.json")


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
            files = {
                "report.html": decision.report_page() or "",
                "decision.json": decision.model_dump_json(indent=2),
                "summary.md": markdown_summary(decision),
            }
            for name, content in (files | {m.name: m.read_text() for m in manifests}).items():
                write_atomically(self.output / name, content)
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
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in (file for pattern in _FILES for file in list(folder.glob(pattern))):
            file.unlink()
    except OSError as error:
        raise DataError(
            f"Cannot write to --output {folder}: {error.strerror}. Name a folder."
        ) from None
