"""Where abgate keeps its state: in a folder, or in an object store through a working copy."""

import atexit
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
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
    """The home as a URL or an absolute path, for a process that may start in another folder."""
    return store_url() or str(home())


def home() -> Path:
    """The local home folder. Beside an object store, it has only what no other machine needs."""
    if url := store_url():
        digest = hashlib.sha256(url.encode()).hexdigest()[:12]
        return Path(_DEFAULT, "stores", digest).expanduser()
    return Path(_given()).expanduser().absolute()


def records() -> Path:
    """The folder of shared records: the home, or this process's working copy of a remote one."""
    if (url := store_url()) is None:
        return home()
    if (key := (os.getpid(), url)) not in _WORKING_COPIES:
        _WORKING_COPIES.setdefault(key, Path(tempfile.mkdtemp(prefix="abgate-home-")))
        atexit.register(discard_working_copies)
    return _WORKING_COPIES[key]


def discard_working_copies() -> None:
    for key in [key for key in _WORKING_COPIES if key[0] == os.getpid()]:
        shutil.rmtree(_WORKING_COPIES.pop(key), ignore_errors=True)


def make_folder(folder: Path) -> Path:
    """Create a folder and its parents. Those that are part of the home are protected."""
    if not folder.is_dir():
        make_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(0o700 if folder.is_relative_to(home()) else 0o777)
            protect(folder)
    return folder


def protect(path: Path) -> None:
    """Close a new part of the home to other users, since the home holds copies of logs.

    A home with the set-group-ID bit is shared, so its parts are open to its group.
    """
    if not path.is_relative_to(home()):
        return
    # A new home may inherit that bit, which then says nothing of the user's wishes.
    shared = path != home() and home().stat().st_mode & stat.S_ISGID
    of_folder, of_file = (0o2770, 0o660) if shared else (0o700, 0o600)
    # Some mounts have no permissions to set.
    with suppress(OSError):
        path.chmod(of_folder if path.is_dir() else of_file)


def url_of(path: Path) -> str | None:
    """The URL of a file in the working copy, or None for any other file."""
    if (url := store_url()) and path.is_relative_to(records()):
        return f"{url}/{path.relative_to(records()).as_posix()}"
    return None


def address(path: Path) -> str:
    """A file's lasting location, to show to a user: its URL, or else its path."""
    return url_of(path) or str(path)


def carried(function: Callable[[T], R]) -> Callable[[T], R]:
    """Wrap a function so that it uses this process's home on a Spark executor too."""
    where, folder, driver = location(), records(), os.getpid()

    def at_home(argument: T) -> R:
        if os.getpid() != driver or location() != where:
            _use_home(where, folder)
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


def _use_home(where: str, folder: Path) -> None:
    # A nested function is pickled with copies of its globals, so it cannot change them itself.
    os.environ["ABGATE_HOME"] = where
    if store_url():
        _WORKING_COPIES[os.getpid(), where] = folder


def _given() -> str:
    return (os.environ.get("ABGATE_HOME") or _DEFAULT).removeprefix("file://")
