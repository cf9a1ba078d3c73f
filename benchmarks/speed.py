"""Times abgate beside a bare query and its peers, each in a process of its own.

    python -m benchmarks.speed FOLDER [--before CHECKOUT] [--peers PYTHON] [--only REGEX]

FOLDER receives about 35 GB of data, and TMPDIR needs 20 GB. CHECKOUT has release 0.3.1,
and PYTHON the peers.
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
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import awkward
from benchmarks.recommender import (
    CURVE,
    EPSILON,
    FEWER,
    SHAPES,
    clicks_data,
    recommender_data,
    reshaped_data,
)
from benchmarks.workloads import off_policy_data, ranking_data, suite_data

_CALLS = "benchmarks.calls"
_PEERS = {
    "RecTools, sorted as a grid": "rectools_grid",
    "RecTools, sorted with `np.lexsort`": "rectools_sorted",
    "pytrec-eval": "trec_ranking",
    "ranx": "ranx_ranking",
}

_BARE, _DEFAULT = "1M requests: the bare query", "1M requests: `abgate evaluate`"
_GIVEN, _THREE = "1M requests: the curve is given", "1M requests: three candidates"
_THREE_AGAIN = f"{_THREE}, again with one changed"
_TENTH, _TENFOLD = "100,000 requests: `abgate evaluate`", "10M requests: `abgate evaluate`"
_RATED = "100,000 requests: `ips_dcg@10` on the clicks"
_RATED_GIVEN = f"{_RATED}, the curve is given"
_ONE_OF_TEN, _TEN = "50,000 requests: one candidate", "50,000 requests: ten candidates"
_TEN_AGAIN = f"{_TEN}, again with one changed"
_SMALL, _BEFORE = "10,000 rows: `abgate evaluate`", ", release 0.3.1"
_CALL, _JOIN = "1M rows: `evaluation.off_policy`", "1M rows: a bare DuckDB join and sum"
# Each from the rows' seconds, with the most that it should be.
_RATIOS: dict[str, tuple[Callable[[dict[str, float]], float], float]] = {
    "1M requests, over the bare query": (lambda s: s[_DEFAULT] / s[_BARE], 3),
    "An estimated curve, over a given one": (lambda s: s[_DEFAULT] / s[_GIVEN], 1.15),
    "The same for `ips_dcg@10`": (lambda s: s[_RATED] / s[_RATED_GIVEN], 1.15),
    "A further candidate, over the bare query": (
        lambda s: (s[_THREE] - s[_DEFAULT]) / 2 / s[_BARE],
        1.5,
    ),
    "One of three changed, over one alone": (lambda s: s[_THREE_AGAIN] / s[_DEFAULT], 1),
    "One of ten changed, over one alone": (lambda s: s[_TEN_AGAIN] / s[_ONE_OF_TEN], 1),
    "Ten candidates, over release 0.3.1": (lambda s: s[_TEN] / s[_TEN + _BEFORE], 1 / 3),
    "10,000 rows, over release 0.3.1": (lambda s: s[_SMALL] / s[_SMALL + _BEFORE], 0.75),
    "`evaluation.off_policy`, over a bare join": (lambda s: s[_CALL] / s[_JOIN], 2.5),
    "1M requests, over 100,000": (lambda s: s[_DEFAULT] / s[_TENTH], 12),
    "10M requests, over 1M": (lambda s: s[_TENFOLD] / s[_DEFAULT], 12),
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


def _evaluate(*studies: Data, checkout: Path | None = None) -> Commands:
    python = (
        ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"] if checkout else [sys.executable]
    )
    return lambda: [[*python, "-m", "abgate", "evaluate", str(_written(s))] for s in studies]


def _target_cases(folder: Path, before: Path | None) -> Iterator[tuple[str, Commands]]:
    """Those that the ratios are taken from."""
    study = partial(recommender_data, folder, 1_000_000)
    yield _BARE, _call("bare_recommender", study)
    yield _DEFAULT, _evaluate(study)
    yield _GIVEN, _evaluate(partial(study, name="given", logs={"position_bias": CURVE}))
    yield _THREE, _evaluate(three := partial(study, 3))
    yield _THREE_AGAIN, _evaluate(three, partial(three, "again", retrained=True))
    yield _TENTH, _evaluate(partial(recommender_data, folder, 100_000))
    for title, name, curve in (_RATED, "rated", "estimated"), (_RATED_GIVEN, "rated-given", CURVE):
        yield title, _evaluate(partial(clicks_data, folder, 100_000, name, curve))
    # An earlier release estimates the curve only if it is told to.
    curved: dict[str, Any] = {
        "logs": {"position_bias": "estimated"},
        "gate": {"estimator": "item_position"},
    }
    study = partial(recommender_data, folder, 50_000, **curved)
    yield _ONE_OF_TEN, _evaluate(partial(study, 1, "estimated"))
    yield _TEN, _evaluate(ten := partial(study, 10, "estimated"))
    yield _TEN_AGAIN, _evaluate(ten, partial(study, 10, "again", retrained=True))
    yield _SMALL, _evaluate(small := partial(off_policy_data, folder, 10_000))
    for title, data in {_TEN: ten, _SMALL: small}.items() if before else ():
        yield f"{title}{_BEFORE}", _evaluate(data, checkout=before)
    yield _CALL, _call("our_ips", rows := partial(off_policy_data, folder, 1_000_000))
    yield _JOIN, _call("bare_ips", rows)


def _recommender_cases(folder: Path) -> Iterator[tuple[str, Commands]]:
    study = partial(recommender_data, folder, 10_000_000)
    yield "10M requests: the bare query", _call("bare_recommender", study)
    yield _TENFOLD, _evaluate(study)
    for shape in SHAPES:
        study = partial(reshaped_data, folder, 1_000_000, shape)
        yield f"1M requests, {shape}: the bare query", _call("bare_recommender", study)
        yield f"1M requests, {shape}: `abgate evaluate`", _evaluate(study)
    explores = partial(reshaped_data, folder, 1_000_000, FEWER, name="explores")
    explores = partial(explores, policy={"epsilon": EPSILON})
    yield f"1M requests, {FEWER} and explores: `abgate evaluate`", _evaluate(explores)
    study = partial(recommender_data, folder, 100_000)
    drawn = partial(study, name="drawn", policy={"temperature": 1})
    yield "100,000 requests: the candidate has a temperature", _evaluate(drawn)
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


def _other_cases(folder: Path, peers: str | None) -> Iterator[tuple[str, Commands]]:
    yield from _recommender_cases(folder)
    yield from _awkward_cases(folder)
    small, large, huge = (partial(off_policy_data, folder, 10**power) for power in (6, 7, 8))
    yield "1M rows: a pandas join and vw-estimators", _call("vw_ips", small)
    yield "1M rows: `abgate evaluate`", _evaluate(small)
    yield "1M rows: the same with fifty candidates", _evaluate(partial(small, 50))
    yield "1M rows: the same with `dr` and a fitted model", _evaluate(partial(small, 1, "dr"))
    yield "1M rows: the same with two expectations", _evaluate(partial(suite_data, folder, 10**6))
    yield "10M rows: `abgate evaluate`", _evaluate(large)
    yield "10M rows: a bare join, sum and sum-to-one check", _call("bare_files", large)
    yield "100M rows: `abgate evaluate`", _evaluate(huge)
    lists = partial(ranking_data, folder)
    yield "Ranking: `evaluation.offline`", _call("our_ranking", lists)
    for peer, name in _PEERS.items() if peers else ():
        yield f"Ranking: {peer}", _call(name, lists, str(peers))
    yield "`abgate --help`", lambda: [[sys.executable, "-m", "abgate", "--help"]]
    yield "Parsing the DAG files", _call("parse_dags", partial(_one_study, folder))


def _ratios(seconds: dict[str, float]) -> Iterator[str]:
    """A table's row for each ratio whose parts were both measured."""
    for title, (ratio, most) in _RATIOS.items():
        with suppress(KeyError):
            missed = ", missed" if ratio(seconds) > most else ""
            yield f"| {title} | {ratio(seconds):.2f} | {most:.3g}{missed} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--before", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="the rows whose kind or title matches this")
    options = parser.parse_args()
    kinds = {
        "target": _target_cases(options.folder, options.before),
        "other": _other_cases(options.folder, options.peers),
    }
    cases = {
        title: commands
        for kind, found in kinds.items()
        for title, commands in found
        if re.search(options.only, f"{kind}: {title}")
    }
    runs: dict[str, list[Figures]] = {title: [] for title in cases}
    # In turns, so that a machine that is slow for a while is slow for all.
    for title in [*runs] * options.repeats:
        runs[title].append(figures := _measure(cases[title]()))
        print(f"{title}: {figures[0]:.2f} s", file=sys.stderr)
    print("| Work | Seconds | CPU seconds | GB |\n|---|---:|---:|---:|")
    for title, measured in runs.items():
        seconds, cpu, memory = zip(*measured, strict=True)
        figures = median(seconds), median(cpu), max(memory)
        print(f"| {title} | {' | '.join(f'{each:.2f}' for each in figures)} |")
    medians = {title: median(each[0] for each in measured) for title, measured in runs.items()}
    if ratios := list(_ratios(medians)):
        print("\n| Ratio | Measured | Target |\n|---|---:|---:|", *ratios, sep="\n")


if __name__ == "__main__":
    main()
