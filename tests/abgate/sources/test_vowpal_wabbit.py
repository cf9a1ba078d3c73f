"""Vowpal Wabbit's logs are read as its own parser reads them."""

import json
from itertools import product

import pandas as pd
import pytest

import abgate
from tests.abgate.sources.reading import read, values

COLUMNS = ("item_id", "reward", "propensity")
CHOICE = {"a": [2, 1], "p": [0.75, 0.25], "c": {"_multi": [{"_tag": "x"}, {"_tag": "y"}]}}


def lines(*events):
    return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in events)


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (CHOICE | {"_label_cost": -1}, ("y", "1.0", "0.75")),
        (CHOICE | {"_label_Cost": 2, "_labelIndex": 0}, ("x", "-2.0", "0.25")),
        ({"_label_Action": 3, "_label_cost": -1, "_label_probability": 0.5}, ("3", "1.0", "0.5")),
        (
            CHOICE["c"] | {"_labelIndex": 1, "_label_Cost": -1, "_label_Probability": 0.5},
            ("y", "1.0", "0.5"),
        ),
    ],
    ids=["no label's action", "an index alone", "a label alone", "no context"],
)
def test_keys_are_optional_and_other_lines_are_counted(tmp_path, event, expected):
    others = ["", "[checkpoint]", {"RewardValue": 1, "EventId": "e"}, CHOICE | {"pdrop": 1}]
    rows, file = read(tmp_path, "log.json", lines(*others, event))
    assert values(rows, *COLUMNS) == [expected]
    assert (file.format, file.skipped, len(file.lines)) == ("dsjson", 4, 5)


def slates(one, two):
    actions = [{"_tag": tag, "_slot_id": int(tag in "xyz")} for tag in "abxyz"]
    outcomes = [{"_a": [one, 1 - one], "_p": [0.5, 0.5]}, {"_a": two, "_p": 1 / 3}]
    return {"_label_cost": -(one + two) / 4, "_outcomes": outcomes, "c": {"_multi": actions}}


def test_a_slate_has_one_cost_and_counts_actions_within_slots(work):
    events = [slates(*choice) for choice in product(range(2), range(3))] * 210
    (work.folder / "log.json").write_text(lines(*events))
    policy = pd.DataFrame({"position": [1, 2], "item_id": ["b", "z"]})
    candidate = work.judge(
        {"path": "log.json", "returning_users": False},
        policy,
        baseline={"logged": True},
        gate={"estimator": "sips"},
        ope={"estimators": ["rips"]},
    )
    assert [candidate["ope"][name]["value"] for name in ("sips", "rips")] == [
        pytest.approx(0.75)
    ] * 2
    assert (candidate["verdict"], candidate["lift"]["value"]) == ("pass", pytest.approx(1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1:-1:0.5 | a\n1 2:2:0.25 3 tag| b\n| c\n", [("1", "1.0", "0.5"), ("2", "-2.0", "0.25")]),
        (
            "| a\n0:-1:0.5 | b\n\n0:0:0.25 hat| a\n| b\n\n",
            [("2", "1.0", "0.5"), ("hat", "0.0", "0.25")],
        ),
        (
            "ccb shared | s\nccb action | a\nccb action | b\n"
            "ccb slot 1:-1:0.75,0:0.25 0,1 | d\nccb slot 0:0:1 | d\n",
            [("2", "1.0", "0.75"), ("1", "0.0", "1.0")],
        ),
        (
            "slates shared -1 | s\nslates action 0 | a\nslates action 0 | b\n"
            "slates action 1 c| c\nslates slot 1:0.75,0:0.25 | d\nslates slot 0:1 | d\n",
            [("2", "0", "0.75"), ("c", "1.0", "1.0")],
        ),
    ],
    ids=["cb", "cb_adf", "ccb", "slates"],
)
def test_the_text_format(tmp_path, text, expected):
    assert values(read(tmp_path, "log.vw", text)[0], *COLUMNS) == expected


@pytest.mark.parametrize("label", ["1:-1", "0:-1:0.5", "1:0:0.5 2:0:0.5", "-1 2.5"])
def test_a_label_that_is_no_bandit_s(tmp_path, label):
    with pytest.raises(abgate.DataError, match="line 2 is not a Vowpal Wabbit example"):
        read(tmp_path, "log.vw", f"1:0:0.5 | a\n{label} | b\n")


def test_text_with_no_label_is_blocked(work):
    (work.folder / "log.vw").write_text("| a\n| b\n")
    assert "with no label: 2 lines" in work.judge("log.vw")["failed"]["not_empty"]["message"]


def test_a_cost_is_never_taken_for_the_reward(work):
    # The second action earns 0.1, and the first 0.3.
    costs = [(action, -(n < clicks)) for n in range(10) for action, clicks in ((1, 3), (2, 1))]
    label = {"_label_probability": 0.5, "c": {}}
    events = [label | {"_label_Action": action, "_label_cost": cost} for action, cost in costs]
    (work.folder / "log.json").write_text(lines(*events * 50))
    columns = dict(
        zip(COLUMNS, ["_label_Action", "_label_cost", "_label_probability"], strict=True)
    )
    logs, policy = {"path": "log.json", "columns": columns}, pd.DataFrame({"item_id": [2]})
    candidate = work.judge(logs, policy, ope={"estimators": []})
    assert (candidate["verdict"], candidate["lift"]["value"]) == ("fail", pytest.approx(-0.5))
    as_json = work.judge(logs | {"format": "jsonl"}, policy)
    assert as_json["verdict"] == "blocked"
    assert "`format: dsjson`" in as_json["failed"]["cost_direction"]["fix"]
