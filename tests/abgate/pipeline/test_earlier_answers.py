"""A nightly study asks its model only for what is new, and decides as if it had asked for all."""

import shutil
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from abgate import home
from abgate.pipeline.extract import extract
from abgate.pipeline.run import Run
from abgate.study.load import load_study
from abgate.study.request import Request
from evaluation.data.schemas import LOGGED_ROW

START, DAILY = datetime(2026, 3, 1, tzinfo=UTC), 300
MODEL = """
import pathlib, tastes
HERE = pathlib.Path(__file__).parent
def policy(requests):
    with (HERE / "asked").open("a") as asked:
        print(len(requests), file=asked)
    stock = int((HERE / "stock").read_text())
    rows = requests.loc[requests.index[requests.age != 20].repeat(2)]
    items = rows.groupby(level=0).cumcount()
    return rows.assign(item_id=items, score=tastes.SLOPE * rows.age * (items - 0.5) + stock)
"""


@pytest.fixture
def night(work):
    """Gives how many requests the model was asked, and the frozen answers in order."""
    rng, folder = np.random.default_rng(0), work.folder
    for day in range(5):
        (part := folder / "logs" / f"2026-03-0{day + 1}").mkdir(parents=True)
        log = {"request_id": day * DAILY + np.arange(DAILY), "age": rng.integers(20, 30, DAILY)}
        pd.DataFrame(log).assign(item_id=1, propensity=0.5, reward=1).to_parquet(part / "0.parquet")
    for name, text in {"model.py": MODEL, "tastes.py": "SLOPE = 1", "stock": "0"}.items():
        (folder / name).write_text(text)
    (path := folder / "study.yaml").write_text("""
        name: shop
        logs: {path: logs, features: [age], window: {days: 3}}
        candidates: {new: {policy: {callable: "model:policy"}}}""")

    def of(day):
        (folder / "asked").write_text("")
        shutil.rmtree((run := Run(folder / "run")).folder, ignore_errors=True)
        given = {"study_path": path, "study": load_study(path), "candidates": ["new"]}
        extract(run, Request(id="night", as_of=START + timedelta(day), **given))
        files = run.snapshot.files["candidates/0/policy"]
        answers = pd.concat(pd.read_parquet(home.snapshots() / file.stored) for file in files)
        asked = sum(map(int, (folder / "asked").read_text().split()))
        return asked, answers.sort_values([LOGGED_ROW, "item_id"]).values.tolist()

    assert of(3)[0] == 3 * DAILY
    return of


def test_only_new_requests_and_a_sample_are_asked(night):
    asked, answers = night(4)
    assert asked == DAILY + 200
    assert night(5)[0] == DAILY + 200
    shutil.rmtree(home.snapshots())
    assert night(4) == (3 * DAILY, answers)


def test_a_change_to_an_import_or_to_what_it_reads_has_all_asked_again(work, night):
    (work.folder / "tastes.py").write_text("SLOPE = -1")
    assert night(4)[0] == 3 * DAILY
    (work.folder / "stock").write_text("100")
    asked, answers = night(4)
    assert asked == 200 + 3 * DAILY
    assert min(score for *_, score in answers) > 80
