"""Drives a running Airflow as its users would."""

import time

import httpx

from tests.fixtures import ROOT

QUICK_SERVICE = {
    "AIRFLOW__CORE__EXECUTOR": "tests.abgate.airflow.service.warm.WarmExecutor",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "600",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
    "PYTHONPATH": str(ROOT),
}


def eventually(probe, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.5)
    return found


class Api(httpx.Client):
    def __init__(self, url, user, password):
        super().__init__(base_url=url, timeout=60)
        token = self.post("/auth/token", json={"username": user, "password": password})
        self.headers["Authorization"] = f"Bearer {token.raise_for_status().json()['access_token']}"

    def read(self, path):
        return self.get(f"/api/v2/{path}").raise_for_status().json()

    def start(self, dag, **conf):
        body = {"logical_date": None, "conf": conf}
        started = self.post(f"/api/v2/dags/{dag}/dagRuns", json=body).raise_for_status()
        return f"dags/{dag}/dagRuns/{started.json()['dag_run_id']}"

    def runs(self, dag):
        listed = self.read(f"dags/{dag}/dagRuns?order_by=id")["dag_runs"]
        return [f"dags/{dag}/dagRuns/{run['dag_run_id']}" for run in listed]

    def ended(self, path):
        """The final state of a run or a task."""
        final = ("success", "failed", "skipped", "upstream_failed")
        return eventually(lambda: (state := self.read(path)["state"]) in final and state)

    def waiting(self, task):
        eventually(lambda: self.get(f"/api/v2/{task}").json().get("state") == "awaiting_input")

    def answer(self, task, option, comment=""):
        body = {"chosen_options": [option], "params_input": {"comment": comment}}
        return self.patch(f"/api/v2/{task}/hitlDetails", json=body)

    def clear(self, run, task, index):
        dag, run_id = run.split("/dagRuns/")
        body = {"dry_run": False, "dag_run_id": run_id, "only_failed": False}
        body |= {"task_ids": [[task, index]], "include_downstream": True}
        self.post(f"/api/v2/{dag}/clearTaskInstances", json=body).raise_for_status()


def log_in(page, user, password):
    page.locator("input[name=username]").fill(user)
    page.locator("input[name=password]").fill(password)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(lambda url: "/auth/" not in url)
