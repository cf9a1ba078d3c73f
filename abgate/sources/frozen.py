"""What is kept of an input file."""

from datetime import datetime

from pydantic import BaseModel, Field

# The fates of a file's lines. Each follows a count in a sentence.
DATA, HEADER, TITLE = "with data", "of header", "above the header"
CONTINUED, BLANK, COMMENT = "continuing a quoted value", "blank", "of comment"
NO_EVENT, NO_LABEL, MARKED = "with no event", "with no label", "marked to be skipped"
LATE_REWARD = "with only a late reward"
SKIPPED = (BLANK, COMMENT, NO_EVENT, NO_LABEL, MARKED, LATE_REWARD)


class FrozenFile(BaseModel):
    """`sha256` is of the file as given. `stored` names what steps read in the snapshot store.

    `partition` and `day` are what its folders' names say. `lines` counts every line by its fate,
    and `skipped` those that held no row. `empty_lists` are rows that `explode` made nothing of.
    `delta` is the identity of a Delta table, at `delta_version`.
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
