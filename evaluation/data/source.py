"""`Source`: the settings that say where a table is and how to read it."""

import codecs
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializationInfo, field_serializer, field_validator

from evaluation.errors import choices
from evaluation.sections import Line, Name, Section, rule

# Each format that a source may name, and the file suffixes that imply it.
FORMAT_SUFFIXES = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (".json",),
    "parquet": (".parquet", ".pq"),
    "xlsx": (".xlsx",),
    "dsjson": (".dsjson",),
    "vw": (".vw",),
    "trec": (),
}
# The serialization context that keeps a connection's password.
WITH_SECRETS = "with secrets"
# The settings that say how a table is laid out in its file.
READING = ("names", "separator", "quotes", "explode", "list_separator")


def _as_values(given: Any) -> Any:
    values = given if isinstance(given, list) else [given]
    return [str(value) if isinstance(value, int | float) else value for value in values]


Values = Annotated[list[Line], Field(min_length=1), BeforeValidator(_as_values)]


def _without_password(url: str) -> str:
    from sqlalchemy import exc, make_url

    try:
        parsed = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise ValueError("`connection` is not a URL like postgresql://user@host/name.") from None
    if "@" in (parsed.host or "") + (parsed.database or ""):
        raise ValueError("In `connection`, write an @ in the password as %40.")
    # Options go too, since drivers take passwords and tokens under many names.
    return parsed.set(query={}).render_as_string(hide_password=True)


def _known_format(name: str) -> None:
    if name not in FORMAT_SUFFIXES:
        raise ValueError(f"There is no format {name!r}. {choices(name, FORMAT_SUFFIXES)}")


def _can_separate(separator: str) -> None:
    if not 1 <= len(separator.encode()) <= 4 or set(separator) & set('\0\r\n"'):
        raise ValueError(
            f"{separator!r} cannot part values. Give up to 4 bytes, with no quote or line break."
        )


def _tab_as_typed(given: Any) -> Any:
    # YAML reads \t as a tab only between double quotes.
    return "\t" if given == r"\t" else given


Separator = Annotated[str, BeforeValidator(_tab_as_typed), rule(_can_separate)]


class Source(Section):
    """A file, a glob, a folder or a query. `columns` maps our names to the table's."""

    path: Line | None = None
    connection: Line | None = Field(None, repr=False)
    query: str | None = Field(None, min_length=1)
    sheet: Name | None = None
    format: Annotated[str, rule(_known_format)] | None = Field(
        None, json_schema_extra={"enum": [*FORMAT_SUFFIXES]}
    )
    encoding: Name = "utf-8"
    names: list[Name] = Field(default_factory=list)
    separator: Separator | None = None
    quotes: bool | None = None
    explode: list[Name] = Field(default_factory=list)
    list_separator: Separator | None = None
    time_format: Name | None = None
    columns: dict[Name, Name] = Field(default_factory=dict)
    keys: list[Name] | None = None
    where: dict[Name, Values] = Field(default_factory=dict)

    @classmethod
    def expand(cls, given: Any) -> Any:
        return {"path": given} if isinstance(given, str) else given

    def check(self) -> None:
        if bool(self.path) == bool(self.query) or bool(self.query) != bool(self.connection):
            raise ValueError("Give either `path`, or both `connection` and `query`.")
        if self.path and re.search(r"://[^/]*:[^/]*@|://.*\?\w+=", self.path):
            raise ValueError("Keep credentials out of `path`: set them in the environment.")
        if self.connection and "://" in self.connection:
            _without_password(self.connection)
        if self.list_separator and not self.explode:
            raise ValueError("`list_separator` needs the columns of lists, named in `explode`.")

    @field_serializer("connection")
    def _hide_password(self, connection: str | None, info: SerializationInfo) -> str | None:
        """Leave the password out, since a study is copied to run folders and the ledger."""
        secret = connection and "://" in connection and info.context != WITH_SECRETS
        return _without_password(connection) if connection and secret else connection

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding).decode(encoding)
            return codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding such as cp1252 or cp932.") from None
