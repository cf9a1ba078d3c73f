"""Ends a process at once, with its children and its unfinished files."""

import atexit
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

_UNFINISHED: set[Path] = set()
# Held for good by `terminate`, so that no other thread begins a file meanwhile.
_CHANGING = threading.Lock()


@contextmanager
def unfinished(*paths: Path) -> Iterator[None]:
    """Have `terminate` remove these files or folders, if it is called during the block."""
    with _CHANGING:
        _UNFINISHED.update(paths)
    try:
        yield
    finally:
        with _CHANGING:
            _UNFINISHED.difference_update(paths)


def terminate() -> NoReturn:
    """Kill this process's descendants, remove what is unfinished, and exit as if by SIGTERM."""
    _CHANGING.acquire()
    import psutil

    for child in (children := psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            child.kill()
    # One that is still dying could write a file again.
    psutil.wait_procs(children, timeout=0.5)
    for path in _UNFINISHED:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()
    os._exit(128 + signal.SIGTERM)


@contextmanager
def terminating_on_sigterm() -> Iterator[None]:
    """Call `terminate` on SIGTERM. The block's temporary files go to one folder, which it removes.

    A handler would wait for a running query, and Airflow's tasks install one of their own and carry
    on. But any handler wakes a thread that reads this pipe.
    """
    reading, writing = os.pipe()

    def watch() -> None:
        with os.fdopen(reading, "rb", buffering=0) as signals:
            while caught := signals.read(1):
                if caught[0] == signal.SIGTERM:
                    terminate()

    usual, tempfile.tempdir = tempfile.tempdir, (folder := tempfile.mkdtemp(prefix="abgate-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.set_blocking(writing, False)
    before = signal.set_wakeup_fd(writing), signal.signal(signal.SIGTERM, _carry_on)
    threading.Thread(target=watch, daemon=True).start()
    try:
        with unfinished(Path(folder)):
            yield
    finally:
        signal.set_wakeup_fd(before[0])
        signal.signal(signal.SIGTERM, before[1])
        os.close(writing)
        tempfile.tempdir = usual


def _carry_on(*_: object) -> None:
    pass


def _in_forked_child() -> None:
    """Keep a SIGTERM that is sent to a plug-in's worker from ending its parent."""
    if signal.getsignal(signal.SIGTERM) is _carry_on:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
