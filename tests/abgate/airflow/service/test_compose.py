"""The compose file's own commands, settings and health checks, run as plain processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import yaml

from tests.abgate.airflow.service.driver import Api, eventually
from tests.fixtures import ROOT, MailServer, free_port
from tests.shop import command

SECRETS = {"POSTGRES_PASSWORD": "password", "ABGATE_JWT_SECRET": "x" * 64}


@pytest.fixture
def compose(tmp_path):
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose on PATH")

    (tmp_path / "env").write_text("AIRFLOW_CONN_DEPLOY=http://deploy\n")

    def resolved(variables):
        line = ["docker-compose", "--env-file", tmp_path / "env", "config"]
        env = {"PATH": os.environ["PATH"], "ABGATE_ENV_FILE": str(tmp_path / "env"), **variables}
        return subprocess.run(line, cwd=ROOT, env=env, capture_output=True, text=True)

    return resolved


def test_it_needs_secrets_and_publishes_on_loopback(compose):
    assert "docs/deploy.md" in compose({}).stderr
    services = yaml.safe_load(compose(SECRETS).stdout)["services"]
    assert services["scheduler"]["environment"]["AIRFLOW_CONN_DEPLOY"] == "http://deploy"
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert len(ports) == 2 and all("127.0.0.1" in str(port) for port in ports)
    assert {name for name, service in services.items() if "healthcheck" not in service} == {
        "migrate"
    }


def test_its_services_decide_and_send_a_delayed_alert(compose, postgres, bucket, work, tmp_path):
    """The home is moved to S3, so that no task finds another's files on its disk."""
    work.study(alerts={"to": "team@example.com"}, health={"enabled": False})
    mail, port, state = MailServer(), free_port(), tmp_path / "state"
    text = compose(SECRETS).stdout
    for in_container, here in {
        "postgresql+psycopg://abgate:password@postgres:5432/abgate": postgres("compose"),
        "mailpit:1025": f"127.0.0.1:{mail.port}",
        **dict.fromkeys(["api-server:8080", "localhost:8080"], f"127.0.0.1:{port}"),
        "0.0.0.0": "127.0.0.1",
        ": /state": f": {state}",
        ": /studies": f": {work.folder}",
        "/opt/abgate": str(ROOT),
    }.items():
        assert in_container in text
        text = text.replace(in_container, here)
    services = yaml.safe_load(text)["services"]
    env = os.environ | services["migrate"]["environment"] | {"AIRFLOW__API__PORT": str(port)}
    (scratch := tmp_path / "tmp").mkdir()
    env |= {"ABGATE_HOME": "s3://shop/home", "TMPDIR": str(scratch)}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    quietly = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def stop(process):
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    subprocess.run(services["migrate"]["command"], check=True, **quietly)
    with ExitStack() as running:
        for name in ("api-server", "dag-processor", "scheduler"):
            started = subprocess.Popen(services[name]["command"], start_new_session=True, **quietly)
            running.callback(stop, started)
            check = services[name]["healthcheck"]["test"][1:]
            eventually(lambda check=check: subprocess.run(check, **quietly).returncode == 0)
        url, password = (
            f"http://127.0.0.1:{port}",
            json.loads((state / "passwords.json").read_text())["admin"],
        )
        api = Api(url, "admin", password)
        eventually(lambda: len(api.read("dags")["dags"]) == 2)
        remote = os.environ | {"ABGATE_URL": url, "ABGATE_PASSWORD": password}
        assert command("trigger", "shop", env=remote).returncode == 0

        # The mail server is down, and the decision stands.
        assert api.ended(api.runs("abgate-shop")[0]) == "success"
        assert command("check", "shop", "new", env=env).returncode == 0
        running.callback(mail.start().stop)
        for _ in range(2):
            assert api.ended(api.start("abgate_outbox")) == "success"
        assert [message["Subject"] for message in mail.messages] == ["[abgate] shop: new PASS"]
        assert bucket.glob("shop/home/runs/*/launch-1.json") and bucket.ls("shop/home/served")
        assert "launched" in api.get("/abgate/").text
        eventually(lambda: not list(scratch.glob("abgate-home-*/runs")), seconds=30)
