"""What a pipeline or a pull request gets of a decision: an exit code, files and MLflow's runs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from abgate.cli import BLOCKED, NOT_PASSED, PASSED, UNPROVEN
from abgate.files import write_atomically
from abgate.gate.decision import Decision
from abgate.report.mlflow_runs import mlflow_logger
from abgate.report.summary import markdown_summary
from abgate.study.model import Study
from evaluation.errors import DataError, choices

_FILES = ("report.html", "decision.json", "summary.md", "launch-[0-9]*.json")


class HandOff:
    def __init__(
        self,
        output: Path | None = None,
        required: Sequence[str] | None = None,
        require_all: bool = False,
        detailed: bool = False,
        mlflow: str | None = None,
    ) -> None:
        """An earlier run's files go at once, so that a run that breaks does not leave its pass."""
        self._output, self._required, self._all = output, required or (), require_all
        self._detailed = detailed
        if output:
            _clear(output)
        self._log = mlflow_logger(mlflow)

    def check(self, study: Study) -> None:
        for name in self._required:
            if name not in study.candidates:
                raise DataError(
                    f"--require: no candidate is {name!r}. {choices(name, study.candidates)}"
                )

    def deliver(self, decision: Decision, manifests: Iterable[Path] = ()) -> None:
        if self._output:
            files = {
                "report.html": decision.report_page() or "",
                "decision.json": decision.model_dump_json(indent=2),
                "summary.md": markdown_summary(decision),
            }
            for name, content in (files | {m.name: m.read_text() for m in manifests}).items():
                write_atomically(self._output / name, content)
        self._log(decision)

    def exit_code(self, decision: Decision) -> int:
        """A candidate that tuning did not choose was not judged, and so is unproven."""
        judged = {name: candidate.verdict for name, candidate in decision.candidates.items()}
        verdicts = {judged.get(name, "inconclusive") for name in self._required or judged}
        needs_each = self._all or self._required
        if verdicts == {"pass"} if needs_each else "pass" in verdicts:
            return PASSED
        if not self._detailed:
            return NOT_PASSED
        if "blocked" in verdicts:
            return BLOCKED
        refuted = "fail" in verdicts if needs_each else verdicts == {"fail"}
        return NOT_PASSED if refuted else UNPROVEN


def _clear(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in (file for pattern in _FILES for file in list(folder.glob(pattern))):
            file.unlink()
    except OSError as error:
        raise DataError(
            f"Cannot write to --output {folder}: {error.strerror}. Name a folder."
        ) from None
