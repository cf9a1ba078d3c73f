"""The input of a format's converter: a stored file, and how to read it as text."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import pyarrow as pa

from abgate.sources.frozen import LineKind
from evaluation.errors import DataError
from evaluation.settings import Source, plain

MAX_LINE = 16_000_000
MAX_COLUMNS = 2000
_BLOCK = 1 << 20
_ZEROED = "\0" * 8

Lines = Counter[LineKind]


class TableKind(StrEnum):
    """What a table is for, where that changes how it is read."""

    LOG = "log"
    LOGGING_POLICY = "logging policy"
    LISTS = "lists"
    OTHER = "other"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class RawFile:
    """A file in the snapshot store, with the settings for reading it.

    Its header is the first line with one of the `landmarks`. `named` are columns the study uses.
    """

    path: Path
    title: str
    source: Source
    compression: str | None = None
    landmarks: tuple[str, ...] = ()
    named: tuple[str, ...] = ()

    @property
    def id_prefix(self) -> str:
        """The prefix of generated request ids. It stays as the file grows, so that tries match."""
        return hashlib.sha256(self.title.encode()).hexdigest()[:12] + "-"

    def open(self) -> Any:
        return pa.input_stream(str(self.path), compression=self.compression)

    def as_text(self, copy: Path, **settings: object) -> "RawFile":
        """The same table, to be read from an uncompressed UTF-8 `copy` with these settings."""
        source = self.source.model_copy(update={"encoding": "utf-8", **settings})
        return replace(self, path=copy, source=source, compression=None)

    def blocks(self) -> Iterator[str]:
        """Decode the file into blocks of whole lines, each of which ends with a line feed."""
        with self.text() as stream:
            while block := stream.read(_BLOCK):
                rest = "" if block.endswith("\n") else stream.readline(MAX_LINE)
                if len(block.rpartition("\n")[2]) + len(rest) >= MAX_LINE:
                    raise DataError(f"{self.title} has a line of over 16 MB.")
                if _ZEROED in (block := block + rest):
                    raise DataError(
                        f"{self.title} has a run of zero bytes: it is damaged, or is no text. "
                        "Export it again, or set its `format` or `encoding`."
                    )
                # UTF-16 has a zero byte beside every Latin letter.
                if block.count("\0", 0, 100) > 10:
                    raise UnicodeError
                yield block if block.endswith("\n") else block + "\n"

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """Open the file as text, without any byte order mark."""
        encoding = "utf-8-sig" if self.source.encoding == "utf-8" else self.source.encoding
        try:
            with io.TextIOWrapper(self.open(), encoding=encoding) as stream:
                yield stream
        except UnicodeError:
            raise DataError(
                f"{self.title} is not {self.source.encoding} text. Save it as UTF-8, or set "
                "`encoding` (such as cp1252, cp932 or utf-16) beside its `path`."
            ) from None
        except OSError as error:
            # Arrow gives no error number for a broken archive, as it does for a failing disk.
            if error.errno:
                raise
            raise DataError(f"{self.title} is damaged or cut short: {error}.") from None

    def lines(self) -> Iterator[str]:
        for block in self.blocks():
            yield from block[:-1].split("\n")

    def count_lines(self) -> int:
        return sum(block.count("\n") for block in self.blocks())


def column_names(header: list[str], title: str) -> list[str]:
    """Trim a header's cells and name the empty ones. Repeated names are refused."""
    refuse_too_wide(len(header), title)
    names = [cell.strip() or f"unnamed {n}" for n, cell in enumerate(header or [""], start=1)]
    if "\0" in "".join(names):
        raise DataError(f"{title} has a zero byte in a column's name. Check its `encoding`.")
    for name, count in Counter(map(str.lower, names)).items():
        if count > 1:
            raise DataError(
                f"{title} has {count} columns named {name!r}. Rename all but one or, if that line "
                "is no header, name the columns in order with `names` beside its `path`."
            )
    return names


def refuse_too_wide(columns: int, title: str) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"{title} has {columns:,} columns, and a table may have {MAX_COLUMNS:,}. Export only "
            "those that the study uses."
        )


def find_header(name: str, headers: Iterable[str]) -> str | None:
    """Find the header that is `name`, or else one that differs only in case and spaces."""
    alike = [header for header in headers if plain(header) == plain(name)]
    return name if name in alike else next(iter(alike), None)


def text_schema(names: list[str]) -> Any:
    """An Arrow schema of text columns, so that no value is retyped as it is read."""
    return pa.schema([(name, pa.string()) for name in names])
