"""No model ends the process or writes into --json, and no error is a traceback or a secret."""

import json
import sqlite3

import pytest

import abgate
from abgate.airflow.embedded import _is_whole
from abgate.cli import main
from abgate.ledger.clearance import check_clearance
from abgate.ledger.database import transaction
from tests import shop
from tests.fixtures import free_port
from tests.pipeline import recorded_run

LOG = shop.log(3000)
ONLY_IPS = {"estimators": []}
ANSWER = "return requests.assign(item_id=3)"


def model_study(work, body, **sections):
    (work.folder / "model.py").write_text(f"import os, sys\ndef policy(requests):\n    {body}\n")
    return work.study(LOG, {"callable": "model:policy"}, **{"ope": ONLY_IPS, **sections})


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


def test_a_change_to_what_a_model_imports_ends_its_clearance(work):
    (work.folder / "choices.py").write_text("BEST = 3")
    recorded_run(model_study(work, "import choices; return requests.assign(item_id=choices.BEST)"))
    assert check_clearance("shop", "new").cleared
    (work.folder / "choices.py").write_text("BEST = 0")
    assert "imports choices.py, which changed" in check_clearance("shop", "new").reason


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
