"""Lists local files. Python's own globs pass over links and unreadable folders in silence."""

import glob
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from evaluation.errors import DataError


def is_hidden(name: str) -> bool:
    """Whether a name is bookkeeping, as _SUCCESS and .part.crc are. A folder _day=1 is data."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def walk(path: Path, pattern: tuple[str, ...], above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files that `pattern` matches below `path`, and all that is in a matching folder.

    A hidden entry is given as it is, and is not looked into.
    """
    if not path.is_dir():
        if path.is_symlink() and not path.exists():
            raise DataError(f"{path} is a link to {path.readlink()}, which is not there.")
        if path.exists() and set(pattern) <= {"**"}:
            yield path
        return
    # A link back to a folder that is being listed adds nothing.
    if (real := path.resolve()) in above:
        return
    head, rest = (pattern[0], pattern[1:]) if pattern else ("*", ())
    if head == "**":
        if rest:
            yield from walk(path, rest, above)
        head, rest = "*", pattern
    if not glob.has_magic(head):
        yield from walk(path / head, rest, above if head == ".." else (*above, real))
        return
    for name in sorted(os.listdir(path)):  # noqa: PTH208
        if not fnmatchcase(name, head):
            continue
        if not is_hidden(name):
            yield from walk(path / name, rest, (*above, real))
        elif set(rest) <= {"**"}:
            yield path / name
