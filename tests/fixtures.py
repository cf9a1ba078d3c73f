import os
import shutil
import socket
from email import message_from_bytes, policy
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller

from tests.shop import Workspace

ROOT = Path(__file__).parent.parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def reference():
    folder = ROOT.parent / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/reference")
    return folder


@pytest.fixture(scope="session")
def airflow_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, airflow_cache):
    """Every test has its own state, and none of the developer's settings."""
    for name in [name for name in os.environ if name.startswith(("ABGATE_", "AIRFLOW"))]:
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    (folder / "cache").symlink_to(airflow_cache)
    monkeypatch.setenv("ABGATE_HOME", str(folder))
    return folder


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path / "work")


class MailServer:
    def __init__(self, **options):
        self.messages, self.port, self._options = [], free_port(), options
        self.uri = (
            f"smtp://127.0.0.1:{self.port}"
            "?disable_ssl=true&disable_tls=true&from_email=abgate%40example.com"
        )

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, **self._options)
        self._controller.start()
        return self

    def stop(self):
        self._controller.stop()

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        message.recipients = envelope.rcpt_tos
        self.messages.append(message)
        return "250 OK"


@pytest.fixture
def mail(monkeypatch):
    server = MailServer().start()
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", server.uri)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
