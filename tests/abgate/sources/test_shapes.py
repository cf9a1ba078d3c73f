"""Tables with no header, lists or nested fields: the advice, the settings, and `init`."""

import json
import re

import pandas as pd
import pytest
import yaml

import abgate
from abgate.cli import main
from abgate.study.load import load_study
from tests import shop
from tests.abgate.sources.reading import read, values

RATED = pd.DataFrame({"user_id": ["u1", "u2"], "item_id": ["a", "b"]})
STARS = [(1, 20, 5, 900000001), (2, 21, 4, 900000002), (2, 22, 1, 900000003)]
LOG = shop.log(1200).assign(
    request_id=lambda log: log.index // 2,
    user_id=lambda log: log.index // 2,
    position=lambda log: log.index % 2 + 1,
)[["request_id", "user_id", "position", "item_id", "propensity", "reward"]]
REQUESTS = LOG.groupby("user_id")[["item_id", "propensity", "reward"]].agg(list).reset_index()
IPS = (LOG.reward * shop.BETTER[LOG.item_id] / LOG.propensity).mean()
ONLY_IPS = {"estimators": []}


def advised(text):
    """The settings that a message gives for a table."""
    found = re.findall(r"`((?:names|separator|explode|list_separator|quotes|format): [^`]+)`", text)
    assert found, text
    return yaml.safe_load("\n".join(found))


def after_advice(judge, table):
    """Add what each message says, until the candidate is no longer blocked."""
    for _ in range(3):
        try:
            if (candidate := judge(table))["verdict"] != "blocked":
                return candidate
            advice = " ".join(f["fix"] for f in candidate["failed"].values())
        except abgate.DataError as error:
            advice = str(error)
        table = table | advised(advice)
    raise AssertionError(f"Still blocked with {table}.")


def offline(work, ratings, lists, metric, **more):
    return work.judge(
        shop.ABSENT,
        ratings=ratings,
        candidates={"new": {"recommendations": lists}},
        offline={"metrics": [metric], **more},
    )


def stars(separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in STARS)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("separator", ["\t", "::", " "])
def test_ratings_with_no_header(work, separator):
    (work.folder / "ratings.dat").write_text(stars(separator))
    lists = pd.DataFrame({"user_id": [1, 2], "item_id": [20, 22], "rank": 1})
    candidate = after_advice(
        lambda table: offline(work, table, lists, "recall@1", relevant_from=4),
        {"path": "ratings.dat", "format": "csv"},
    )
    assert candidate["offline"]["recall@1"]["value"] == 0.5


NESTED = [
    {"input": {"userId": user}, "output": {"items": ["b", "a"], "scores": [0.4, 0.6]}}
    for user in RATED.user_id
]
BY_PATH = {"user_id": "input.userId", "item_id": "output.items", "score": "output.scores"}


@pytest.mark.parametrize(
    ("name", "content", "columns"),
    [
        ("lists.csv", "user_id,prediction\nu1,a b\nu2,a b\n", {"item_id": "prediction"}),
        ("lists.csv", "user_id,item_id\nu1,\"['a', 'b']\"\nu2,\"['a', 'b']\"\n", {}),
        ("lists.jsonl", json_lines(NESTED), BY_PATH),
    ],
    ids=["spaces", "as Python prints it", "nested"],
)
def test_a_list_in_each_cell(work, name, content, columns):
    (work.folder / name).write_text(content)
    candidate = after_advice(
        lambda table: offline(work, RATED, table, "mrr@2"), {"path": name, "columns": columns}
    )
    assert candidate["offline"]["mrr@2"]["value"] == 0.75


def test_where_chooses_one_model_s_lists(work):
    lists = pd.DataFrame(
        [("knn", "u1", "a|b"), ("knn", "u2", "a|b"), ("als", "u1", "a|b"), ("als", "u2", "b|a")],
        columns=["model", "user_id", "item_id"],
    )
    table = {"path": lists, "explode": ["item_id"], "list_separator": "|"}
    found = {
        model: offline(work, RATED, table | {"where": {"model": model}}, "mrr@2")
        for model in ("knn", "als")
    }
    assert [each["offline"]["mrr@2"]["value"] for each in found.values()] == [0.75, 1]


def barred(requests):
    lists = ["item_id", "propensity", "reward"]
    return requests.assign(**{c: ["|".join(map(str, v)) for v in requests[c]] for c in lists})


@pytest.mark.parametrize(
    ("name", "requests"), [("log.parquet", REQUESTS), ("log.csv", barred(REQUESTS))]
)
def test_a_log_with_a_row_for_each_request(work, name, requests):
    candidate = after_advice(
        lambda table: work.judge(table, ope=ONLY_IPS), {"path": work.save(name, requests)}
    )
    assert candidate["ope"]["ips"]["value"] == pytest.approx(IPS)


def test_an_array_of_objects_keeps_each_field_with_its_item(tmp_path):
    requests = [
        {"shown": [{"id": "a", "p": 0.5}, {"id": 2**63 + 1, "p": 0.25, "click": 1}]},
        {"shown": []},
    ]
    columns = {"item_id": "shown.id", "propensity": "shown.p", "reward": "shown.click"}
    for explode in (["shown"], list(columns.values())):
        rows, file = read(
            tmp_path, "log.jsonl", json_lines(requests), columns=columns, explode=explode
        )
        assert values(rows, "position", *columns.values()) == [
            (1, "a", "0.5", None),
            (2, str(2**63 + 1), "0.25", "1"),
        ]
        assert (file.empty_lists, len({row["request_id"] for row in rows})) == (1, 1)


def test_a_request_keeps_its_id_as_its_file_grows(tmp_path):
    def ids(name, requests):
        content = json_lines([{"item_id": [1]}] * requests)
        return {row["request_id"] for row in read(tmp_path, name, content, explode=["item_id"])[0]}

    assert ids("a.jsonl", 2) < ids("a.jsonl", 3)
    assert not ids("a.jsonl", 2) & ids("b.jsonl", 2)


@pytest.mark.parametrize(
    ("content", "explode", "message"),
    [
        ('item_id,reward\n"[1, 2]",[0]\n', ["item_id", "reward"], "item_id has 2, reward has 1"),
        ('item_id,reward\n"[1, 2]",1\n', ["item_id"], "reward would be repeated"),
        ("item_id\n1|2\n", ["item_id"], "row 1: item_id is '1|2', which is no list"),
        ("item_id\n[1]\n", ["items"], "no column 'items' for `explode`"),
    ],
)
def test_lists_that_do_not_fit(tmp_path, content, explode, message):
    with pytest.raises(abgate.DataError, match=re.escape(message)):
        read(tmp_path, "log.csv", content, explode=explode)


def test_a_segment_by_its_path(work):
    log = shop.log(900).drop(columns="timestamp")
    log["context"] = [{"device": {"kind": ("app", "web")[n % 2]}} for n in log.index]
    logs = {"path": work.save("log.parquet", log), "segments": ["context.device.kind"]}
    assert {each["value"] for each in work.judge(logs, ope=ONLY_IPS)["slices"]} == {"app", "web"}


def shown(request):
    parts = zip(request.item_id, request.propensity, request.reward, strict=True)
    items = [{"id": item, "propensity": p, "clicked": click} for item, p, click in parts]
    return {"user": {"id": request.user_id}, "items": items}


def event(row):
    chosen = {"a": [row.item_id + 1], "p": [row.propensity]}
    return chosen | {"_label_cost": -row.reward, "c": {"_multi": [{}] * 4}}


PLURAL = {"item_id": "items", "propensity": "propensities", "reward": "clicks"}
FIRST_LOGS = {
    "arrays.jsonl": REQUESTS.rename(columns=PLURAL).to_json(orient="records", lines=True),
    "objects.jsonl": json_lines(map(shown, REQUESTS.itertuples())),
    "bars.csv": barred(REQUESTS).to_csv(index=False),
    "bare.csv": LOG[["item_id", "reward", "propensity"]].to_csv(index=False, header=False),
    "personalizer.json": json_lines(map(event, LOG.itertuples())),
    "train.dat": "".join(
        f"{row.item_id + 1}:{-row.reward}:{row.propensity} | a\n" for row in LOG.itertuples()
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FIRST_LOGS)
def test_init_recognises_a_log(work, monkeypatch, name):
    monkeypatch.chdir(work.folder)
    (work.folder / name).write_text(FIRST_LOGS[name])
    assert main(["init", name]) == 0
    decision = abgate.evaluate("study.yaml")
    assert decision.baseline.rows == len(LOG)
    assert decision.baseline.value == pytest.approx(LOG.reward.mean())
    uniform = (LOG.reward / 4 / LOG.propensity).mean()
    assert decision.candidates["uniform"].ope["ips"].value == pytest.approx(uniform)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ratings.dat", stars("::")),
        ("u.data", stars("\t")),
        ("ratings.csv", "userId,movieId,rating,timestamp\n" + stars(",")),
    ],
    ids=["double colons", "tabs", "header"],
)
def test_init_recognises_ratings(work, monkeypatch, name, content):
    monkeypatch.chdir(work.folder)
    (work.folder / name).write_text(content)
    assert main(["init", name]) == 0
    assert load_study(work.folder / "study.yaml").offline.relevant_from == 4
    work.save("my_lists.csv", pd.DataFrame({"user_id": [1, 2], "item_id": [20, 22], "rank": 1}))
    assert abgate.evaluate("study.yaml").candidates["my-model"].offline["recall@10"].value == 0.5
