"""No model ends the process or writes into --json, and no error is a traceback or a secret."""

import json
import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from tenacity import Retrying, retry_if_not_result, stop_after_delay, wait_fixed

import abgate
from abgate.airflow.embedded import _is_whole
from abgate.cli import main
from abgate.ledger.database import transaction
from tests import shop
from tests.fixtures import free_port
from tests.pipeline import recorded_run

pytestmark = pytest.mark.slow

LOG = shop.log(3000)
ONLY_IPS = {"estimators": []}
MODEL = {"callable": "model:policy"}
PAUSE = wait_fixed(0.1)
ANSWER = "return requests.assign(item_id=3)"


def model_study(work, body, **sections):
    (work.folder / "model.py").write_text(f"import os, sys\ndef policy(requests):\n    {body}\n")
    return work.study(LOG, MODEL, **{"ope": ONLY_IPS, **sections})


def stops(capfd, *arguments, code=2):
    assert main(list(map(str, arguments))) == code
    return capfd.readouterr().err


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("sys.exit(0)", "model:policy failed in model.py, line 3: SystemExit: 0"),
        ("os._exit(0)", "model:policy exited with status 0 before"),
        ("os.kill(os.getpid(), 9)", "model:policy was killed by signal 9"),
    ],
)
def test_a_model_cannot_end_the_process(work, capfd, body, message):
    assert message in stops(capfd, "evaluate", model_study(work, body))


PLUGIN = """
import os, sys, evaluation
print("loading")
class Mean(evaluation.CustomEstimator):
    def terms(self, rows):
        {}
        return {{"value": rows.reward}}
"""


def test_neither_a_model_nor_a_plugin_writes_into_json(work, capfd):
    (work.folder / "ours.py").write_text(PLUGIN.format("os.write(1, b'terms')"))
    body = f"print('scoring'); os.system('echo child'); {ANSWER}"
    study = model_study(work, body, ope={"estimators": ["ours:Mean"]})
    assert main(["evaluate", str(study), "--json"]) == 0
    printed = capfd.readouterr()
    assert json.loads(printed.out)["baseline"]["rows"] == len(LOG)
    assert all(word in printed.err for word in ("loading", "terms", "scoring", "child"))


@pytest.mark.parametrize("code", ["import sys; sys.exit(0)", PLUGIN.format("sys.exit(0)")])
def test_a_plugin_that_exits_is_an_error(work, code):
    (work.folder / "ours.py").write_text(code)
    with pytest.raises(abgate.DataError, match=r"(?i)exit"):
        work.judge(LOG, ope={"estimators": ["ours:Mean"]})


SLOW = """
import os, pathlib, subprocess, sys, time
def policy(requests):
    worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    pathlib.Path(os.environ["PIDS"]).write_text(f"{os.getpid()} {worker.pid}")
    time.sleep(60)
"""


def eventually(condition, seconds):
    return Retrying(retry=retry_if_not_result(bool), stop=stop_after_delay(seconds), wait=PAUSE)(
        condition
    )


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("caller", ["evaluate", "run", "a script"])
def test_sigterm_ends_a_model_and_leaves_no_partial_file(work, home, tmp_path, caller):
    (work.folder / "model.py").write_text(SLOW)
    study, pids, temporary = work.study(LOG, MODEL), tmp_path / "pids", tmp_path / "tmp"
    temporary.mkdir()
    script = ["-c", "import abgate, sys; abgate.evaluate(sys.argv[1])"]
    command = [sys.executable, *(script if caller == "a script" else ["-m", "abgate", caller])]
    settings = os.environ | {"PIDS": str(pids), "TMPDIR": str(temporary)}
    with subprocess.Popen([*command, study], env=settings) as process:
        written = eventually(lambda: pids.exists() and pids.read_text(), 200)
        models = [psutil.Process(int(each)) for each in written.split()]
        assert list(home.rglob("*.partial"))
        process.terminate()
    eventually(lambda: all(map(has_ended, models)), 10)
    assert not list(home.rglob("*.partial"))
    if caller != "a script":
        assert process.returncode == 143 and not list(temporary.iterdir())


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_closed_pipe_changes_neither_the_work_nor_the_exit_code(work, form):
    reading, writing = os.pipe()
    os.close(reading)
    study, out = work.study(LOG, shop.WORSE, ope=ONLY_IPS), work.folder / "out"
    command = [sys.executable, "-m", "abgate", "evaluate", study, "--output", out, *form]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 3 and (out / "summary.md").exists()
    assert done.stderr.strip() in ("", "Nothing was recorded: `abgate run` does that.")


def modes(folder):
    return {stat.S_IMODE(each.stat().st_mode) for each in folder.rglob("*")}


@pytest.mark.parametrize(
    ("given", "of_home", "inside"),
    [
        (None, 0o700, {0o700, 0o600}),
        (0o755, 0o755, {0o700, 0o600}),
        (0o2770, 0o2770, {0o2770, 0o660}),
    ],
    ids=["new", "made by the user", "shared"],
)
def test_the_home_is_private_unless_it_is_shared(work, monkeypatch, given, of_home, inside):
    work.folder.chmod(0o2775)
    monkeypatch.setenv("ABGATE_HOME", str(folder := work.folder / "state"))
    if given:
        folder.mkdir()
        folder.chmod(given)
    abgate.evaluate(study := work.study(LOG, ope=ONLY_IPS))
    recorded_run(study)
    assert (stat.S_IMODE(folder.stat().st_mode), modes(folder)) == (of_home, inside)


def test_escape_codes_in_a_ragged_row_are_shown_as_text(work, capfd):
    (work.folder / "log.csv").write_text("item_id,reward\n1,0\n\x1b[2J\x9b1m\n")
    message = stops(capfd, "evaluate", work.study("log.csv"))
    assert r"\x1b[2J\x9b1m" in message and "\x1b" not in message


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql+psycopg://me@127.0.0.1:{port}/db?password=hunter2", "Cannot open the ledger"),
        ("postgresql+psycopg://me:hunter2@127.0.0.1:{port}/db", "Cannot open the ledger"),
        ("postgresql+absent://me:hunter2@127.0.0.1:{port}/db", "Cannot open the ledger"),
        ("postgresql://me:hunter2@127.0.0.1:port/db", "is not a URL"),
        ("postgresql://me:x@hunter2@127.0.0.1:{port}/db", "as %40"),
        ("sqlite:hunter2", "is not a URL"),
    ],
)
def test_a_ledger_that_cannot_be_opened(monkeypatch, capfd, url, message):
    monkeypatch.setenv("ABGATE_LEDGER", url.format(port=free_port()))
    printed = stops(capfd, "decisions")
    assert message in printed and "hunter2" not in printed


@pytest.mark.parametrize("start", [0, 4096])
def test_a_damaged_ledger(home, capfd, start):
    with transaction():
        pass
    ledger = home / "ledger.db"
    content = ledger.read_bytes()
    ledger.write_bytes(content[:start] + b"x" * (len(content) - start))
    assert "restore it from a backup" in stops(capfd, "decisions")


def test_airflow_s_cached_database_is_checked(tmp_path):
    sqlite3.connect(database := tmp_path / "airflow.db").execute("CREATE TABLE dag (id)")
    assert _is_whole(database)
    for content in (database.read_bytes()[:4096] + b"x" * 4096, b""):
        database.write_bytes(content)
        assert not _is_whole(database)


@pytest.mark.parametrize("tag", ["int", "float", "bool", "timestamp"])
def test_a_value_that_belies_its_yaml_tag(tmp_path, capfd, tag):
    (study := tmp_path / "study.yaml").write_text(f"name: !!{tag} abc\n")
    assert f"line 1: not valid YAML: the value is no {tag}" in stops(capfd, "evaluate", study)


def test_an_unexpected_error_is_one_message(monkeypatch, capfd):
    def fail(_):
        raise RuntimeError("at mysql://me:hunter2@host/db?token=hunter2")

    monkeypatch.setattr("abgate.evaluate", fail)
    message = stops(capfd, "evaluate", "study.yaml", code=1)
    assert "unexpected RuntimeError: at mysql://me:***@host/db?token=***" in message
