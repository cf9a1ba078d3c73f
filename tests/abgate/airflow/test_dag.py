"""The real DAG, run by the command line, with mail received by a real SMTP server."""

import json
import shutil
from email import message_from_bytes, policy
from pathlib import Path

import pytest

import abgate
from abgate.cli import main
from abgate.ledger.decisions import find_records
from tests import shop
from tests.fixtures import ROOT
from tests.shop import command

pytestmark = pytest.mark.slow

ALERTS = {"to": ["team@example.com"]}


def recorded():
    return [json.loads(json.dumps(record.decision.to_dict())) for record in find_records()]


def test_a_pass_is_recorded_reported_mailed_and_cleared(work, mail):
    odd = "{{ 7*7 }} ../x <script> a'b\"c =1+1 é"
    candidates = {odd: {"policy": shop.BETTER}, "same": {"policy": shop.PRODUCTION}}
    study = work.study(name="{{ 6*7 }}/shop", candidates=candidates, alerts=ALERTS)
    done = command("run", study, "--json")
    decision = json.loads(done.stdout)
    assert done.returncode == 0
    assert [c["verdict"] for c in decision["candidates"].values()] == ["pass", "inconclusive"]
    assert recorded() == [decision]
    assert "Task instance" in Path(decision["report"]).with_name("airflow.log").read_text()
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Recorded", "The", "Launch"]

    [message] = mail.messages
    assert message.recipients == ["team@example.com"]
    assert message["Subject"] == f"[abgate] {{{{ 6*7 }}}}/shop: {odd} PASS, same INCONCLUSIVE"
    assert f"{odd}: pass" in message.get_body(("plain",)).get_content()
    assert "&lt;script&gt;" in message.get_body(("html",)).get_content()
    assert "image/png" in [part.get_content_type() for part in message.walk()]

    tuned = abgate.evaluate(study).to_dict()
    assert tuned["candidates"][odd]["lift"] == pytest.approx(decision["candidates"][odd]["lift"])
    assert len(recorded()) == len(mail.messages) == 1
    assert main(["check", "{{ 6*7 }}/shop", odd]) == 0
    assert main(["check", "{{ 6*7 }}/shop", "same"]) == 3


def test_a_block_exits_3_and_is_mailed(work, mail):
    done = command("run", work.study(shop.log().drop(columns="propensity"), alerts=ALERTS))
    assert done.returncode == 3 and "blocked" in done.stdout
    [message] = mail.messages
    assert "BLOCKED" in message["Subject"]
    assert "no column 'propensity'" in message.get_body(("plain",)).get_content()
    assert main(["check", "shop", "new"]) == 3


def test_a_crashing_task_fails_the_run_alerts_and_records_no_pass(work, mail):
    crash = (
        "import abgate.pipeline.measure as m\nreal = m._offline\n"
        "m._offline = lambda run, own, data: real(run, own, data) if own.name == 'new' else 1 / 0"
    )
    candidates = {name: {"policy": shop.BETTER} for name in ("new", "other")}
    done = command("run", work.study(candidates=candidates, alerts=ALERTS), "--json", prelude=crash)
    assert (done.returncode, done.stdout) == (1, "")
    assert "ZeroDivisionError" in done.stderr
    [message] = mail.messages
    assert "the run failed" in message["Subject"]
    assert "ZeroDivisionError" in message.get_body(("plain",)).get_content()
    assert recorded() == []
    assert main(["check", "shop", "new"]) == 3


@pytest.mark.parametrize("verb", ["run", "evaluate"])
def test_a_missing_input_exits_2_without_a_traceback(work, verb):
    done = command(verb, work.study("absent.csv"), "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "absent.csv" in done.stderr and "Traceback" not in done.stderr


def test_with_no_connection_the_alert_is_saved_and_nothing_is_contacted(work, monkeypatch):
    # A team's own Airflow settings must not leak into the embedded one.
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", f"sqlite:///{work.folder}/theirs.db")
    watch = (
        "import os, sys\n"
        "sys.addaudithook(lambda event, _: event == 'socket.connect' and os._exit(99))"
    )
    done = command("run", work.study(alerts=ALERTS), prelude=watch)
    assert done.returncode == 0, "99 means that it opened a connection"
    saved = Path(done.stdout.split("only saved: ")[1].splitlines()[0])
    assert saved.with_name("report.html").exists()
    assert "PASS" in message_from_bytes(saved.read_bytes(), policy=policy.default)["Subject"]
    assert not (work.folder / "theirs.db").exists()


@pytest.mark.parametrize(
    ("study", "expected", "verdicts"),
    [
        (
            "thompson-on-random",
            (0.0046, 0.00453356, 0.004604232164, 0.984651, 2467.40),
            {"inconclusive"},
        ),
        (
            "uniform-on-thompson",
            (0.0069, 0.003008626327, 0.003189423162, 0.943314, 655.71),
            {"inconclusive", "fail"},
        ),
    ],
)
def test_the_open_bandit_example(reference, tmp_path, capsys, study, expected, verdicts):
    folder = shutil.copytree(ROOT / "examples/open-bandit", tmp_path / "example")
    for file in (reference / "obd").glob("*.csv"):
        shutil.copyfile(file, folder / file.name)
    assert main(["evaluate", str(folder / f"{study}.yaml"), "--json"]) == 3
    decision = json.loads(capsys.readouterr().out)
    [candidate] = decision["candidates"].values()
    found = (
        decision["baseline"]["value"],
        candidate["ope"]["ips"]["value"],
        candidate["ope"]["snips"]["value"],
        candidate["coverage"]["mean_weight"],
        candidate["coverage"]["ess"],
    )
    assert found[:3] == pytest.approx(expected[:3], abs=1e-9)
    assert found[3:] == pytest.approx(expected[3:], rel=1e-5)
    assert candidate["verdict"] in verdicts


def test_sigterm_ends_a_run_before_it_records_or_launches(work):
    stop = (
        "import os, time, abgate.pipeline.gate as g\nreal = g.gate\n"
        "g.gate = lambda *given: (os.kill(os.getpid(), 15), time.sleep(5), real(*given))[-1]"
    )
    assert command("run", work.study(), prelude=stop).returncode == 143
    assert recorded() == []
