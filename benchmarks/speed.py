"""Times abgate beside a bare query and its peers, each in a process of its own.

    python -m benchmarks.speed FOLDER [--peers PYTHON] [--repeats 3] [--only TEXT]

FOLDER receives about 3 GB of data. PYTHON has pytrec-eval-terrier, RecTools, ranx and pyarrow.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.workloads import off_policy_data, ranking_data

_CALLS = "benchmarks.calls"
_PEERS = {"pytrec-eval": "trec_ranking", "RecTools": "rectools_ranking", "ranx": "ranx_ranking"}

Data = Callable[[], Path]
Command = Callable[[], list[str]]


def _measure(command: list[str]) -> tuple[float, float]:
    """Seconds, as a timed call reports them or else in all, and the peak memory in GB."""
    with TemporaryDirectory() as home:
        start = time.perf_counter()
        environment = os.environ | {"ABGATE_HOME": home, "AIRFLOW_HOME": home}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        raise ChildProcessError(f"{command} failed.")
    return float(printed.split()[-1]) if _CALLS in command else seconds, usage.ru_maxrss / 2**20


def _written(data: Data) -> Path:
    """Elsewhere, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(data).result()


def _one_study(folder: Path) -> Path:
    (studies := folder / "studies").mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(off_policy_data(folder, 1_000_000), studies))


def _cases(folder: Path, peers: str | None) -> Iterator[tuple[str, Command]]:
    def call(name: str, data: Data, python: str = sys.executable) -> Command:
        return lambda: [python, "-m", _CALLS, name, str(_written(data).parent)]

    def evaluate(data: Data) -> Command:
        return lambda: [sys.executable, "-m", "abgate", "evaluate", str(_written(data))]

    small, large, huge = (partial(off_policy_data, folder, 10**power) for power in (6, 7, 8))
    yield "1M rows, IPS and SNIPS: `evaluation.off_policy`", call("our_ips", small)
    yield "1M rows: a bare DuckDB join and sum", call("bare_ips", small)
    yield "1M rows: a pandas join and vw-estimators", call("vw_ips", small)
    yield "1M rows: `abgate evaluate`", evaluate(small)
    yield "1M rows: the same with ten candidates", evaluate(partial(small, 10))
    yield "1M rows: the same with `dr` and a fitted model", evaluate(partial(small, 1, "dr"))
    yield "10M rows: `abgate evaluate`", evaluate(large)
    yield "10M rows: a bare join, sum and sum-to-one check", call("bare_files", large)
    yield "100M rows: `abgate evaluate`", evaluate(huge)
    lists = partial(ranking_data, folder)
    yield "Ranking: `evaluation.offline`", call("our_ranking", lists)
    for peer, name in _PEERS.items() if peers else ():
        yield f"Ranking: {peer}", call(name, lists, str(peers))
    yield "`abgate --help`", lambda: [sys.executable, "-m", "abgate", "--help"]
    yield "Parsing the DAG files", call("parse_dags", partial(_one_study, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the rows whose title has this text")
    options = parser.parse_args()
    print("| Work | Seconds | GB |\n|---|---:|---:|")
    for title, command in _cases(options.folder, options.peers):
        if options.only in title:
            runs = [_measure(command()) for _ in range(options.repeats)]
            seconds, memory = zip(*runs, strict=True)
            print(f"| {title} | {median(seconds):.2f} | {max(memory):.2f} |", flush=True)


if __name__ == "__main__":
    main()
