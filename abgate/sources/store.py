"""Files kept by content hash. A run reads only these, so its inputs cannot change under it."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from abgate import home
from abgate.files import publish, scratch_file, write_atomically
from abgate.run import FrozenFile
from abgate.sources.paths import File
from evaluation.errors import DataError


def content_hash(file: File) -> str:
    with _reading(file), file.open() as stream:
        digest = hashlib.sha256()
        while block := stream.read(1 << 20):
            digest.update(block)
        return digest.hexdigest()


def local(path: Path, name: str | None = None) -> File:
    return File(str(path), name or path.name)


def is_kept(name: str) -> bool:
    """Also marks it as used, since pruning goes by the time of last use."""
    with suppress(FileNotFoundError):
        os.utime(home.snapshots() / name)
        return True
    return False


def freeze_file(file: File) -> FrozenFile:
    """Copy a file into the store, unless the store has its content already."""
    digest = _fetch(file) if file.store else content_hash(file)
    if not is_kept(digest) and _copy(file) != digest:
        raise DataError(f"{file.path} changed while it was read. Run again when it is written.")
    size = (home.snapshots() / digest).stat().st_size
    return FrozenFile(name=file.name, sha256=digest, size=size, stored=digest)


def prune(days: float) -> tuple[int, int]:
    """Remove what no run has used for that long. Returns the files and bytes removed."""
    oldest = time.time() - days * 86_400
    stale = {f: s.st_size for f in home.snapshots().glob("*") if (s := f.stat()).st_mtime < oldest}
    for file in stale:
        file.unlink(missing_ok=True)
    return len(stale), sum(stale.values())


def _fetch(file: File) -> str:
    """Download an object, unless its store says that it is as it was when last downloaded."""
    with _reading(file):
        details = file.store.info(file.path) if file.store else {}
    tag = next((details[key] for key in ("ETag", "etag") if details.get(key)), None)
    memo = hashlib.sha256(repr((file.path, tag)).encode()).hexdigest() + ".object"
    if tag and is_kept(memo) and is_kept(digest := (home.snapshots() / memo).read_text()):
        return digest
    digest = _copy(file)
    write_atomically(home.snapshots() / memo, digest)
    return digest


def _copy(file: File) -> str:
    with scratch_file(home.snapshots()) as scratch:
        with _reading(file):
            source = file.open()
        digest = hashlib.sha256()
        with source, scratch.open("wb") as target:
            while block := source.read(1 << 20):
                digest.update(block)
                target.write(block)
        publish(scratch, home.snapshots() / digest.hexdigest())
    return digest.hexdigest()


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {file.path}: {error.strerror or error}.") from None
