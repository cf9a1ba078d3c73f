"""Lets a command run Great Expectations in a second process, which imports it meanwhile.

A thread would not do: imports hold the interpreter, and two that share a package can deadlock.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from multiprocessing import get_context
from threading import RLock
from typing import Any, TypeVar

from validations.batch import batch_definition

T = TypeVar("T")
_SAFE_PATH = "PYTHONSAFEPATH"
_PIPES: list[Any] = []


@contextmanager
def library_in_background() -> Iterator[None]:
    """Within the block, `call_library` uses another process, unless our imports are done."""
    if "pandas" in sys.modules or not find_spec("great_expectations"):
        yield
        return
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    with _without_working_folder():
        (process := context.Process(target=_serve, args=[theirs], daemon=True)).start()
    theirs.close()
    _PIPES.append(ours)
    try:
        yield
    finally:
        _PIPES.pop().close()
        process.kill()
        process.join()


def call_library(function: Callable[..., T], *arguments: object) -> T:
    """Call a function that uses the library. One that fails elsewhere is called here again."""
    for pipe in _PIPES:
        with suppress(EOFError, OSError):
            pipe.send((function, arguments))
            answer: T = pipe.recv()
            return answer
    return function(*arguments)


@contextmanager
def _without_working_folder() -> Iterator[None]:
    """A new interpreter would take a user's `random.py` there for the standard module."""
    given = os.environ.get(_SAFE_PATH)
    os.environ[_SAFE_PATH] = "1"
    try:
        yield
    finally:
        if not given:
            del os.environ[_SAFE_PATH]


def _serve(pipe: Any) -> None:
    # Standard output may be the command's JSON.
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)
    # The command will meet the same error, and report it.
    with pipe, suppress(Exception):
        from tqdm import tqdm

        # The library's progress bars would make a semaphore, which a killed process leaks.
        tqdm.set_lock(RLock())
        batch_definition()
        while True:
            function, arguments = pipe.recv()
            pipe.send(function(*arguments))
