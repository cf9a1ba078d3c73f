"""Times abgate beside a bare query and its peers, each in a process of its own.

    python -m benchmarks.speed FOLDER [--peers PYTHON] [--repeats 3] [--only REGEX]

FOLDER receives about 35 GB of data, and TMPDIR needs 20 GB. PYTHON has the peers.
"""

import argparse
import os
import re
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

from benchmarks import awkward
from benchmarks.recommender import CURVE, EPSILON, FEWER, SHAPES, recommender_data, reshaped_data
from benchmarks.workloads import off_policy_data, ranking_data

_CALLS = "benchmarks.calls"
_PEERS = {
    "RecTools, sorted as a grid": "rectools_grid",
    "RecTools, sorted with `np.lexsort`": "rectools_sorted",
    "pytrec-eval": "trec_ranking",
    "ranx": "ranx_ranking",
}

Figures = tuple[float, float, float]
Data = Callable[[], Path]
# The last of the commands is measured. Those before it have used the same home.
Commands = Callable[[], list[list[str]]]


def _measure(commands: list[list[str]]) -> Figures:
    """Seconds and CPU seconds, as a timed call reports them or else in all, and the peak in GB."""
    with TemporaryDirectory() as home:
        environment = os.environ | {"ABGATE_HOME": home, "AIRFLOW_HOME": home}
        for command in commands:
            start = time.perf_counter()
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
            printed = process.stdout.read() if process.stdout else ""
            _, status, usage = os.wait4(process.pid, 0)
            seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            if os.waitstatus_to_exitcode(status) not in (0, 3):
                raise ChildProcessError(f"{command} failed.")
    if _CALLS in command:
        seconds, cpu = map(float, printed.split()[-2:])
    return seconds, cpu, usage.ru_maxrss / 2**20


def _written(data: Data) -> Path:
    """Elsewhere, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(data).result()


def _one_study(folder: Path) -> Path:
    (studies := folder / "studies").mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(off_policy_data(folder, 1_000_000), studies))


def _call(name: str, data: Data, python: str = sys.executable) -> Commands:
    return lambda: [[python, "-m", _CALLS, name, str(_written(data).parent)]]


def _evaluate(*studies: Data) -> Commands:
    return lambda: [[sys.executable, "-m", "abgate", "evaluate", str(_written(s))] for s in studies]


def _recommender_cases(folder: Path) -> Iterator[tuple[str, Commands]]:
    for size, requests in {"1M": 1_000_000, "10M": 10_000_000}.items():
        study = partial(recommender_data, folder, requests)
        yield f"{size} requests: the bare query", _call("bare_recommender", study)
        yield f"{size} requests: `abgate evaluate`", _evaluate(study)
    study = partial(recommender_data, folder, 1_000_000, 3)
    yield "1M requests, three candidates: `abgate evaluate`", _evaluate(study)
    for shape in SHAPES:
        study = partial(reshaped_data, folder, 1_000_000, shape)
        yield f"1M requests, {shape}: the bare query", _call("bare_recommender", study)
        yield f"1M requests, {shape}: `abgate evaluate`", _evaluate(study)
    explores = partial(reshaped_data, folder, 1_000_000, FEWER, name="explores")
    explores = partial(explores, policy={"epsilon": EPSILON})
    yield f"1M requests, {FEWER} and explores: `abgate evaluate`", _evaluate(explores)
    study, by_curve = partial(recommender_data, folder, 100_000), {"estimator": "item_position"}
    yield "100,000 requests: `abgate evaluate`", _evaluate(study)
    drawn = partial(study, name="drawn", policy={"temperature": 1})
    yield "100,000 requests: the candidate has a temperature", _evaluate(drawn)
    for name, curve in {"given": CURVE, "estimated": "estimated"}.items():
        curved = partial(study, name=name, logs={"position_bias": curve}, gate=by_curve)
        yield f"100,000 requests: the position curve is {name}", _evaluate(curved)
    yield "100,000 requests: fifty candidates", _evaluate(partial(study, 50))


def _awkward_cases(folder: Path) -> Iterator[tuple[str, Commands]]:
    yield "A model: the first night", _evaluate(partial(awkward.nightly_data, folder, 7000))
    for rows in (30_000, 300_000, 3_000_000):
        yield f"A guest id: {rows:,} rows", _evaluate(partial(awkward.guest_data, folder, rows))
    for form in ("parquet", "csv"):
        whole, split = (
            partial(awkward.small_files_data, folder, 100_000, form, each) for each in (False, True)
        )
        yield f"Files: one {form}", _evaluate(whole)
        yield f"Files: 2,000 {form}", _evaluate(split)
        yield f"Files: 2,000 {form}, seen before", _evaluate(split, split)
    long_list = partial(awkward.long_list_data, folder, 20_000, 100_000)
    yield "`ndcg@100000` with one long list", _evaluate(long_list)


def _cases(folder: Path, peers: str | None) -> Iterator[tuple[str, Commands]]:
    yield from _recommender_cases(folder)
    yield from _awkward_cases(folder)
    small, large, huge = (partial(off_policy_data, folder, 10**power) for power in (6, 7, 8))
    yield "1M rows, IPS and SNIPS: `evaluation.off_policy`", _call("our_ips", small)
    yield "1M rows: a bare DuckDB join and sum", _call("bare_ips", small)
    yield "1M rows: a pandas join and vw-estimators", _call("vw_ips", small)
    yield "1M rows: `abgate evaluate`", _evaluate(small)
    yield "1M rows: the same with fifty candidates", _evaluate(partial(small, 50))
    yield "1M rows: the same with `dr` and a fitted model", _evaluate(partial(small, 1, "dr"))
    yield "10M rows: `abgate evaluate`", _evaluate(large)
    yield "10M rows: a bare join, sum and sum-to-one check", _call("bare_files", large)
    yield "100M rows: `abgate evaluate`", _evaluate(huge)
    lists = partial(ranking_data, folder)
    yield "Ranking: `evaluation.offline`", _call("our_ranking", lists)
    for peer, name in _PEERS.items() if peers else ():
        yield f"Ranking: {peer}", _call(name, lists, str(peers))
    yield "`abgate --help`", lambda: [[sys.executable, "-m", "abgate", "--help"]]
    yield "Parsing the DAG files", _call("parse_dags", partial(_one_study, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the rows whose title matches this")
    options = parser.parse_args()
    cases = dict(_cases(options.folder, options.peers))
    runs: dict[str, list[Figures]] = {
        title: [] for title in cases if re.search(options.only, title)
    }
    # In turns, so that a machine that is slow for a while is slow for all.
    for title in [*runs] * options.repeats:
        runs[title].append(figures := _measure(cases[title]()))
        print(f"{title}: {figures[0]:.2f} s", file=sys.stderr)
    print("| Work | Seconds | CPU seconds | GB |\n|---|---:|---:|---:|")
    for title, measured in runs.items():
        seconds, cpu, memory = zip(*measured, strict=True)
        figures = median(seconds), median(cpu), max(memory)
        print(f"| {title} | {' | '.join(f'{each:.2f}' for each in figures)} |")


if __name__ == "__main__":
    main()
