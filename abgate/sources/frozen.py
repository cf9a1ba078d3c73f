"""The record that a run keeps of each input file."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field


class LineKind(StrEnum):
    """What a line of a text file held. The values are stored, and follow a count in the report."""

    DATA = "with data"
    HEADER = "of header"
    TITLE = "above the header"
    CONTINUED = "continuing a quoted value"
    BLANK = "blank"
    COMMENT = "of comment"
    NO_EVENT = "with no event"
    NO_LABEL = "with no label"
    MARKED = "marked to be skipped"
    LATE_REWARD = "with only a late reward"


SKIPPED = set(LineKind) - {LineKind.DATA, LineKind.HEADER, LineKind.TITLE, LineKind.CONTINUED}


class FrozenFile(BaseModel):
    """An input file that has been copied into the snapshot store.

    `sha256` is of the file as given, and `stored` names the Parquet that steps read. `partition`
    and `day` are what its folders' names say. `lines` counts its lines by `LineKind`, and `skipped`
    those that held no row. `empty_lists` are rows that `explode` made nothing of. `delta` is the
    identity of a Delta table, at `delta_version`.
    """

    name: str
    sha256: str
    size: int
    stored: str
    skipped: int = 0
    partition: dict[str, str | None] = Field(default_factory=dict)
    day: datetime | None = None
    format: str | None = None
    lines: dict[str, int] = Field(default_factory=dict)
    rows: int | None = None
    empty_lists: int = 0
    delta: str | None = None
    delta_version: int | None = None
