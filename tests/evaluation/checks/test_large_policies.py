"""The short cuts for a policy as long as its log must agree with the plain queries."""

import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from evaluation.checks import grouped
from evaluation.checks.grouped import Proven, prove
from evaluation.data import schemas
from evaluation.data.groupings import Grouping
from evaluation.data.joins import Joined
from evaluation.engines import duck
from evaluation.engines.threads import side_by_side
from evaluation.ope.estimators import Rows
from evaluation.ope.summaries import TermSums
from evaluation.policies.policy import Policy, of_table, probability, with_value
from evaluation.stats.clusters import Batch
from evaluation.workflow.frames import frame_input

REQUESTS = 3000


@pytest.fixture
def tables(monkeypatch):
    # Seven is no multiple of any key's rows, so that keys straddle batches.
    monkeypatch.setattr(duck, "BATCH_ROWS", 7)
    monkeypatch.setattr("evaluation.data.runs._ROWS_AT_ONCE", 10)
    monkeypatch.setattr(grouped, "_BLOCK", 5)

    def opened(log, policy):
        logs = frame_input(engine, log, "logs").read(schemas.LOGS)
        return logs, frame_input(engine, policy, "policy").read(schemas.POLICY).keyed(
            logs, None, ()
        )

    with duck.DuckEngine() as engine:
        yield opened


def data(items=4, requests=REQUESTS):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"request_id": rng.permutation(requests), "propensity": 0.1, "reward": 1})
    log["item_id"] = rng.integers(items + 2, size=requests)
    policy = pd.DataFrame(
        {
            "request_id": np.repeat(np.arange(requests), items),
            "item_id": np.tile(np.arange(items), requests),
            "probability": rng.dirichlet(np.ones(items), requests).ravel(),
        }
    )
    return log, policy


@pytest.mark.parametrize("items", [1, 4, 40])
def test_a_sound_policy_is_cleared(tables, items):
    assert prove(*tables(*data(items, 50))) == Proven(sound=True, covers=True)


def test_ids_stored_as_text_on_one_side_are_cleared(tables):
    log, policy = data(requests=50)
    assert prove(*tables(log.astype({"request_id": str}), policy)) == Proven(True, True)


@pytest.mark.parametrize("items", [4, 40])
@pytest.mark.parametrize("row", [0, 6, 7, -1])
@pytest.mark.parametrize("fault", ["sum", "blank", "repeat"])
def test_a_fault_in_any_place_is_not_cleared(tables, items, row, fault):
    log, policy = data(items, 50)
    label = policy.index[row]
    if fault == "repeat":
        policy.loc[label, "item_id"] = items - 1 if label % items == 0 else 0
    else:
        policy.loc[label, "probability"] += 0.002 if fault == "sum" else np.nan
    assert not prove(*tables(log, policy)).sound


def test_a_key_that_comes_twice_is_not_cleared(tables):
    log, policy = data(requests=50)
    assert not prove(*tables(log, pd.concat([policy, policy.head(4)]))).sound


@pytest.mark.parametrize("absent", range(12))
def test_any_missing_key_is_noticed(tables, absent):
    log, policy = data(requests=12)
    assert prove(*tables(log, policy[policy.request_id != absent])) == Proven(True, covers=False)


def test_as_many_keys_as_rows_may_still_be_the_wrong_ones(tables):
    log, policy = data(requests=12)
    assert not prove(*tables(log.replace({"request_id": {3: 12}}), policy)).covers
    assert prove(*tables(log.replace({"request_id": {3: 4}}), policy)).covers


def test_a_join_in_slices_gives_each_row_its_probability(tables, monkeypatch):
    monkeypatch.setattr(duck, "_JOINED_AT_ONCE", 700)
    monkeypatch.setattr(duck, "_BLOCK_BITS", 6)
    log, policy = data()
    logs, table = tables(log, policy)
    assert len(logs.engine.slices(logs.view)) == 5
    policy_of = Policy((of_table(table),), reused=True)
    weighted = with_value(logs, "probability", probability(logs, policy_of))
    found = logs.engine.rows(f"SELECT probability FROM {weighted.view} ORDER BY abgate_row")
    expected = log.merge(policy, how="left").probability.fillna(0)
    assert [probability for (probability,) in found] == expected.tolist()


def test_many_small_files_are_gathered_with_their_rows_and_columns(tmp_path, monkeypatch):
    paths = [tmp_path / f"{n}.parquet" for n in range(20)]
    for n, path in enumerate(paths):
        own = {"item_id": [n, 7] if n % 2 else ["007", "a"]} | ({"reward": 1.5} if n > 3 else {})
        pd.DataFrame(own).to_parquet(path)

    def rows():
        with duck.DuckEngine() as engine:
            stored = engine.parquet(paths, {"day": list(map(str, range(20)))})
            return stored.types, engine.rows(f"FROM {stored.select('*')}"), len(engine._held)

    *gathered, tables = rows()
    monkeypatch.setattr(duck, "_MANY_FILES", 21)
    assert tables == 1
    assert rows() == (*gathered, 0)


def test_what_a_scope_stored_is_let_go_and_still_answers():
    with duck.DuckEngine() as engine:
        before = engine.store("SELECT 1 AS n")
        with engine.scope():
            within = engine.store(f"SELECT n + 1 FROM {before}")
        assert engine.run("SELECT table_name FROM duckdb_tables()") == [(before,)]
        assert engine.value(f"FROM {within}") == 2


@pytest.mark.parametrize("broken", [0, 2])
def test_a_batch_that_cannot_be_written_is_never_left_out(broken):
    batches = [pa.record_batch({"n": ["text" if n == broken else n]}) for n in range(3)]
    with duck.DuckEngine() as engine, pytest.raises(ValueError, match="schema"):
        engine.transform("SELECT 1", lambda _: iter(batches), batches[1].schema)


def test_work_side_by_side_keeps_its_order_and_takes_few_items_ahead():
    items, second_is_done = iter(range(100)), threading.Event()

    def work(n):
        if n == 1:
            second_is_done.set()
        assert second_is_done.wait(10)
        return 12 // (3 - n)

    results = side_by_side(work, items, 2)
    assert [next(results) for _ in range(3)] == [4, 6, 12]
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert next(items) == 6


@pytest.mark.parametrize("run", [1, 10])
@pytest.mark.parametrize("sampled", [False, True])
def test_sums_by_user_and_group_are_the_same_where_a_user_s_rows_lie_together(run, sampled):
    rng = np.random.default_rng(0)
    users, values = rng.integers(5, size=600 // run).repeat(run), rng.normal(size=600)
    # The groups change within a user's run.
    groups, times = np.arange(600) // 25 % 2, rng.integers(1, 9, 600) if sampled else None
    by_group, x = Grouping("half", Joined("group"), ("a", "b"), True), Joined("x")
    sums = TermSums(
        Rows(x, x), lambda rows: {"x": rows.r}, Joined("times") if sampled else None, (by_group,)
    )
    sums.add(Batch({"x": values, "group": groups, "times": times}, users, [groups], None, 5))
    for group in (0, 1):
        counts = (groups == group) * (times if sampled else 1)
        for key, terms in {"n": 1, "x": values}.items():
            expected = np.bincount(users, counts * terms)
            assert sums.by_cluster((by_group, group))[key] == pytest.approx(expected)
