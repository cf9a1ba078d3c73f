"""What a join leaves over is counted, and withholds only a verdict that it could change."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tests import shop
from tests.evaluation.checks.advice.following import follows, ips_lift, setting_in

pytestmark = pytest.mark.slow

# Every item is as good as any other, so a candidate passes only if the control loses rewards.
FLAT = shop.log().assign(reward=lambda log: (log.index % 5 == 0).astype(int))
SOUND, FAVOURED = shop.log(), shop.log().item_id >= 2
SECOND, HOUR = pd.Timedelta(seconds=1), pd.Timedelta(hours=1)


def with_clicks(log, change=lambda clicks: clicks, key="request_id", **settings):
    """An organic click comes last, so that no impression is too recent."""
    log = log.assign(request_id=log.request_id.map("{:06}".format))
    log["user_id"] = log.request_id
    clicks = change(log[log.reward == 1])
    clicks = clicks[[c for c in (key, "timestamp", "order_id", "value") if c in clicks]]
    clicks = pd.concat([clicks, pd.DataFrame({"timestamp": [pd.Timestamp("2026-04-01")]})])
    events = {"reward": {"path": clicks, "within_hours": 1, **settings}}
    return {"path": log.drop(columns="reward"), "events": events}


def spoilt(column, change):
    """Change the clicks on the items that the candidate shows less."""
    return lambda c: c.assign(**{column: c[column].where(FAVOURED[c.index], change(c[column]))})


@pytest.mark.parametrize(
    ("key", "change", "why"),
    [
        ("request_id", spoilt("timestamp", lambda t: t - 2 * HOUR), "before their impression"),
        ("request_id", spoilt("timestamp", lambda t: t + 2 * HOUR), "later than `within_hours`"),
        ("request_id", spoilt("request_id", lambda ids: "r" + ids), "that no impression has"),
        ("user_id", spoilt("user_id", lambda ids: ids.str[1:]), "spells in another way"),
        ("user_id", spoilt("timestamp", lambda t: t - 3 * SECOND), "before their impression"),
    ],
)
def test_lost_clicks_give_no_pass(work, key, change, why):
    candidate = work.judge(with_clicks(FLAT, change, key))
    assert candidate["lift"]["lower"] > 0 and candidate["verdict"] == "inconclusive"
    assert why in candidate["text"] and why in candidate["failed"]["events_matched"]["examples"][0]


def test_a_click_on_what_was_just_shown_is_not_organic(work):
    clicks = spoilt("request_id", lambda _: None)(FLAT[FLAT.reward == 1])
    events = {"reward": {"path": clicks.drop(columns=["reward", "propensity"]), "within_hours": 1}}
    candidate = work.judge({"path": FLAT.drop(columns="reward"), "events": events})
    assert candidate["lift"]["lower"] > 0 and candidate["verdict"] == "inconclusive"


def test_a_request_s_id_outranks_seconds_and_organic_clicks_are_counted(work):
    decision = work.decide(with_clicks(FLAT, spoilt("timestamp", lambda t: t - 3 * SECOND)))
    assert decision["candidates"]["new"]["lift"]["value"] == approx(ips_lift(FLAT))
    [found] = [each for each in decision["findings"] if each["check"] == "events_matched"]
    assert found["passed"] and "1,201 events: 1,200 credited, 1 organic." in found["message"]


@pytest.mark.parametrize("key", ["request_id", "user_id"])
def test_it_is_said_when_no_click_was_credited(work, key):
    late = with_clicks(SOUND, lambda c: c.assign(timestamp=c.timestamp + 8 * HOUR), key)
    assert "None was credited" in work.judge(late)["failed"]["events_matched"]["message"]


def test_a_few_stray_clicks_leave_a_clear_pass(work):
    logs = with_clicks(SOUND, lambda c: pd.concat([c, c[50:53].assign(request_id=list("xyz"))]))
    candidate = work.judge(logs)
    assert candidate["verdict"] == "pass" and "events_matched" in candidate["failed"]


def test_what_users_do_unprompted_withholds_nothing(work):
    def more(clicks):
        others = [clicks.assign(timestamp=clicks.timestamp + n * HOUR) for n in (-5, 5)]
        return pd.concat([clicks, *others, clicks.assign(user_id="u" + clicks.user_id)])

    candidate = work.judge(with_clicks(SOUND, more, "user_id"))
    assert candidate["verdict"] == "pass" and candidate["lift"]["value"] == approx(ips_lift(SOUND))


@follows("events_matched")
def test_state_that_clicks_from_elsewhere_are_rightly_left_out(user):
    def more(clicks):
        return pd.concat([clicks, clicks.assign(request_id="r" + clicks.request_id)])

    fix = user.meets({"events_matched": "rightly left out"}, with_clicks(SOUND, more))["fix"]
    assert user.retries(with_clicks(SOUND, more, **setting_in(fix)))["verdict"] == "pass"


@follows("repeated_events")
def test_remove_an_order_that_was_sent_again(user):
    def once(clicks):
        return clicks.assign(order_id=clicks.index, value=1)

    def twice(clicks):
        again = once(clicks)[FAVOURED[clicks.index]]
        return pd.concat([once(clicks), again.assign(timestamp=again.timestamp + 9 * SECOND)])

    doubled = user.work.judge(with_clicks(FLAT, twice))
    assert doubled["lift"]["lower"] > 0 and doubled["verdict"] == "inconclusive"
    found = user.meets({"repeated_events": "Keep the first"}, with_clicks(FLAT, twice))
    assert "order_id" in found["examples"][0]
    assert user.lift(with_clicks(FLAT, once)) == approx(ips_lift(FLAT))


@follows("rows_with_events")
def test_begin_the_window_where_the_events_do(user):
    logs = with_clicks(FLAT, lambda clicks: clicks[clicks.index >= 3000])
    user.meets({"rows_with_events": "begin `logs.window`"}, logs)
    assert user.lift(logs | {"window": {"since": "2026-03-06"}}) == approx(ips_lift(FLAT[3000:]))


@follows("unused_key")
def test_name_a_key_that_would_be_dropped(user):
    log = SOUND.assign(device=np.where(SOUND.index % 2, "app", "web"))
    policy = pd.DataFrame({"device": ["app", "web"], "item_id": [0, 1], "score": [0.8, 0.9]})
    fix = user.meets({"unused_key": "`keys: ['device']`"}, log, policy)["fix"]
    chosen = log.item_id == (log.device == "web")
    lift = user.lift(log, {"path": policy, **setting_in(fix)}, baseline={"logged": True})
    assert lift == approx((chosen * log.reward / log.propensity).sum() / log.reward.sum() - 1)


def test_an_item_s_own_column_and_a_model_s_name_are_no_keys(work):
    log = SOUND.assign(category=SOUND.item_id % 2, model=np.where(SOUND.index % 2, "v1", "v2"))
    policy = shop.policy(shop.BETTER).assign(category=[0, 1, 0, 1], model="v3")
    assert work.judge(log, policy)["verdict"] == "pass"


@follows("ids_spelt_alike")
def test_spell_a_ranker_s_items_as_the_eligible_ones_are(user):
    names = np.array(["01", "02", "03", "04"])
    log = SOUND.assign(item_id=names[SOUND.item_id])
    scores = pd.DataFrame({"item_id": ["1", *names[1:]], "score": [4, 1, 2, 3]})
    logs = {"path": log, "eligible": pd.DataFrame({"item_id": names})}
    assert user.work.judge(logs, scores)["verdict"] != "pass"
    user.meets({"ids_spelt_alike": "as the log does"}, logs, scores)
    lift = user.lift(logs, scores.assign(item_id=names), baseline={"logged": True})
    assert lift == approx(ips_lift(SOUND, np.eye(4)[0]))


def test_tolerated_bad_rows_that_hold_the_control_s_clicks_give_no_pass(work):
    lost = (FLAT.item_id == 0) & (FLAT.index % 10 == 0)
    log = FLAT.assign(reward=FLAT.reward.mask(lost))
    candidate = work.judge(log, validation={"max_bad_rows": 0.05})
    assert candidate["lift"]["lower"] > 0 and candidate["verdict"] == "inconclusive"
    assert "bad rows left out" in candidate["text"]
