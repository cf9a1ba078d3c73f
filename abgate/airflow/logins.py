"""The service's secrets and logins, made once and kept where only their owner can read them."""

import json
import re
import secrets
from collections.abc import Iterable
from pathlib import Path

from abgate.files import write_atomically
from abgate.home import home, make_folder
from evaluation.errors import DataError

ROLES = ("viewer", "user", "op", "admin")
_USER_NAME = r"[\w.@+-]+"


def service_folder() -> Path:
    folder = make_folder(home()) / "airflow"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def kept_secrets(file_name: str, keys: Iterable[str], length: int) -> dict[str, str]:
    """Return a random secret of `length` bytes for each key, the same on every call."""
    file, keys = service_folder() / file_name, list(keys)
    kept = json.loads(file.read_text()) if file.exists() else {}
    kept = {key: secrets.token_hex(length) for key in keys} | kept
    write_atomically(file, json.dumps(kept))
    file.chmod(0o600)
    return {key: kept[key] for key in keys}


def roles_of(users: Iterable[str], reviewers: Iterable[str]) -> dict[str, str]:
    """Give a role to admin, to the studies' reviewers, and to each NAME:ROLE in `users`."""
    roles = {"admin": "admin"}
    roles |= {r: "user" for r in reviewers if r not in roles and re.fullmatch(_USER_NAME, r)}
    for user in users:
        name, _, role = user.partition(":")
        if not re.fullmatch(_USER_NAME, name) or role not in ROLES:
            raise DataError(
                f"--user {user!r} must be NAME:ROLE, with a role of {', '.join(ROLES)}."
            )
        roles[name] = role
    return roles
