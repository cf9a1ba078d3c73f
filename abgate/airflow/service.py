"""Runs Airflow's API server, scheduler and DAG processor in order, and keeps them running."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from abgate.airflow.logins import kept_secrets, service_folder
from abgate.airflow.settings import common_settings
from evaluation.errors import DataError

# `airflow standalone` would also open log servers on every interface.
_COMPONENTS = {"api-server": [], "dag-processor": [], "scheduler": ["--skip-serve-logs"]}
_START_SECONDS, _STOP_SECONDS, _WATCH_SECONDS, _SILENT_SECONDS = 300, 20, 3, 90
_MOST_RESTARTS, _FORGET_SECONDS = 5, 3600


def service_environment(
    studies: Path, host: str, port: int, roles: Mapping[str, str]
) -> dict[str, str]:
    """The user's AIRFLOW__ settings tune it, but cannot point it at another Airflow's database."""
    folder = service_folder()
    keys = kept_secrets("secrets.json", ["jwt", "api"], length=64)
    tunable = {
        "AIRFLOW__API__BASE_URL": local_url(host, port),
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__DAG_PROCESSOR__PARSING_PROCESSES": "1",
    }
    fixed = {
        "AIRFLOW__API__HOST": host,
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__SECRET_KEY": keys["api"],
        "AIRFLOW__API_AUTH__JWT_SECRET": keys["jwt"],
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{local_url(host, port)}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(map(":".join, roles.items())),
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(folder / "passwords.json"),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": os.environ.get("ABGATE_AIRFLOW_DATABASE")
        or f"sqlite:///{folder / 'airflow.db'}?timeout=60",
    }
    return {**tunable, **os.environ, **common_settings(folder, studies), **fixed}


def local_url(host: str, port: int) -> str:
    """Airflow serves everything under the path of its `base_url`."""
    path = httpx.URL(os.environ.get("AIRFLOW__API__BASE_URL", "")).path.rstrip("/")
    return f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}{path}"


def require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except (OSError, OverflowError) as error:
        raise DataError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from None


class Service:
    """`say` is told of each restart."""

    def __init__(
        self, environment: Mapping[str, str], url: str, say: Callable[[str], None]
    ) -> None:
        self._environment, self._url, self._say = environment, url, say
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._well_at: dict[str, float] = {}
        self._restarts: list[float] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """One after another: the scheduler's tasks need the API server, and SQLite takes turns."""
        try:
            if self._start("db", "migrate").wait():
                raise self._stopped("db")
            del self._processes["db"]
            for name in _COMPONENTS:
                self._bring_up(name)
            yield
        finally:
            for process in reversed(self._processes.values()):
                _stop(process)

    def watch(self) -> None:
        """Pause, and restart a component that has ended, or that lives on without working."""
        time.sleep(_WATCH_SECONDS)
        self._well_at |= dict.fromkeys(self._healthy(), now := time.monotonic())
        for name, process in self._processes.items():
            # The API server is the one that tells how the others are.
            silence = self._well_at.get("api-server", now) if name != "api-server" else now
            if process.poll() is not None or silence - self._well_at[name] > _SILENT_SECONDS:
                self._restarts = [at for at in self._restarts if now - at < _FORGET_SECONDS] + [now]
                if len(self._restarts) > _MOST_RESTARTS:
                    raise self._stopped(name)
                self._say(f"{self._stopped(name)} Starting it again.")
                _stop(process)
                self._bring_up(name)
                return

    def _bring_up(self, name: str) -> None:
        process, deadline = self._start(name, *_COMPONENTS[name]), time.monotonic() + _START_SECONDS
        while name not in self._healthy():
            if process.poll() is not None or time.monotonic() > deadline:
                raise self._stopped(name)
            time.sleep(0.5)
        self._well_at = dict.fromkeys(self._processes, time.monotonic())

    def _healthy(self) -> list[str]:
        try:
            address = f"{self._url}/api/v2/monitor/health"
            health = httpx.get(address, trust_env=False, timeout=30).raise_for_status().json()
        except (httpx.HTTPError, ValueError):
            return []
        told = {name.replace("_", "-"): part["status"] for name, part in health.items()}
        return [name for name in _COMPONENTS if told.get(name, "healthy") == "healthy"]

    def _start(self, *arguments: str) -> subprocess.Popen[bytes]:
        with (service_folder() / f"{arguments[0]}.log").open("ab") as log:
            self._processes[arguments[0]] = subprocess.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=self._environment,
                cwd=service_folder(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self._processes[arguments[0]]

    def _stopped(self, name: str) -> ChildProcessError:
        return ChildProcessError(f"`airflow {name}` stopped. See {service_folder() / name}.log.")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_STOP_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
