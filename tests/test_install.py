"""A built wheel runs the main job outside the checkout, beside what a managed Airflow has."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.fixtures import ROOT


def pins(file):
    lines = (ROOT / file).read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


def test_our_bounds_allow_the_releases_of_airflow_s_time():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = (project["dependencies"], *project["optional-dependencies"].values())
    ours = {each.name: each.specifier for group in groups for each in map(Requirement, group)}
    theirs = pins("constraints-airflow.txt")
    shared = ours.keys() & theirs.keys()
    assert len(shared) > 15
    assert not [name for name in shared if theirs[name] not in ours[name]]


@pytest.mark.slow
def test_the_wheel_runs_the_demo_on_the_releases_of_airflow_s_time(tmp_path):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", tmp_path, cwd=ROOT)
    [wheel], python = tmp_path.glob("*.whl"), tmp_path / "env/bin/python"
    versions = pins("constraints.txt") | pins("constraints-airflow.txt")
    (tmp_path / "pins.txt").write_text("\n".join(map("==".join, versions.items())))
    uv = sys.executable, "-m", "uv"
    run(*uv, "venv", "--python", sys.executable, "env")
    run(*uv, "pip", "install", "--python", python, "--constraint", "pins.txt", wheel)

    truth = run(python.with_name("abgate"), "demo").split("the truth is known")[1]
    assert all(verdict in truth for verdict in ("pass", "fail", "inconclusive", "blocked"))
    assert "retrained has the best offline score" in truth
