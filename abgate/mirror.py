"""Keeps the working copy in step with a home in an object store.

A file is uploaded as it is written, so the store sees the same order of writes as a disk would.
It is fetched before it is read. With a home that is a folder, there is nothing to do.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from abgate import home
from evaluation.errors import DataError

# An object cannot be touched, so an empty one in this folder says when a snapshot was last used.
_USED = "used"


def upload(content: Path, target: Path) -> None:
    """Upload the file `content` to the place in the store that `target` stands for."""
    if url := home.url_of(target):
        with _store(url) as (store, key):
            store.put_file(str(content), key)


def remove(file: Path) -> None:
    """Delete a file, here and in the store."""
    if url := home.url_of(file):
        with _store(url) as (store, key), suppress(FileNotFoundError):
            store.rm_file(key)
    file.unlink(missing_ok=True)


def fetch_folder(folder: Path) -> Path:
    """Download the files below a folder that this process does not have yet."""
    if url := home.url_of(folder):
        with _store(url) as (store, key):
            files = {each: folder / _below(each, key) for each in _listed(store, key)}
            _download(store, {each: file for each, file in files.items() if not file.exists()})
    return folder


def fetch_file(file: Path) -> Path:
    """Download a file afresh, with the time that it was written, if the store has it."""
    if url := home.url_of(file):
        with _store(url) as (store, key), suppress(FileNotFoundError):
            written = store.modified(key).timestamp()
            _download(store, {key: file})
            os.utime(file, (written, written))
    return file


def fetch_snapshot(file: Path) -> Path:
    """Download a snapshot once, if the store has it, and mark it as used."""
    if (url := home.url_of(file)) and not file.exists():
        with _store(url) as (store, key), suppress(FileNotFoundError):
            _download(store, {key: file})
            store.pipe_file(f"{PurePosixPath(key).parent}/{_USED}/{file.name}", b"")
    return file


def prune_snapshots(oldest: float) -> list[int]:
    """Delete remote snapshots not written or fetched since `oldest`, and return their sizes."""
    if (url := home.url_of(home.snapshots())) is None:
        return []
    with _store(url) as (store, key):
        found = _listed(store, key)
        used = {PurePosixPath(k).name for k in found if store.modified(k).timestamp() >= oldest}
        stale = [each for each in found if PurePosixPath(each).name not in used]
        for each in stale:
            store.rm_file(each)
    return [found[each] for each in stale if _below(each, key).parent.name != _USED]


def _listed(store: Any, folder: str) -> dict[str, int]:
    """List objects' sizes by key, without the empty ones that some tools write for folders."""
    found = store.find(folder, detail=True)
    return {key: about["size"] for key, about in found.items() if not key.endswith("/")}


def _below(key: str, folder: str) -> PurePosixPath:
    path = PurePosixPath(key).relative_to(folder)
    if ".." in path.parts:
        raise ValueError(f"the name {key!r} leads out of the home")
    return path


def _download(store: Any, files: dict[str, Path]) -> None:
    """Download objects by key, each atomically, since other threads may be reading."""
    if not files:
        return
    with TemporaryDirectory(dir=home.records()) as aside:
        partial = [Path(aside, str(number)) for number in range(len(files))]
        store.get(list(files), list(map(str, partial)))
        for whole, file in zip(partial, files.values(), strict=True):
            file.parent.mkdir(parents=True, exist_ok=True)
            whole.replace(file)


@contextmanager
def _store(url: str) -> Iterator[tuple[Any, str]]:
    import fsspec

    try:
        store, key = fsspec.core.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise DataError(
            f"ABGATE_HOME cannot be {home.store_url()}: {str(error).rstrip('.')}. Give a folder, "
            "or a URL that fsspec has a driver for. For S3, install abgate[s3]."
        ) from None
    # Other tasks have written since this process last looked.
    store.invalidate_cache()
    try:
        yield store, key
    except Exception as error:
        # Each store has exceptions of its own.
        raise ConnectionError(
            f"Cannot use ABGATE_HOME at {home.store_url()} ({type(error).__name__}: {error}). "
            "Check that the bucket exists, and that this machine may list, read and write it."
        ) from None
