"""The advice on files, their lines and Vowpal Wabbit's labels."""

import json

import pytest

from tests import shop
from tests.validations.advice.following import follows, ips_lift, setting_in

LOG = shop.log(1500)
LIFT = pytest.approx(ips_lift(LOG))


def dsjson(work, label=lambda row: {"_label_cost": -row.reward}, before=""):
    actions = {"_multi": [{"_tag": item} for item in range(4)]}
    events = (
        {"Timestamp": str(row.timestamp), "a": [row.item_id + 1], "p": [row.propensity]}
        | {"c": actions, **label(row)}
        for row in LOG.itertuples()
    )
    (work.folder / "log.json").write_text(before + "\n".join(map(json.dumps, events)))
    return "log.json"


@follows("files_left_out")
def test_a_file_that_is_hidden_by_its_name(user, work):
    work.save("logs/a.csv", LOG[:1000])
    work.save("logs/_b.csv", LOG[1000:])
    assert user.meets({"files_left_out": "remove the _"}, "logs")["examples"] == ["_b.csv"]
    (work.folder / "logs/_b.csv").rename(work.folder / "logs/b.csv")
    assert user.lift("logs") == LIFT


@follows("lines_left_out")
def test_lines_that_are_no_events(user, work):
    user.meets({"lines_left_out": "export the log again"}, dsjson(work, before='0.5]}\n'))
    assert user.lift(dsjson(work)) == LIFT


@follows("cost_direction")
def test_a_cost_that_is_mapped_as_the_reward(user, work):
    def label(row):
        chosen = {"item_id": row.item_id, "_label_probability": row.propensity}
        return chosen | {"_label_cost": -row.reward}

    columns = {"reward": "_label_cost", "propensity": "_label_probability"}
    logs = {"path": dsjson(work, label), "columns": columns}
    lower = {"goal": {"metric": "reward", "better": "lower"}}
    user.meets({"cost_direction": "a reward that should rise"}, logs, gate=lower)
    finding = user.meets({"cost_direction": "format: dsjson"}, logs | {"format": "jsonl"})
    assert user.lift(logs | setting_in(finding["fix"])) == LIFT


@follows("apprentice_mode")
def test_a_log_that_begins_in_apprentice_mode(user, work):
    def label(row):
        agreed = -float(row.item_id == 3)
        cost = agreed if row.Index < 300 else -row.reward
        return {"_label_cost": cost, "_original_label_cost": -row.reward}

    finding = user.meets({"apprentice_mode": "logs.window.since"}, dsjson(work, label))
    assert finding["severity"] == "critical"
    online = {"path": "log.json", "window": {"since": "2026-03-03"}}
    assert user.lift(online) == pytest.approx(ips_lift(LOG[300:]))


@follows("labelled_events", "unlabelled_events")
def test_events_with_no_label(user, work):
    finding = user.meets({"labelled_events": "joined to"}, dsjson(work, lambda _: {}))
    assert finding["severity"] == "critical"
    joined = dsjson(work, lambda row: {"_label_cost": -row.reward} if row.Index < 1200 else {})
    user.meets({"unlabelled_events": "end `logs.window`"}, joined)
    early = {"path": joined, "window": {"until": "2026-03-09"}}
    assert user.lift(early) == pytest.approx(ips_lift(LOG[:1200]))


@follows("partial_columns")
def test_a_segment_that_one_file_names_otherwise(user, work):
    work.save("logs/a.csv", LOG[:1000].assign(device="web"))
    work.save("logs/b.csv", LOG[1000:].assign(device_type="tv"))
    logs = {"path": "logs", "segments": ["device"]}
    finding = user.meets({"partial_columns": "one name in every file"}, logs)
    assert (finding["severity"], finding["examples"]) == ("critical", ["b.csv has no 'device'"])
    work.save("logs/b.csv", LOG[1000:].assign(device="tv"))
    assert user.lift(logs) == LIFT
