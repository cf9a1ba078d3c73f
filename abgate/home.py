"""Where abgate keeps its state: in a folder, or in an object store through a working copy."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_DEFAULT = "~/.abgate"
# By process as well as by store, since Airflow forks its tasks.
_WORKING_COPIES: dict[tuple[int, str], Path] = {}


def store_url() -> str | None:
    """`ABGATE_HOME`, if it names an object store."""
    return _given().rstrip("/") if "://" in _given() else None


def location() -> str:
    """`ABGATE_HOME` for another process, which may start in another folder."""
    return store_url() or str(home())


def home() -> Path:
    """This machine's folder. Beside an object store, it has only what no other machine needs."""
    if url := store_url():
        digest = hashlib.sha256(url.encode()).hexdigest()[:12]
        return Path(_DEFAULT, "stores", digest).expanduser()
    return Path(_given()).expanduser().absolute()


def records() -> Path:
    """The home, or this process's working copy of it, which starts empty and ends with it."""
    if (url := store_url()) is None:
        return home()
    if (key := (os.getpid(), url)) not in _WORKING_COPIES:
        _WORKING_COPIES.setdefault(key, Path(tempfile.mkdtemp(prefix="abgate-home-")))
        atexit.register(discard_working_copies)
    return _WORKING_COPIES[key]


def discard_working_copies() -> None:
    for key in [key for key in _WORKING_COPIES if key[0] == os.getpid()]:
        shutil.rmtree(_WORKING_COPIES.pop(key), ignore_errors=True)


def url_of(path: Path) -> str | None:
    """Where a file of the working copy is kept. Any other file is kept where it is."""
    if (url := store_url()) and path.is_relative_to(records()):
        return f"{url}/{path.relative_to(records()).as_posix()}"
    return None


def address(path: Path) -> str:
    """What to tell a user, who will look after the working copy has gone."""
    return url_of(path) or str(path)


def carried(function: Callable[[T], R]) -> Callable[[T], R]:
    """The function, using this home also when a Spark executor calls it."""
    where, folder, driver = location(), records(), os.getpid()

    def at_home(argument: T) -> R:
        if os.getpid() != driver or location() != where:
            _move_in(where, folder)
        return function(argument)

    return at_home


def snapshots() -> Path:
    return records() / "snapshots"


def runs() -> Path:
    return records() / "runs"


def evaluations() -> Path:
    return records() / "evaluations"


def tried() -> Path:
    return records() / "tried"


def served() -> Path:
    return records() / "served"


def _given() -> str:
    return (os.environ.get("ABGATE_HOME") or _DEFAULT).removeprefix("file://")


def _move_in(where: str, folder: Path) -> None:
    os.environ["ABGATE_HOME"] = where
    if store_url():
        _WORKING_COPIES[os.getpid(), where] = folder
