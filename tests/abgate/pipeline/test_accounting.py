from tests import shop


def test_with_tuning_the_other_share_is_not_counted_among_the_bad_rows(work):
    log = shop.log()
    log.loc[[2, 7, 11], "propensity"] = 0
    decision = work.decide(log, tuning={}, validation={"max_bad_rows": 0.001})
    [finding] = [each for each in decision["findings"] if each["check"] == "bad_rows"]
    counts = decision["baseline"]
    assert "3 bad rows" in finding["message"] and counts["excluded"]["bad"] == 3
    assert "3 bad rows left out" in finding["message"]
    assert counts["rows"] + sum(counts["excluded"].values()) == counts["rows_read"] == len(log)
