"""No partial file is taken for whole, no decision is lost or doubled, and a re-run recovers."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import abgate
from abgate.cli import main
from abgate.ledger.decisions import find_records
from abgate.pipeline.clearance import check_clearance
from abgate.sources import store
from tests import shop
from tests.fixtures import ROOT
from tests.pipeline import recorded_run

pytestmark = pytest.mark.slow

# Runs the steps as a retried DAG run would, each time killed one write later than the last.
KILLED_AT_EVERY_WRITE = """
import os, signal, sys
from datetime import UTC, datetime
from pathlib import Path
import abgate.pipeline.local, validations.library
from abgate import home
from abgate.ledger.decisions import find_records
from abgate.pipeline.run import Request, Run
from abgate.pipeline.record import record
from abgate.study.load import load_study

validations.library.great_expectations()
path, real_sync = Path(sys.argv[1]), os.fsync
request = Request(id="run", study_path=path, study=load_study(path), candidates=["new"],
                  as_of=datetime.now(UTC), dag_id="dag", dag_run_id="run")
for survives in range(100):
    if (child := os.fork()) == 0:
        writes = iter(range(survives + 1))
        def sync(descriptor):
            if next(writes) == survives:
                os.ftruncate(os.open(f"/dev/fd/{descriptor}", os.O_WRONLY), 10)
                os.kill(os.getpid(), signal.SIGKILL)
            real_sync(descriptor)
        os.fsync = sync
        run = Run(home.runs() / "run")
        abgate.pipeline.local.judge(run, request)
        record(run)
        os._exit(0)
    if os.waitpid(child, 0)[1] == 0:
        break
    assert not (home.home() / "ledger.db").exists() or not find_records()
print(survives)
"""


def test_a_run_killed_in_the_middle_of_each_write_recovers(work):
    study = work.study()
    done = subprocess.run(
        [sys.executable, "-c", KILLED_AT_EVERY_WRITE, study],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert int(done.stdout) >= 7, done.stderr
    [kept] = find_records()
    assert kept.decision.to_dict()["candidates"]["new"]["lift"] == pytest.approx(
        work.judge()["lift"]
    )


@pytest.mark.parametrize("room", [1000, 100_000])
def test_a_disk_that_fills_up(work, room):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = shop.command("evaluate", study := work.study(), preexec_fn=limit_file_size)
    assert (
        done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr
    )
    assert abgate.evaluate(study).baseline.rows == 6000


def test_an_input_that_changes_while_it_is_copied(work, monkeypatch):
    study, real_copy = work.study(), store.shutil.copyfile

    def append_then_copy(*arguments):
        with open(arguments[0], "a") as log:  # noqa: PTH123
            log.write("6000,1,2026-03-11,1,0.3,1\n")
        return real_copy(*arguments)

    with monkeypatch.context() as patched, pytest.raises(abgate.DataError, match="changed while"):
        patched.setattr(store.shutil, "copyfile", append_then_copy)
        abgate.evaluate(study)
    assert abgate.evaluate(study).baseline.rows == 6001


def test_one_study_four_times_at_once(work, mail, home):
    (home / "cache").unlink()
    study = work.study(alerts={"to": "team@example.com"})
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda _: shop.command("run", study, "--json"), range(4)))
    assert [each.returncode for each in done] == [0] * 4
    ids = sorted(json.loads(each.stdout)["id"] for each in done)
    assert ids == sorted(record.decision.id for record in find_records())
    assert len(set(ids)) == len(mail.messages) == 4


def test_reproduce_needs_only_the_snapshot_and_notices_changes(work, home, capsys):
    run = recorded_run(work.study(ope={"estimators": ["dr"]}))
    [log] = run.snapshot.files["logs"]
    for name in (log.stored, log.sha256):
        (home / "snapshots" / name).write_text("damaged")
        assert main(["reproduce", run.request.id]) == 0
    for file in work.folder.iterdir():
        file.unlink()
    assert main(["reproduce", run.request.id]) == 0
    shop.log(seed=1).to_parquet(home / "snapshots" / log.stored)
    assert main(["reproduce", run.request.id]) == 2
    assert "study-logs.csv is damaged" in capsys.readouterr().err


def test_pruning_spares_the_ledger_and_what_is_in_use(work, home, capsys):
    old = recorded_run(work.study(shop.log(seed=1)))
    for file in (home / "snapshots").iterdir():
        os.utime(file, (0, time.time() - 40 * 86_400))
    new = recorded_run(work.study())
    assert main(["prune", "--older-than", "30"]) == 0
    assert [main(["reproduce", run.request.id]) for run in (old, new)] == [2, 0]
    assert "pruned" in capsys.readouterr().err
    assert len(find_records()) == 2 and check_clearance("shop", "new")[0]


@pytest.mark.parametrize("left", [0, 20])
def test_notes_that_a_power_cut_left_in_part_are_made_again(work, home, left):
    before = work.judge()["lift"]
    notes = list((home / "snapshots").glob("*.json"))
    assert notes
    for note in notes:
        note.write_bytes(note.read_bytes()[:left])
    assert work.judge()["lift"] == pytest.approx(before)


def test_every_frozen_file_is_on_the_disk_before_a_recorded_run_names_it(work, home, monkeypatch):
    synced, real_sync = [], os.fsync

    def sync(descriptor):
        real_sync(descriptor)
        synced.append(os.fstat(descriptor).st_ino)

    # A trial stores the files first, and does not wait for the disk.
    abgate.evaluate(study := work.study())
    monkeypatch.setattr(os, "fsync", sync)
    snapshot = recorded_run(study).snapshot_file.path
    frozen = {file.stat().st_ino for file in (home / "snapshots").iterdir() if not file.suffix}
    # The log and the policy, each as it was given and as Parquet.
    assert len(frozen) == 4
    assert frozen <= set(synced[: len(synced) - synced[::-1].index(snapshot.stat().st_ino)])
