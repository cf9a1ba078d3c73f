"""The snapshot store: copies of the inputs, named by hash, which cannot change under a run.

Each is verified before use. A new run makes a damaged one again, and so does `abgate reproduce` if
the source is unchanged.
"""

import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import ValidationError
from upath import UPath

from abgate import home, mirror
from abgate.files import publish, scratch_file, sync, write_atomically
from abgate.sources.frozen import FrozenFile
from abgate.sources.paths import File
from evaluation.engines.threads import side_by_side
from evaluation.errors import DataError

# Large, so that a thread seldom waits for the interpreter.
_BLOCK_BYTES = 1 << 23
_SYNCED_AT_ONCE = 16
# When each verified file was last changed.
_TRUSTED: dict[Path, int] = {}


def content_hash(file: File) -> str:
    _read(file, (digest := hashlib.sha256()).update)
    return digest.hexdigest()


def local(path: Path, name: str | None = None) -> File:
    return File(path, name or path.name)


def is_kept(name: str) -> bool:
    """Whether the store has this file. Asking marks it as used, which spares it from pruning."""
    with suppress(FileNotFoundError):
        os.utime(mirror.fetch_snapshot(home.snapshots() / name))
        return True
    return False


def is_sound(name: str) -> bool:
    """Whether the store has this file, and its content still matches its hash."""
    if not is_kept(name):
        return False
    # Earlier releases named converted files for their source, and kept no hash of them.
    if "." not in name and content_hash(local(home.snapshots() / name)) != name:
        return False
    _trust(name)
    return True


def is_trusted(name: str) -> bool:
    """Whether this process has made or verified this file, and nothing has touched it since."""
    with suppress(FileNotFoundError):
        return _TRUSTED.get(path := home.snapshots() / name) == path.stat().st_ctime_ns
    return False


def freeze_file(file: File) -> FrozenFile:
    """Copy a file into the store, unless the store has a sound copy already."""
    return _fetch(file, file.path) if isinstance(file.path, UPath) else _frozen(file, _keep(file))


def adopt(scratch: Path) -> str:
    """Move a finished file into the store, and return its name there."""
    return _publish(scratch, content_hash(local(scratch)))


def make_durable(files: Iterable[FrozenFile]) -> None:
    """Sync frozen files to disk. Until then a power cut may damage one, which its hash shows."""
    names = {name for file in files for name in (file.sha256, file.stored)}
    folder = home.snapshots()
    kept = filter(Path.exists, (folder / name for name in names))
    # A disk takes many files together far sooner than one after another.
    list(side_by_side(sync, kept, _SYNCED_AT_ONCE))


def entry_for(key: object) -> Path:
    """The place for a small record under this key. It is pruned like any file in the store."""
    return home.snapshots() / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.json"


def cached(key: object, make: Callable[[], FrozenFile]) -> FrozenFile:
    """Return the file that `make` last gave for `key`, or call it if that is gone or damaged."""
    entry = entry_for(key)
    # An entry only saves work, so it is not synced, and a damaged one counts as none.
    with suppress(ValidationError):
        if is_kept(entry.name):
            known = FrozenFile.model_validate_json(entry.read_bytes())
            # A file that was verified a moment ago, as it was frozen, needs no second hash.
            is_original = known.stored == known.sha256 and known.format
            if (is_original and is_trusted(known.stored)) or is_sound(known.stored):
                return known
    made = make()
    write_atomically(entry, made.model_dump_json(), durable=False)
    return made


def prune(days: float) -> tuple[int, int]:
    """Remove what no run has used for that long. Returns the files and bytes removed."""
    oldest = time.time() - days * 86_400
    stale = {f: s.st_size for f in home.snapshots().glob("*") if (s := f.stat()).st_mtime < oldest}
    for file in stale:
        file.unlink(missing_ok=True)
    sizes = [*stale.values(), *mirror.prune_snapshots(oldest)]
    return len(sizes), sum(sizes)


def _trust(name: str) -> None:
    path = home.snapshots() / name
    _TRUSTED[path] = path.stat().st_ctime_ns


def _publish(scratch: Path, name: str) -> str:
    # An earlier run may rely on a file that is replaced. A new one waits for `make_durable`.
    target = home.snapshots() / name
    publish(scratch, target, durable=target.exists())
    _trust(name)
    return name


def _frozen(file: File, digest: str) -> FrozenFile:
    size = (home.snapshots() / digest).stat().st_size
    return FrozenFile(name=file.name, sha256=digest, size=size, stored=digest)


def _keep(file: File) -> str:
    """Copy a local file into the store if it has no sound copy, and return its hash."""
    checksum = _read(file, (digest := hashlib.sha256()).update)
    name = digest.hexdigest()

    def is_copy(path: Path) -> bool:
        return _read(local(path)) == checksum

    if is_kept(name) and is_copy(home.snapshots() / name):
        _trust(name)
        return name
    with scratch_file(home.snapshots()) as scratch:
        # The kernel copies several times as fast as blocks can be written.
        shutil.copyfile(str(file.path), scratch)
        if not is_copy(scratch):
            raise DataError(f"{file.path} changed while it was read. Run again when it is written.")
        return _publish(scratch, name)


def _fetch(file: File, remote: UPath) -> FrozenFile:
    """Download an object, unless its store says that it is as it was when last downloaded."""

    def download() -> FrozenFile:
        with scratch_file(home.snapshots()) as scratch:
            with scratch.open("wb") as copy:
                _read(file, copy.write, (hasher := hashlib.sha256()).update)
            return _frozen(file, _publish(scratch, hasher.hexdigest()))

    with _reading(file):
        details = remote.fs.info(remote.path)
    tag = next((details[key] for key in ("ETag", "etag") if details.get(key)), None)
    return cached((remote.path, file.name, tag), download) if tag else download()


def _read(file: File, *takers: Callable[[bytes], object]) -> int:
    """Pass each block to the `takers`, and return a CRC, which costs a tenth of a hash."""
    checksum = 0
    for block in _blocks(file):
        checksum = zlib.crc32(block, checksum)
        for take in takers:
            take(block)
    return checksum


def _blocks(file: File) -> Iterator[bytes]:
    with _reading(file), file.path.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            yield block


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {file.path}: {error.strerror or error}.") from None
