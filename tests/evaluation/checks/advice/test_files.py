"""Following the advice on how a file is laid out gives the result of a clean one."""

import json

import pandas as pd
import pytest
from pytest import approx

import abgate
from tests.evaluation.checks.advice.following import follows, ips_lift, setting_in
from tests.evaluation.checks.advice.test_logs import LOG, RIGHT
from tests.evaluation.checks.advice.test_ratings import LISTS, study, value

pytestmark = pytest.mark.slow


@follows("files_left_out")
def test_rename_a_file_that_was_left_out(user):
    user.work.save("logs/a.csv", LOG[:1000])
    hidden = user.work.folder / user.work.save("logs/_b.csv", LOG[1000:])
    user.meets({"files_left_out": "remove the _"}, "logs")
    hidden.rename(hidden.with_name("b.csv"))
    assert user.lift("logs") == RIGHT


@follows("required_columns", "header_row")
def test_name_the_columns_of_a_file_with_no_header(user):
    """Its first row is the only one that the lists get right."""
    (user.work.folder / "r.dat").write_text("1::10::5::978300760\n2::20::5::978300761\n")
    lists = pd.DataFrame({"user_id": [1, 2], "item_id": 10, "rank": 1})
    ratings = {"path": "r.dat", "format": "csv"}
    with pytest.raises(abgate.DataError) as refusal:
        user.work.judge(**study(lists, ratings))
    ratings |= setting_in(str(refusal.value))
    user.meets({"required_columns": "`names"}, **study(lists, ratings))
    mapped = ratings | {"columns": {"user_id": "1", "item_id": "10"}}
    fix = user.meets({"header_row": "do not map them"}, **study(lists, mapped))["fix"]
    assert value(user, lists, ratings | setting_in(fix)) == 0.5


@follows("required_columns")
def test_explode_lists_in_cells(user):
    lists = LISTS.groupby("user_id", as_index=False).item_id.agg(lambda x: json.dumps(list(x)))
    fix = user.meets({"required_columns": "`explode"}, **study(lists))["fix"]
    assert value(user, {"path": lists, **setting_in(fix)}) == 0.75


def events(log):
    return [
        {
            "EventId": str(row.request_id),
            "Timestamp": row.timestamp.isoformat(),
            "_label_cost": -row.reward,
            "_label_probability": row.propensity,
            "_label_Action": row.item_id + 1,
            "a": [row.item_id + 1],
            "p": [row.propensity],
            "c": {"_multi": [{"_tag": str(item)} for item in range(4)]},
        }
        for row in log.itertuples()
    ]


def saved(user, lines, **settings):
    (user.work.folder / "log.dsjson").write_text("\n".join(map(json.dumps, lines)))
    return {"path": "log.dsjson", **settings}


def unlabelled(lines):
    return [{key: each for key, each in line.items() if "_label" not in key} for line in lines]


@follows("apprentice_mode")
def test_keep_to_what_was_logged_in_online_mode(user):
    apprentice = [
        event | {"_label_cost": -1, "_original_label_cost": event["_label_cost"]}
        for event in events(LOG[:1000])
    ]
    logs = saved(user, apprentice + events(LOG[1000:]))
    user.meets({"apprentice_mode": "`logs.window.since`"}, logs)
    assert user.lift(logs | {"window": {"since": "2026-03-06"}}) == approx(ips_lift(LOG[1000:]))


@follows("labelled_events")
def test_name_the_rewards_of_a_log_with_no_labels(user):
    logs = saved(user, unlabelled(events(LOG)))
    user.meets({"labelled_events": "`logs.events`"}, logs)
    clicks = LOG[LOG.reward == 1][["request_id", "timestamp"]]
    mature = LOG[LOG.timestamp <= clicks.timestamp.max() - pd.Timedelta(hours=1)]
    lift = user.lift(logs | {"events": {"reward": {"path": clicks, "within_hours": 1}}})
    assert lift == approx(ips_lift(mature))


@follows("unlabelled_events", "lines_left_out")
def test_end_the_window_before_the_unlabelled_and_export_whole_lines(user):
    lines = events(LOG[:1000]) + unlabelled(events(LOG[1000:]))
    advice = {"unlabelled_events": "end `logs.window`", "lines_left_out": "export the log again"}
    user.meets(advice, saved(user, ["cut short", *lines[1:]]))
    logs = saved(user, lines, window={"until": "2026-03-06"})
    assert user.lift(logs) == approx(ips_lift(LOG[:1000]))


@follows("cost_direction")
def test_let_the_negated_cost_rise(user):
    logs = saved(user, events(LOG), columns={"reward": "_label_cost"})
    user.meets({"cost_direction": "should rise"}, logs, gate={"goal": {"better": "lower"}})
    assert user.lift(logs) == RIGHT
