"""Tells a user whose own module has the name of one of our packages."""

from importlib.util import find_spec
from pathlib import Path

OUR_PACKAGES = ("evaluation", "validations")


def hiding(name: str, file: object) -> str:
    """The message for a user's `file` that shadows our package `name`."""
    return (
        f"{file} has the name of abgate's package `{name}`, and hides it. Rename yours, as in "
        f"my_{name}, and restart Python."
    )


def refuse_hidden_packages() -> None:
    """Raise ImportError if importing one of our packages would find a user's module."""
    ours = Path(__file__).resolve().parent.parent
    for name in OUR_PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != ours / name:
            raise ImportError(hiding(name, spec.origin))
