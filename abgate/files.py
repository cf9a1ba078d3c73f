"""Atomic writes, which leave either the whole file or none of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from abgate import home, mirror
from abgate.shutdown import unfinished


@contextmanager
def scratch_file(folder: Path) -> Iterator[Path]:
    """Yield a temporary path in `folder`, which is removed afterwards unless `publish` moved it."""
    with unfinished(path := home.make_folder(folder) / f".{uuid4().hex}.partial"):
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def publish(scratch: Path, target: Path, durable: bool = True) -> None:
    """Move a finished file into place. Unless `durable`, a power cut may leave only part of it."""
    if durable:
        sync(scratch)
    home.protect(scratch)
    mirror.upload(scratch, target)
    scratch.replace(target)


def write_atomically(target: Path, content: str | bytes, durable: bool = True) -> None:
    with scratch_file(target.parent) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
        publish(scratch, target, durable)
