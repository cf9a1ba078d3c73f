"""Runs Airflow's API server, scheduler and DAG processor together, and stops them together."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from abgate.airflow.logins import kept_secrets, service_folder
from abgate.airflow.settings import common_settings
from evaluation.errors import DataError

# `airflow standalone` would also open log servers on every interface.
_COMPONENTS = (("api-server",), ("scheduler", "--skip-serve-logs"), ("dag-processor",))
_START_SECONDS, _STOP_SECONDS = 300, 20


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
        or f"sqlite:///{folder / 'airflow.db'}",
    }
    return {**tunable, **os.environ, **common_settings(folder, studies), **fixed}


def local_url(host: str, port: int) -> str:
    return f"http://{'127.0.0.1' if host == '0.0.0.0' else host}:{port}"


def require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except (OSError, OverflowError) as error:
        raise DataError(f"Cannot listen on {host}:{port} ({error}). Try another --port.") from None


class Service:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            if self._start("db", "migrate").wait():
                raise self._stopped("db")
            del self._processes["db"]
            for component in _COMPONENTS:
                self._start(*component)
            yield
        finally:
            self._stop()

    def wait_until_healthy(self, url: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            self.watch()
            with suppress(httpx.HTTPError, ValueError):
                health = httpx.get(f"{url}/api/v2/monitor/health", trust_env=False).json()
                if all(health[p]["status"] == "healthy" for p in ("scheduler", "dag_processor")):
                    return
        raise ChildProcessError(f"Airflow did not become healthy. See {service_folder()}/*.log.")

    def watch(self) -> None:
        """Pause for a moment, and raise if a component has ended."""
        time.sleep(0.5)
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise self._stopped(name)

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

    def _stop(self) -> None:
        """The API server goes last, since running tasks report to it."""
        for process in reversed(self._processes.values()):
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
