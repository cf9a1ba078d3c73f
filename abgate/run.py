"""A run's folder. Each step reads earlier steps' files from it and writes its own."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, Field, TypeAdapter

from abgate.decision import Look, Override
from abgate.files import write_atomically
from abgate.study.model import Candidate, Study

T = TypeVar("T")


class FrozenFile(BaseModel):
    """`sha256` is of the file as given. `stored` names what steps read in the snapshot store.

    `partition` and `day` are what its folders' names say. `skipped` lines held no row.
    """

    name: str
    sha256: str
    size: int
    stored: str
    skipped: int = 0
    partition: dict[str, str] = Field(default_factory=dict)
    day: datetime | None = None


class Request(BaseModel):
    """What was asked for. `study` has the overrides applied.

    `as_of` is the moment that the log's window is counted back from. With no `candidates`, only
    the log is checked.
    """

    format: Literal[1] = 1
    id: str
    study_path: Path
    study: Study
    candidates: list[str]
    as_of: datetime
    dag_id: str | None = None
    dag_run_id: str | None = None
    scheduled: bool = False
    triggered_by: str | None = None
    overrides: list[Override] = Field(default_factory=list)
    review_requested: bool = False
    base_url: str | None = None

    @property
    def link(self) -> str | None:
        """The decision's page, where Airflow runs as a service."""
        return self.base_url and f"{self.base_url}/abgate/decisions/{self.id}"

    @property
    def run_link(self) -> str | None:
        run = quote(self.dag_run_id or "", safe="")
        return self.base_url and f"{self.base_url}/dags/{self.dag_id}/runs/{run}"

    @property
    def needs_review(self) -> bool:
        loosened = any(override.loosens for override in self.overrides)
        return self.study.review.required or self.review_requested or loosened


class Snapshot(BaseModel):
    """Frozen files by role, such as "logs" or "candidates/0/policy", and candidates' versions."""

    files: dict[str, list[FrozenFile]]
    versions: list[str]
    looks: list[Look] = Field(default_factory=list)


def run_id(as_of: datetime, *identity: str) -> str:
    """The same identity gives the same id, so a retried task finds its own work."""
    digest = hashlib.sha256("\0".join(identity).encode()).hexdigest()
    return f"{as_of.astimezone(UTC):%Y%m%d-%H%M%S}-{digest[:8]}"


@dataclass
class Run:
    folder: Path
    open_inputs: Any = field(default=None, compare=False, repr=False)

    @cached_property
    def request(self) -> Request:
        return self.read("request", Request)

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.read("snapshot", Snapshot)

    @property
    def study(self) -> Study:
        return self.request.study

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def candidate(self, index: int) -> Candidate:
        return self.study.candidates[self.request.candidates[index]]

    def alpha(self, index: int) -> float:
        return self.study.alpha(self.snapshot.looks[index].number)

    def has(self, name: str) -> bool:
        return self._file(name).exists()

    def read(self, name: str, kind: type[T]) -> T:
        return TypeAdapter(kind).validate_json(self._file(name).read_bytes())

    def write(self, name: str, content: object) -> None:
        write_atomically(self._file(name), TypeAdapter(type(content)).dump_json(content, indent=1))

    def _file(self, name: str) -> Path:
        return self.folder / f"{name}.json"
