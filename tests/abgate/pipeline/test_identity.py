"""What is cleared is what was judged: a version follows what a candidate does."""

import os
import py_compile
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import abgate
from abgate.gate.evidence import Snapshot
from abgate.ledger.decisions import append_decision
from abgate.pipeline.clearance import check_clearance
from abgate.pipeline.launch import launch
from tests import shop
from tests.pipeline import recorded_run

pytestmark = pytest.mark.slow

LOG = shop.log(3000)
QUICK = {"ope": {"estimators": []}}
HEAD = "import os, pathlib, sys\nHERE = pathlib.Path(__file__).parent\n"


def judged(study):
    return recorded_run(study).decision.read().candidates["new"]


def cleared(version=None):
    return check_clearance("shop", "new", version).cleared


def with_model(work, code, answer="BEST", log=LOG):
    body = f"def policy(requests):\n    return requests.assign(item_id={answer})\n"
    (work.folder / "model.py").write_text(f"{HEAD}{code}\n{body}")
    return work.study(log, {"callable": "model:policy"}, **QUICK)


def with_column(work, log, policy=shop.BETTER):
    return work.study(log.assign(p_new=policy[log["item_id"]]), {"column": "p_new"}, **QUICK)


# Each model's code, and the file that it loads. With none, Python cannot see the loading.
LOADERS = {
    "a module under src": (
        "sys.path.insert(0, str(HERE / 'src'))\nfrom best import BEST",
        "src/best.py",
    ),
    "its own weights": ("BEST = int((HERE / 'weights.txt').read_text()[-1])", "weights.txt"),
    "a native reader": (
        "import pyarrow.parquet as pq\nBEST = pq.read_table(HERE / 'w.parquet')['best'][0].as_py()",
        None,
    ),
    "the environment": ("BEST = int(os.environ['BEST'])", None),
}


@pytest.mark.parametrize("loader", LOADERS)
def test_a_function_is_all_that_it_loads(work, monkeypatch, loader):
    def train(best):
        work.save("src/unused.csv", pd.DataFrame())
        work.save("w.parquet", pd.DataFrame({"best": [best]}))
        for name in ("src/best.py", "weights.txt"):
            (work.folder / name).write_text(f"BEST = {best}")
        monkeypatch.setenv("BEST", str(best))

    code, file = LOADERS[loader]
    train(3)
    manifest = launch(recorded_run(study := with_model(work, code)), 0)
    assert [each["name"] for each in manifest["artifact"]["files"][1:]] == [file] * bool(file)
    train(0)
    clearance = check_clearance("shop", "new")
    assert not clearance.cleared and (file or "answers the same requests") in clearance.reason
    second = judged(study)
    assert (second.verdict, second.look.tries) == ("fail", 2)
    assert second.version != manifest["version"]


def test_a_function_keeps_its_version_as_the_log_moves_on(work):
    versions = [
        judged(with_model(work, "BEST = 3", log=log)).version
        for log in (LOG[:1000], LOG[:2000], LOG[2000:])
    ]
    assert len(set(versions)) == 1


def test_a_function_that_draws_at_random_is_known_by_its_files(work):
    code = "import numpy as np\nSHARES = np.loadtxt(HERE / 'shares.txt')"
    np.savetxt(work.folder / "shares.txt", [0, 0, 0.1, 0.9])
    study = with_model(work, code, "np.random.default_rng().choice(4, len(requests), p=SHARES)")
    first, second = judged(study), judged(study)
    assert cleared() and (second.version, second.look.tries) == (first.version, 2)
    np.savetxt(work.folder / "shares.txt", shop.WORSE)
    assert not cleared()


@pytest.mark.parametrize("edited", ["model.py", "best.py"])
def test_cached_bytecode_does_not_hide_an_edit(work, edited):
    (work.folder / "best.py").write_text("BEST = 3")
    study = with_model(work, "BEST = 3" if edited == "model.py" else "from best import BEST")
    os.utime(file := work.folder / edited, (0, 0))
    py_compile.compile(file, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    file.write_text(file.read_text().replace("BEST = 3", "BEST = 0"))
    os.utime(file, (0, 0))
    assert abgate.evaluate(study).candidates["new"].verdict == "fail"


@pytest.mark.parametrize(
    "lacking", [[], ["timestamp"], ["request_id"], ["timestamp", "request_id"]], ids=str
)
def test_a_column_may_gain_rows_but_not_change_them(work, lacking):
    log = shop.log(6000).drop(columns=lacking)
    first = judged(with_column(work, log[:3000]))
    study = with_column(work, log)
    assert cleared() and judged(study).version == first.version
    study = with_column(work, log, shop.WORSE)
    assert "other values" in check_clearance("shop", "new").reason
    assert judged(study).version != first.version
    assert judged(with_column(work, log)).version == first.version


def test_a_column_may_lose_rows_but_not_all_of_them(work):
    judged(with_column(work, LOG[:2000]))
    with_column(work, LOG[1000:])
    assert cleared()
    with_column(work, LOG[2000:])
    assert "give --version" in check_clearance("shop", "new").reason


def test_each_rewrite_of_a_column_is_a_try_if_only_of_one_row(work):
    log, found = LOG.assign(p_new=shop.WORSE[LOG["item_id"]]), []
    for row in (0, 0, 1, 2):
        log.loc[row, "p_new"] = 0.5
        found.append(judged(work.study(log, {"column": "p_new"}, **QUICK)).look)
    assert [(each.tries, each.share) for each in found] == [(1, 1), (1, 1), (2, 1 / 4), (3, 1 / 12)]


def labelled(work, policy, label):
    return work.study(LOG, candidates={"new": {"policy": policy, "version": label}}, **QUICK)


def test_a_declared_version_is_only_a_label(work):
    manifest = launch(recorded_run(labelled(work, shop.BETTER, "v2")), 0)
    assert manifest["label"] == "v2" and cleared("v2")
    renamed = judged(labelled(work, shop.BETTER, "v3"))
    assert (renamed.version, renamed.look.tries) == (manifest["version"], 1)
    study = labelled(work, shop.WORSE, "v3")
    assert not cleared() and not cleared("v3") and cleared(renamed.version)
    assert judged(study).look.tries == 2


def test_an_earlier_release_s_clearance_of_a_label_is_for_the_files_that_it_judged(work):
    run = recorded_run(labelled(work, shop.BETTER, "v2"))
    (decision := run.decision.read()).id = "earlier"
    decision.candidates["new"].version = "v2"
    append_decision(decision, run.request, Snapshot(files=run.snapshot.files, versions=["v2"]))
    assert "clears version v2" in check_clearance("shop", "new").reason
    labelled(work, shop.WORSE, "v2")
    assert not cleared() and not cleared("v2")


def test_a_query_is_its_rows_in_any_order(work, monkeypatch):
    def store(rows):
        with closing(sqlite3.connect(work.folder / "scores.db")) as database:
            rows.to_sql("policy", database, if_exists="replace", index=False)

    monkeypatch.setenv("AIRFLOW_CONN_DB", f"sqlite:///{work.folder}/scores.db")
    store(shop.policy(shop.BETTER))
    judged(labelled(work, {"connection": "db", "query": "SELECT * FROM policy"}, "v2"))
    store(shop.policy(shop.BETTER)[::-1])
    assert cleared()
    store(shop.policy(shop.WORSE))
    assert "other files or settings" in check_clearance("shop", "new").reason
