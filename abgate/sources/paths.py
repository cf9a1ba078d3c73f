"""Finds the files that a source names, here or in an object store, and their formats."""

import glob
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from upath import UPath

from abgate.sources.disk import is_hidden, walk
from abgate.sources.table_formats import is_delta, refuse_table_formats
from evaluation.errors import DataError
from evaluation.settings import FORMAT_SUFFIXES, Source

# The first moment of a window, if it has one, and the first moment after it.
Bounds = tuple[datetime | None, datetime]

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_DAY_FOLDERS = (
    r"(?:^|/)(?:(?:date|dt|ds|day)=)?(\d{4})-(\d\d)-(\d\d)/",
    r"(?:^|/)(?:date|dt|ds|day)=(\d{4})(\d\d)(\d\d)/",
    r"(?:^|/)(?:year=)?(\d{4})/(?:month=)?(\d\d?)/(?:day=)?(\d\d?)/",
)


class File(NamedTuple):
    """A local or remote file. `name` is the part of `path` below what the study spelled out."""

    path: Path | UPath
    name: str

    @property
    def is_remote(self) -> bool:
        return isinstance(self.path, UPath)

    @property
    def compression(self) -> str | None:
        return _COMPRESSIONS.get(PurePosixPath(self.name).suffix.lower())

    @property
    def partition(self) -> dict[str, str | None]:
        """The columns that folders such as device=web stand for."""
        pairs = (part.partition("=") for part in PurePosixPath(self.name).parts[:-1])
        return {
            key: None if value == _NULL_PARTITION else unquote(value)
            for key, equals, value in pairs
            if equals and key
        }

    @property
    def day(self) -> datetime | None:
        for pattern in _DAY_FOLDERS:
            if found := re.search(pattern, self.name):
                try:
                    return datetime(int(found[1]), int(found[2]), int(found[3]), tzinfo=UTC)
                except ValueError:
                    return None
        return None

    @property
    def named_format(self) -> str | None:
        name = PurePosixPath(self.name)
        suffix = (name.with_suffix("") if self.compression else name).suffix.lower()
        return next((name for name, known in FORMAT_SUFFIXES.items() if suffix in known), None)

    def format(self, source: Source) -> str:
        laid_out = "csv" if source.separator or source.names else None
        if found := source.format or self.named_format or laid_out:
            return found
        raise DataError(
            f"The name of {self.name} does not tell its format. Set `format` to one of "
            f"{', '.join(FORMAT_SUFFIXES)}, or leave the file out with a path such as logs/*.csv."
        )


class Listing(NamedTuple):
    """All that a path names: the `files` to read, `hidden` entries, and second names of files."""

    files: list[File]
    hidden: list[File]
    links: list[File]


def find_files(path: str, folder: Path) -> Listing:
    """List the files at a path, glob or folder, in name order. `folder` holds the study."""
    with _listing(path):
        found = _in_store(path) if "://" in path else _on_disk(path, folder)
    if not found.files:
        place = path if "://" in path else f"{folder / path}. Paths are relative to the study file"
        raise DataError(f"No file is at {place}.")
    return found


def delta_table(path: str, folder: Path) -> str | None:
    """The location of the Delta table that `path` names, or None if it names none."""
    with _listing(path):
        if "://" not in path:
            return str(table) if is_delta(table := folder / Path(path).expanduser()) else None
        (remote := UPath(path)).fs.invalidate_cache()
        return path if not glob.has_magic(remote.path) and is_delta(remote) else None


@contextmanager
def _listing(path: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except ImportError as error:
        raise DataError(f"Cannot read {path}: {error}. For S3, install abgate[s3].") from None
    except Exception as error:
        # Each object store has exceptions of its own.
        raise DataError(f"Cannot list {path}: {error}") from None


def within(files: list[File], bounds: Bounds) -> list[File]:
    """Leave out day folders beyond the window, but for one file if all are, to give the columns."""
    since, until = bounds
    kept = [
        file
        for file in files
        if file.day is None or (file.day < until and (not since or file.day + timedelta(1) > since))
    ]
    return kept or files[-1:]


def _on_disk(path: str, folder: Path) -> Listing:
    pattern = Path(path).expanduser()
    if (literal := folder / pattern).is_file():
        return Listing([File(literal, literal.name)], [], [])
    # The study's own folder may have glob characters in its name, so it stays out of the pattern.
    fixed = pattern if literal.is_dir() else Path(_fixed_part(str(pattern)))
    root = folder / fixed
    paths = walk(root, pattern.parts[len(fixed.parts) :])
    files, hidden = _visible_and_hidden(File(path, str(path.relative_to(root))) for path in paths)
    real = {file: Path(str(file.path)).resolve() for file in files}
    for file in (file for file in files if not real[file].is_file()):
        raise DataError(f"{file.path} is a pipe or a device. Save what it holds as a file.")
    refuse_table_formats(real.values())
    links = _second_names(real, root.resolve())
    return Listing(
        [file for file in files if file not in links], hidden, [f for f in files if f in links]
    )


def _second_names(real: dict[File, Path], root: Path) -> set[File]:
    """Find links to files that are listed anyway, unless their folders give other keys or days."""
    first: dict[Path, File] = {}
    links = set()
    for file in sorted(real, key=lambda file: (root / file.name != real[file], not file.day)):
        other = first.setdefault(real[file], file)
        adds_nothing = file.partition.items() <= other.partition.items()
        if other != file and adds_nothing and file.day in (None, other.day):
            links.add(file)
    return links


def _in_store(url: str) -> Listing:
    remote = UPath(url)
    store, path = remote.fs, remote.path
    store.invalidate_cache()
    if not glob.has_magic(path) and store.isfile(path):
        return Listing([File(remote, remote.name)], [], [])
    matches = (
        store.glob(path, detail=True) if glob.has_magic(path) else {path: {"type": "directory"}}
    )
    root = _fixed_part(path)
    files, hidden = _visible_and_hidden(
        File(remote.with_segments(key), str(PurePosixPath(key).relative_to(root)))
        for match, details in matches.items()
        for key in (store.find(match) if details["type"] == "directory" else [match])
        if not key.endswith("/")
    )
    refuse_table_formats(file.path for file in files)
    return Listing(files, hidden, [])


def _fixed_part(pattern: str) -> str:
    parts = PurePosixPath(pattern).parts
    end = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    return str(PurePosixPath(*parts[:end]))


def _visible_and_hidden(files: Iterable[File]) -> tuple[list[File], list[File]]:
    visible: list[File] = []
    hidden: list[File] = []
    for file in sorted(set(files), key=lambda file: file.name):
        (hidden if any(map(is_hidden, PurePosixPath(file.name).parts)) else visible).append(file)
    return visible, hidden
