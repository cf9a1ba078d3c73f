"""Every file that a path names is read, counted or refused, and versions follow the folders."""

import hashlib
import io
import json
import os
import sys
import time
from datetime import UTC, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import abgate
from abgate.pipeline.clearance import check_clearance
from abgate.pipeline.run import Run
from abgate.sources.snapshot import frozen_rows
from abgate.sources.versions import present_version
from abgate.study.load import load_study
from evaluation.engines.duck import DuckEngine
from tests import shop
from tests.abgate.sources.reading import freeze, read, values
from tests.pipeline import recorded_run

LOG = shop.log(900)
ONLY_IPS = {"estimators": []}


def names(work, path):
    return [file.name for file in freeze(work.folder, path)[0]]


def column(work, path, header):
    with DuckEngine() as engine:
        stored = frozen_rows(engine, freeze(work.folder, path)[0])
        return [value for (value,) in engine.rows(f"FROM {stored.select(header)}")]


def version(work, policy):
    study = work.study("log.csv", policy)
    return present_version(load_study(study).candidates["new"], work.folder)


@pytest.mark.parametrize("path", ["logs", "logs/*/*.csv", "logs/**/*.csv", "logs/**"])
def test_links_are_followed_and_each_file_is_read_once(work, path):
    work.save("logs/date=2026-03-01/a.csv", LOG[:2])
    work.save("archive/b.csv", LOG[2:4])
    (work.folder / "logs/date=2026-03-02").symlink_to(work.folder / "archive")
    (work.folder / "logs/current").symlink_to("date=2026-03-01")
    (work.folder / "archive/loop").symlink_to(work.folder / "logs")
    assert names(work, path) == ["date=2026-03-01/a.csv", "date=2026-03-02/b.csv"]
    (work.folder / "logs/date=2026-03-03").symlink_to("unmounted")
    with pytest.raises(abgate.DataError, match="date=2026-03-03 is a link to unmounted"):
        names(work, path)


@pytest.mark.parametrize("path", ["logs", "logs/*/*.csv"])
def test_a_folder_that_cannot_be_listed_is_named(work, monkeypatch, path):
    def listdir(folder, real=os.listdir):
        # Permissions do not hold for root, as whom tests may run.
        if str(folder).endswith("closed"):
            raise PermissionError(13, "Permission denied", str(folder))
        return real(folder)

    for day in ("open", "closed"):
        work.save(f"logs/{day}/a.csv", LOG[:2])
    monkeypatch.setattr(os, "listdir", listdir)
    with pytest.raises(abgate.DataError, match=r"Permission denied.*logs/closed"):
        names(work, path)


def test_the_report_reconciles_files_lines_and_rows(work):
    work.save("logs/2026-02-01/old.csv", LOG[:5])
    work.save("logs/2026-03-01/a.parquet", LOG[:400])
    text = LOG[400:].assign(note=["two\nlines", *"x" * 499]).to_csv(index=False)
    (work.folder / "logs/2026-03-01/b.csv").write_text(f"Export\n{text}\n")
    (work.folder / "logs/_SUCCESS").touch()
    logs = {"path": "logs", "window": {"since": "2026-03-01"}}
    decision = abgate.evaluate(work.study(logs, ope=ONLY_IPS))
    with open(decision.report) as report:  # noqa: PTH123
        assert (
            "Logs: 2 files read, 1 outside the window, 1 hidden; 504 lines (500 with data, 1 above "
            "the header, 1 continuing a quoted value, 1 of header, 1 blank); 900 rows."
        ) in report.read()
    assert decision.baseline.rows_read == 900


def test_a_segment_that_one_file_names_otherwise_blocks(work):
    work.save("logs/a.csv", LOG[:600].assign(device="web"))
    work.save("logs/b.csv", LOG[600:].assign(device_type="tv"))
    candidate = work.judge({"path": "logs", "segments": ["device"]})
    assert candidate["verdict"] == "blocked"
    assert candidate["failed"]["partial_columns"]["examples"] == ["b.csv has no 'device'"]


def test_hive_s_default_partition_is_null(work):
    for folder in ("web", "__HIVE_DEFAULT_PARTITION__"):
        work.save(f"logs/device={folder}/a.csv", LOG[:1])
    assert column(work, "logs", "device") == [None, "web"]


def test_integer_ids_stay_exact_beside_a_file_of_doubles(work):
    work.save("logs/a.parquet", pd.DataFrame({"item_id": [2**60 + 1, 2**60 + 2]}))
    work.save("logs/b.parquet", pd.DataFrame({"item_id": [7.0]}))
    assert column(work, "logs", "item_id") == [str(2**60 + 1), str(2**60 + 2), "7.0"]


def test_a_formatted_cell_at_the_edge_of_a_sheet_costs_nothing(tmp_path):
    book = openpyxl.Workbook()
    for row in [["item_id", "reward"], *([n, 1] for n in range(2000))]:
        book.active.append(row)
    book.active["XFD1"].number_format = "0.00"
    book.save(saved := io.BytesIO())
    started = time.process_time()
    rows, _ = read(tmp_path, "log.xlsx", saved.getvalue())
    assert time.process_time() - started < 2
    assert (len(rows), rows[-1]) == (2000, {"item_id": "1999", "reward": "1"})


@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_a_damaged_snapshot_is_made_again(work, home, name):
    work.save(name, LOG)
    [file], _ = freeze(work.folder, name)
    kept = {path: path.read_bytes() for path in (home / "snapshots").iterdir()}
    for path, content in kept.items():
        path.write_bytes(content[:100] + bytes(100) + content[200:])
        if path.name == file.stored:
            with DuckEngine() as engine, pytest.raises(abgate.DataError, match="is damaged"):
                frozen_rows(engine, [file])
        assert freeze(work.folder, name)[0] == [file]
        assert path.read_bytes() == content


def test_swapping_a_policy_s_folders_ends_its_clearance(work):
    work.save("policy/device=app/p.csv", shop.policy(shop.BETTER))
    work.save("policy/device=web/p.csv", shop.policy([0.1, 0.2, 0.25, 0.45]))
    logs = {"path": shop.log().assign(device=["app", "web"] * 3000), "segments": ["device"]}
    recorded_run(work.study(logs, "policy", ope=ONLY_IPS))
    assert check_clearance("shop", "new").cleared
    for old, new in (("app", "was"), ("web", "app"), ("was", "web")):
        (work.folder / f"policy/device={old}").rename(work.folder / f"policy/device={new}")
    assert not check_clearance("shop", "new").cleared


def test_a_version_has_the_layout_only_where_one_is_set(work):
    name = work.save("policy/part.csv", shop.policy(shop.BETTER))
    digest = hashlib.sha256((work.folder / name).read_bytes()).hexdigest()
    recipe = json.dumps([{"policy": [digest]}, {"policy": [{}, None, None]}, None])
    released = hashlib.sha256(recipe.encode()).hexdigest()[:16]
    assert version(work, "policy") == released
    layouts = [{"names": ["a", "b"]}, {"names": ["b", "a"]}, {"quotes": False}, {"explode": ["a"]}]
    assert len({released, *(version(work, {"path": "policy", **each}) for each in layouts)}) == 5


def days_of(log):
    return pa.table(log.assign(date=log.timestamp.dt.strftime("%Y-%m-%d")))


def test_a_delta_table_gives_its_live_rows_and_its_version(work, home):
    table = work.folder / "table"
    write_deltalake(table, days_of(shop.log(900, seed=1)), partition_by="date")
    write_deltalake(table, days_of(LOG), partition_by="date", mode="overwrite")
    DeltaTable(table).delete("request_id < 10")
    write_deltalake(work.folder / "policy", shop.policy(shop.BETTER))
    logs = {"path": "table", "window": {"until": "2026-03-06"}}
    decision = abgate.evaluate(work.study(logs, "policy", ope=ONLY_IPS))
    live, candidate = LOG[10:450], decision.candidates["new"]
    assert decision.baseline.rows_read == len(live)
    ips = (live.reward * shop.BETTER[live.item_id] / live.propensity).mean()
    assert candidate.ope["ips"].value == pytest.approx(ips)
    [frozen] = Run(home / "evaluations" / decision.id).snapshot.files["logs"]
    assert frozen.delta_version == 2
    assert version(work, "policy") == candidate.version
    write_deltalake(work.folder / "policy", shop.policy(shop.WORSE), mode="overwrite")
    assert version(work, "policy") != candidate.version


def test_a_window_skips_a_delta_table_s_other_days(work):
    parts = {part: getattr(LOG.timestamp.dt, part) for part in ("year", "month", "day")}
    write_deltalake(work.folder / "table", LOG.assign(**parts), partition_by=list(parts))
    window = datetime(2026, 3, 2, tzinfo=UTC), datetime(2026, 3, 4, tzinfo=UTC)
    assert freeze(work.folder, "table", bounds=window)[0][0].rows == 180


@pytest.mark.parametrize("path", ["lake", "lake/table/data", "lake/table/*/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("_delta_log/0.json", "table is a Delta table.*that folder itself"),
        (".hoodie/hoodie.properties", "table is a Hudi table.*Export"),
        ("metadata/v1.metadata.json", "table is an Iceberg table.*Export"),
    ],
)
def test_a_table_format_is_never_read_as_files(work, path, marker, message):
    for name in ("data/a.parquet", marker):
        work.save(f"lake/table/{name}", LOG[:1])
    with pytest.raises(abgate.DataError, match=message):
        names(work, path)


def test_a_delta_table_that_cannot_be_read(work, monkeypatch):
    work.save("table/_delta_log/00000000000000000000.json", LOG[:1])
    with pytest.raises(abgate.DataError, match="Cannot read the Delta table"):
        names(work, "table")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(abgate.DataError, match=r"install abgate\[delta\]"):
        names(work, "table")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.jsonl.gz", pa.compress(b'{"a": 1}\n' * 999, "gzip", True)[:-20], "cut short"),
        ("log.parquet", b"PAR1" + bytes(400) + LOG.to_parquet()[404:], "not a whole Parquet"),
        ("log.csv", b'item_id,note\n1,"a\n2,b"\n', "lines after it look like rows"),
        ("log.jsonl", b'{"item_id": 1} {"item_id": 2}\n', "one JSON object on each line"),
        ("log.csv", b"item_id,note\n1," + bytes(512) + b"b\n", "it is damaged"),
    ],
    ids=["cut", "page", "stray quotes", "two objects", "zeroed"],
)
def test_damage_is_named(tmp_path, name, content, message):
    with pytest.raises(abgate.DataError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)


def test_a_quoted_value_may_look_like_a_row(tmp_path):
    content = 'item_id,reward,note\n1,0,"Nice.\nRed, green, and black"\n'
    rows, _ = read(tmp_path, "log.csv", content)
    assert values(rows, "note") == [("Nice.\nRed, green, and black",)]
    rows, _ = read(tmp_path, "log.csv", 'item_id,note\n1,"a\n2,b"\n', quotes=True)
    assert values(rows, "note") == [("a\n2,b",)]
