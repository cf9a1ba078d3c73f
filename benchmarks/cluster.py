"""Runs a study on a standalone Spark cluster on loopback, and kills one of its two workers mid-run.

    python -m benchmarks.cluster FOLDER [--rows 5000000]

It fails unless the verdict and the figures are DuckDB's. FOLDER receives the data and the logs.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import pyspark

from benchmarks.workloads import off_policy_data

_HOST = "127.0.0.1"
_SETTINGS = """
spark.master.rest.enabled false
spark.executor.memory 3g
spark.sql.shuffle.partitions 8
spark.driver.maxResultSize 32m
"""


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])


@contextmanager
def _started(log: Path, *command: object) -> Iterator[subprocess.Popen[bytes]]:
    """In a process group of its own, so that a worker's executor dies with it."""
    with log.with_suffix(".out").open("wb") as out, log.with_suffix(".log").open("wb") as errors:
        process = subprocess.Popen(
            list(map(str, command)), stdout=out, stderr=errors, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _daemon(log: Path, role: str, *options: object) -> Any:
    launcher = Path(pyspark.__file__).parent / "bin" / "spark-class"
    main = f"org.apache.spark.deploy.{role.lower()}.{role}"
    return _started(log, launcher, main, "--host", _HOST, "--webui-port", 0, *options)


def _evaluation(log: Path, study: Path) -> Any:
    return _started(log, sys.executable, "-m", "abgate", "evaluate", study, "--json")


def _wait(process: subprocess.Popen[bytes], condition: Callable[[], object]) -> None:
    while not condition():
        if process.poll() is not None:
            raise ChildProcessError(f"{process.args!r} ended too early.")
        time.sleep(0.05)


def _tasks(worker: Path, state: str) -> int:
    return sum(log.read_text().count(f"{state} task") for log in worker.glob("*/*/stderr"))


def _figures(output: Path) -> tuple[str, list[float]]:
    [candidate] = json.loads(output.read_text())["candidates"].values()
    intervals = [candidate["lift"], *candidate["ope"].values()]
    return candidate["verdict"], [i[end] for i in intervals for end in ("value", "lower", "upper")]


def _on_the_cluster(study: Path, folder: Path) -> None:
    master = os.environ["ABGATE_SPARK"] = f"spark://{_HOST}:{(port := _free_port())}"
    with ExitStack() as running:
        leader = running.enter_context(_daemon(folder / "master", "Master", "--port", port))
        _wait(leader, lambda: "ALIVE" in (folder / "master.log").read_text())
        doomed, _ = (
            running.enter_context(
                _daemon(place, "Worker", "--cores", 1, "--memory", "4g", "-d", place, master)
            )
            for place in (folder / "doomed", folder / "spared")
        )
        start = time.perf_counter()
        driver = running.enter_context(_evaluation(folder / "spark", study))
        _wait(driver, lambda: list(folder.glob("home/evaluations/*/checks.json")))
        # By then it holds parts of the candidate's tables, and it is in the middle of a task.
        later = _tasks(folder / "doomed", "Finished") + 40
        _wait(
            driver,
            lambda: (
                _tasks(folder / "doomed", "Running") > _tasks(folder / "doomed", "Finished") > later
            ),
        )
        os.killpg(doomed.pid, signal.SIGKILL)
        print(f"Killed a worker after {time.perf_counter() - start:.0f} s.", flush=True)
        driver.wait()
        print(f"The run ended after {time.perf_counter() - start:.0f} s.")
    if "Lost executor" not in (folder / "spark.log").read_text():
        sys.exit("The driver never missed the worker, so the run shows nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    options = parser.parse_args()
    study = off_policy_data(options.folder.resolve(), options.rows)
    folder = Path(mkdtemp(prefix="cluster-", dir=options.folder.resolve()))
    (folder / "spark-defaults.conf").write_text(_SETTINGS)
    (on_spark := study.with_stem("spark")).write_text(study.read_text() + "engine: spark\n")
    os.environ.update(
        ABGATE_HOME=str(folder / "home"),
        SPARK_CONF_DIR=str(folder),
        SPARK_LOCAL_DIRS=str(folder),
        SPARK_LOCAL_IP=_HOST,
        PYSPARK_PYTHON=sys.executable,
    )
    _on_the_cluster(on_spark, folder)
    with _evaluation(folder / "duckdb", study) as reference:
        reference.wait()
    (verdict, figures), (right, exact) = (
        _figures(folder / f"{e}.out") for e in ("spark", "duckdb")
    )
    error = max(abs(found / wanted - 1) for found, wanted in zip(figures, exact, strict=True))
    print(f"Spark: {verdict}. DuckDB: {right}. {len(exact)} figures differ by at most {error:.0e}.")
    sys.exit(verdict != right or not error <= 1e-9)


if __name__ == "__main__":
    main()
