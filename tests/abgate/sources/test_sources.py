"""A file as users save it gives the clean file's result, or a message that names the cause."""

import gzip
import io

import pandas as pd
import pyarrow as pa
import pytest

import abgate
from tests import shop

pytestmark = pytest.mark.slow

LOG = shop.log(900)
CSV = LOG.to_csv(index=False)
IPS = (LOG.reward * shop.BETTER[LOG.item_id] / LOG.propensity)[:450].mean()
WINDOW = {"until": "2026-03-06"}


def csv_with(**columns):
    return LOG.assign(**columns).to_csv(index=False).encode()


def workbook(**sheets):
    with pd.ExcelWriter(saved := io.BytesIO(), engine="openpyxl") as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, startrow=2, startcol=1)
            writer.sheets[name]["A1"] = "March export"
    return saved.getvalue()


SAVED_AS = {
    "log.xlsx": workbook(notes=pd.DataFrame({"note": ["hello"]}), log=LOG),
    "log.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "log.tsv": LOG.to_csv(index=False, sep="\t").encode(),
    "log.jsonl": LOG.to_json(orient="records", lines=True, date_format="iso").encode(),
    "array.json": LOG.assign(note="x" * 20_000)
    .to_json(orient="records", date_format="iso")
    .encode(),
    "spark.csv": csv_with(note='{"a": "b,c", "d": 1}').replace(b'""', b'\\"'),
    "serials.csv": csv_with(
        timestamp=(LOG.timestamp - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    ),
    "log.parquet": LOG.to_parquet(),
    "log.csv.gz": gzip.compress(CSV.encode()),
    "log.jsonl.gz": gzip.compress(
        LOG.to_json(orient="records", lines=True, date_format="iso").encode()
    ),
    "LOG.CSV": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode(),
    "semicolons.csv": LOG.to_csv(index=False, sep=";", decimal=",").encode(),
    "index.csv": LOG.to_csv().encode(),
    "title.csv": f"Export, March\n\n{CSV}\n,,,,,\n \n".encode(),
    "headers.csv": LOG.rename(columns=lambda c: f" {c.title().replace('_', ' ')}")
    .to_csv(index=False)
    .encode(),
    "booleans.csv": csv_with(reward=LOG.reward.astype(bool)),
    "floats.csv": csv_with(item_id=LOG.item_id.astype(float)),
    "offsets.csv": csv_with(
        timestamp=LOG.timestamp.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "seconds.csv": csv_with(timestamp=LOG.timestamp.dt.as_unit("s").astype("int64")),
    "milliseconds.csv": csv_with(timestamp=LOG.timestamp.dt.as_unit("ms").astype("int64")),
    "days.csv": csv_with(timestamp=LOG.timestamp.dt.strftime("%Y%m%d")),
    "wide.csv": LOG.join(pd.DataFrame(0, LOG.index, range(400)).add_prefix("f")).to_csv().encode(),
    "quoted.csv": csv_with(note='line one,\n"line two"'),
    "it's [1].csv": CSV.encode(),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_an_ordinary_file_gives_the_clean_result(work, name):
    (work.folder / name).write_bytes(SAVED_AS[name])
    candidate = work.judge({"path": name, "window": WINDOW})
    assert candidate["ope"]["ips"]["value"] == pytest.approx(IPS)


@pytest.mark.parametrize("path", ["logs", "logs/**/*.*", "logs/*"])
def test_a_folder_or_glob_of_mixed_files(work, path):
    work.save("logs/a.csv", LOG[:200])
    work.save("logs/day=2/b.parquet", LOG[200:][LOG.columns[::-1]])
    (work.folder / "logs/_SUCCESS").touch()
    assert work.judge({"path": path, "window": WINDOW})["ope"]["ips"]["value"] == pytest.approx(IPS)


def test_japanese_names_in_shift_jis(work):
    names = dict(enumerate(["靴", "帽子", "鞄", "傘"]))
    log = LOG.assign(item_id=LOG.item_id.map(names)).rename(columns={"item_id": "商品"})
    log.to_csv(work.folder / "log.csv", index=False, encoding="cp932")
    logs = {"path": "log.csv", "columns": {"item_id": "商品"}, "window": WINDOW}
    policy = shop.policy(shop.BETTER).assign(item_id=list(names.values()))
    with pytest.raises(abgate.DataError, match="set `encoding`"):
        work.judge(logs, policy)
    candidate = work.judge(logs | {"encoding": "cp932"}, policy)
    assert candidate["ope"]["ips"]["value"] == pytest.approx(IPS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", CSV.encode() + b"1,2\n", "Expected 6 columns, got 2"),
        ("log.csv", CSV.encode("utf-16"), "set `encoding`"),
        ("log.csv", b"item_id,reward,Reward\n1,0,1\n", "2 columns named 'reward'"),
        ("log.jsonl", b'{"item_id": 1}\n{"item_id"\n', "one JSON object on each line"),
        ("log.jsonl", b"[1, 2]\n", "one JSON object on each line"),
        ("log.parquet", LOG.to_parquet()[:-20], "not a whole Parquet file"),
        ("log.csv.gz", gzip.compress(CSV.encode())[:-200], "log.csv.gz"),
        ("log.xlsx", workbook(march=LOG[:3], april=LOG[:3]), "Name one with `sheet`"),
        ("log.xlsx", CSV.encode(), "not a whole .xlsx"),
        ("log.csv", b"item_id\n" + b"x" * 17_000_000, "over 16 MB"),
        ("log.csv", b'item_id,reward,note\n1,0,"open\n2,1,b\n3,0,c\n', "quote that is not closed"),
        ("log.csv", b"item_id,file_index\n1,2\n", "Rename that column"),
        ("log.dat", CSV.encode(), "Set `format`"),
        ("log.json", b'[{"item_id": 1}, {"item', "one array of JSON objects"),
        ("log.csv", b"item_id" + b"," * 2000, "2,001 columns"),
        ("log.parquet", pd.DataFrame(columns=map(str, range(2001))).to_parquet(), "may have 2,000"),
    ],
    ids=range(16),
)
def test_an_unreadable_file_is_named_with_its_cause(work, name, content, message):
    (work.folder / name).write_bytes(content)
    with pytest.raises(abgate.DataError, match=message):
        work.judge(name)


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_a_file_of_no_bytes_is_blocked(work, name):
    (work.folder / name).touch()
    assert work.judge(name)["verdict"] == "blocked"


def test_columns_with_awkward_names_stay_text(work):
    odd = "a'b\"c; DROP TABLE t0 --"
    log = LOG.rename(columns={"reward": odd}).assign(total=LOG.reward, size="s", item="i")
    candidate = work.judge(
        {"path": log, "columns": {"reward": odd}, "segments": ["size", "item"], "window": WINDOW},
        shop.policy(shop.BETTER).assign(size="s"),
        logging_policy=shop.policy(shop.PRODUCTION).assign(item="i"),
        gate={"guardrails": [{"metric": "total", "max_drop": 0.5}]},
    )
    assert candidate["ope"]["ips"]["value"] == pytest.approx(IPS)


def test_a_home_with_glob_characters(work, tmp_path, monkeypatch):
    monkeypatch.setenv("ABGATE_HOME", str(tmp_path / "reward=9" / "o'h [1]*"))
    assert work.judge()["verdict"] == "pass"


def test_only_new_files_are_copied(work, home):
    def stored():
        return {file.name: file.stat().st_ino for file in (home / "snapshots").glob("?" * 64)}

    work.save("logs/a.parquet", LOG[:450])
    work.decide("logs")
    before = stored()
    work.save("logs/b.parquet", LOG[450:])
    work.decide("logs")
    assert before.items() < stored().items() and len(stored()) == len(before) + 1


def test_steps_read_the_snapshot_and_not_the_files(work, monkeypatch):
    def remove_inputs(title):
        for file in work.folder.iterdir() if title == "Validating the data" else ():
            file.unlink()

    monkeypatch.setattr("abgate.pipeline.progress.status.begin", remove_inputs)
    assert work.judge()["verdict"] == "pass"
    assert not list(work.folder.iterdir())


def test_files_that_disagree_on_the_decimal_mark_are_refused(work):
    work.save("logs/a.csv", LOG[:100])
    LOG[100:].to_csv(work.folder / "logs/b.csv", index=False, sep=";", decimal=",")
    with pytest.raises(abgate.DataError, match=r"commas \(0,1\) and decimal points \(0\.1\)"):
        work.decide("logs")
