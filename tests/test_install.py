"""A built wheel runs the main job outside the checkout, beside what a managed Airflow has."""

import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement

from tests.fixtures import ROOT
from tests.guides import follow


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


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of programs of a new environment that has the wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "-d", folder, cwd=ROOT)
    [wheel], python = folder.glob("*.whl"), folder / "env/bin/python"
    versions = pins("constraints.txt") | pins("constraints-airflow.txt")
    (folder / "pins.txt").write_text("\n".join(map("==".join, versions.items())))
    uv = sys.executable, "-m", "uv"
    run(*uv, "venv", "--python", sys.executable, "env", cwd=folder)
    run(*uv, "pip", "install", "--python", python, "-c", "pins.txt", wheel, "pip", cwd=folder)
    return python.parent


@pytest.mark.slow
def test_the_wheel_runs_the_demo_on_the_releases_of_airflow_s_time(programs, tmp_path):
    verdicts, truth = run(programs / "abgate", "demo", cwd=tmp_path).split("the truth is known")
    assert "Warning" not in verdicts
    assert all(verdict in truth for verdict in ("pass", "fail", "inconclusive", "blocked"))
    assert "retrained has the best offline score" in truth


@pytest.mark.slow
def test_the_guides_work_as_typed(programs, tmp_path):
    follow("log.md", tmp_path, programs)
    (tmp_path / "study.yaml").unlink()
    follow("ratings.md", tmp_path, programs)
    board = follow("notebook.md", tmp_path, programs).splitlines()[1:4]
    assert [row.split()[0] for row in board] == ["svd", "nmf", "(baseline)"]
