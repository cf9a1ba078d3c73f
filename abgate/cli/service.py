"""The commands that start the service and talk to it."""

import fcntl
import json
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from abgate.airflow.client import Client
from abgate.airflow.logins import kept_secrets, roles_of, service_folder
from abgate.airflow.service import Service, local_url, require_free, service_environment
from abgate.cli import PASSED
from abgate.ledger.database import transaction
from abgate.study.folder import load_studies, studies_path
from abgate.study.names import gate_dag_id
from evaluation.errors import DataError, safe_to_show

_PARSE_SECONDS = 90


def serve(studies: Path | None, host: str, port: int, users: list[str]) -> int:
    if studies is None:
        studies = studies_path()
        if not studies.exists():
            studies.mkdir(parents=True)
    if not studies.exists():
        raise DataError(f"There is no folder {studies}. Give the folder that holds your studies.")
    served, problems = load_studies(studies)
    for problem in problems.values():
        _warn(f"Cannot run: {problem}")
    roles = roles_of(users, (name for each in served for name in each.study.review.reviewers))
    require_free(host, port)
    # A ledger that cannot be opened should stop us now, and not the first run.
    with transaction():
        pass
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, _interrupt)

    url = local_url(host, port)
    with _only_service(url), suppress(KeyboardInterrupt):
        passwords = kept_secrets("passwords.json", roles, length=10)
        service = Service(service_environment(studies, host, port, roles), url, _warn)
        print(f"Starting Airflow. Its logs are in {service_folder()}.", flush=True)
        with service.running():
            client, deadline = Client(url), time.monotonic() + _PARSE_SECONDS
            expected = {gate_dag_id(each.study.name) for each in served}
            while not expected <= client.dag_ids() and time.monotonic() < deadline:
                service.watch()
            print(f"Studies in {studies.absolute()}: {len(served)}")
            for name, role in roles.items():
                print(f"Login: {name}  password: {passwords[name]}  ({role})")
            print(f"Ready at {url}/abgate/  Ctrl-C stops it.", flush=True)
            while True:
                service.watch()
    print("Stopped.")
    return PASSED


def _warn(message: str) -> None:
    print(safe_to_show(message), file=sys.stderr, flush=True)


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the shutdown short and leave processes behind.
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt


@contextmanager
def _only_service(url: str) -> Iterator[None]:
    """Holds this home's lock, and leaves the address where `abgate trigger` finds it."""
    address = service_folder() / "url"
    with (service_folder() / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DataError("abgate serve is already running with this ABGATE_HOME.") from None
        address.write_text(url)
        try:
            yield
        finally:
            address.unlink()


def trigger(study: str, candidates: list[str] | None, settings: list[str]) -> int:
    conf: dict[str, object] = {"candidates": candidates} if candidates else {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise DataError(f"--set {setting!r} must be KEY=VALUE, such as min_lift=0.02.")
        conf[key] = value
        if key not in ("since", "until"):
            with suppress(ValueError):
                conf[key] = json.loads(value)
    print(f"Started: {Client().trigger(study, conf)}")
    return PASSED
