"""A run's folder. Each step reads earlier steps' files from it and writes its own."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel

from abgate.files import write_atomically
from abgate.gate.decision import CandidateDecision, Decision, Look
from abgate.gate.evidence import (
    Checked,
    OfflineEvidence,
    OffPolicyEvidence,
    SharedChecks,
    Sketches,
    Snapshot,
)
from abgate.study.methods import Methods
from abgate.study.model import Study
from abgate.study.request import Request
from evaluation.settings import STORED, Candidate

M = TypeVar("M", bound=BaseModel)


class Failure(BaseModel):
    step: str
    message: str
    bad_input: bool
    at: datetime | None = None


@dataclass(frozen=True)
class Document(Generic[M]):
    path: Path
    kind: type[M]

    def exists(self) -> bool:
        return self.path.exists()

    def read(self) -> M:
        return self.kind.model_validate_json(self.path.read_bytes(), context=STORED)

    def write(self, content: M) -> None:
        write_atomically(self.path, content.model_dump_json(indent=1))


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.report = folder, folder / "report.html"
        self.expectations = folder / "expectations"
        self.bad_rows = folder / "bad_rows.jsonl"
        self.request_file = Document(folder / "request.json", Request)
        self.snapshot_file = Document(folder / "snapshot.json", Snapshot)
        self.sketches = Document(folder / "footprints.json", Sketches)
        self.checks = Document(folder / "checks.json", SharedChecks)
        self.decision = Document(folder / "decision.json", Decision)
        self.failure = Document(folder / "failure.json", Failure)

    @cached_property
    def request(self) -> Request:
        return self.request_file.read()

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.snapshot_file.read()

    @property
    def study(self) -> Study:
        return self.request.study

    @cached_property
    def methods(self) -> Methods:
        return Methods.of(self.study, self.request.study_path.parent)

    def candidate(self, index: int) -> "CandidateRun":
        return CandidateRun(self, index)

    @property
    def candidates(self) -> list["CandidateRun"]:
        return list(map(self.candidate, range(len(self.request.candidates))))


class CandidateRun:
    """One candidate's part of a run. `role` begins the names of its frozen files."""

    def __init__(self, run: Run, index: int) -> None:
        self._run, self._index, self.role = run, index, f"candidates/{index}"
        self.name, self.suite = run.request.candidates[index], f"candidate-{index + 1}"
        self.spec: Candidate = run.study.candidates[self.name]
        self.folder = folder = run.folder / self.role
        self.checks = Document(folder / "checks.json", Checked)
        self.off_policy = Document(folder / "off_policy.json", OffPolicyEvidence)
        self.observations = folder / "observations.json"
        self.offline = Document(folder / "offline.json", OfflineEvidence)
        self.totals, self.per_user = folder / "totals.parquet", folder / "per_user.parquet"
        self.verdict = Document(folder / "verdict.json", CandidateDecision)

    @property
    def version(self) -> str:
        return self._run.snapshot.versions[self._index]

    @property
    def look(self) -> Look:
        return self._run.snapshot.looks[self._index]

    @property
    def alpha(self) -> float:
        # The first release stored no share.
        least = 1 / self._run.study.gate.looks if self._run.study.is_sequential else 1.0
        return self._alpha(self.look.share or least)

    @property
    def next_alpha(self) -> float:
        return self._alpha(self.look.next_share) if self.look.next_share else self.alpha

    def _alpha(self, share: float) -> float:
        request = self._run.request
        among = len(request.contenders) + (self.look.rivals if request.dag_id else 0)
        return request.study.gate.alpha * share / among
