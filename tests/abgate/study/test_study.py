import re
from datetime import UTC, datetime

import pytest

from abgate import DataError
from abgate.sources.versions import version_of
from abgate.study.formats import FORMATS
from abgate.study.load import load_study
from evaluation.settings import FORMAT_SUFFIXES, Window
from tests.fixtures import ROOT

VALID = "name: s\nlogs: log.csv\ncandidates: {new: {policy: p.csv}}\n"


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "study.yaml").write_text(text)
        return load_study(tmp_path / "study.yaml")

    return loaded


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            VALID + "gate: {guardrail: []}",
            "gate: There is no key 'guardrail'. Did you mean 'guardrails'",
        ),
        (VALID + "gate: {alpha: 5}", "gate.alpha is '5', but must be less than 0.5"),
        (VALID + "gate: {alpha: nan}", "gate.alpha"),
        (VALID + "gate: {goal: {min_lift: 2%}}", "gate.goal.min_lift is '2%'"),
        (VALID + "gate: {estimator: replay}", "cannot decide"),
        (VALID + "gate: {estimator: dm}", "cannot decide"),
        (VALID + "gate: {estimator: ipw}", "Did you mean 'ips'"),
        (VALID + "gate: {guardrails: [{metric: x}]}", "needs max_drop"),
        (
            VALID + "ratings: r.csv\ngate: {guardrails: [{metric: rmse, max_drop: 0.1}]}",
            "lower rmse is better",
        ),
        (VALID + "gate: {goal: {metric: ndcg@5}}", "needs `ratings`"),
        (VALID + "gate: {goal: {metric: position}}", "cannot be a metric"),
        (VALID + "gate: {}\ngate: {}", "line 5.*given twice"),
        (VALID + "ope: {estimators: [{name: ips, lambda: 1}]}", "ips takes no 'lambda'"),
        (VALID + "alerts: {to: ['a@b.c, d@e.f']}", "one plain address"),
        (VALID + "format: 2", "Upgrade"),
        (VALID.replace("p.csv", "{path: p.csv, epsilom: 0.1}"), "Did you mean 'epsilon'"),
        (VALID.replace("p.csv", "p.csv, trained_until: May"), "is 'May', but must be a time"),
        (VALID.replace("log.csv", "{path: l.csv, position_bias: [1, 0]}"), "numbers above 0"),
        (VALID + "logging_policy: {builtin: production}", "cannot be `builtin`"),
        (VALID.replace("log.csv", "{path: l.csv, ranges: {revenu: [0, 1]}}"), "'revenu'"),
        (VALID.replace("log.csv", "{path: l.csv, encoding: rot13}"), "not an encoding"),
        (VALID.replace("new", '"a\\nb"'), "one line"),
        (VALID.replace("logs: log.csv\n", ""), "needs `logs`, `ratings` or both"),
        (VALID.replace("name: s\n", ""), "name is missing"),
        (VALID.replace("{policy: p.csv}", "{}"), "needs a `policy`"),
        ("name: [", "not valid YAML"),
        ("", "must be YAML with the keys"),
        ("a: " + "[" * 5000, "20 levels"),
        (
            "a0: &a0 {x: 1}\n"
            + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
            "100,000 values",
        ),
        (VALID + "#" * 1_000_000, "over 1 MB"),
        (
            VALID.replace(
                "{new: {policy: p.csv}}", str({f"c{n}": {"policy": "p"} for n in range(201)})
            ),
            "at most 200",
        ),
        (VALID.replace("log.csv", "'s3://key:secret@bucket/log.csv'"), "credentials out of `path`"),
        (VALID.replace("log.csv", "{query: SELECT 1}"), "both `connection` and `query`"),
    ],
    ids=lambda value: value[-30:],
)
def test_an_error_names_the_file_the_key_and_the_fix(load, text, message):
    with pytest.raises(DataError, match=message) as raised:
        load(text)
    assert "study.yaml" in str(raised.value)


def test_names_and_versions_stay_as_written(load):
    study = load("name: no\nlogs: l.csv\ncandidates: {007: {policy: p.csv, version: 1.10}}")
    assert (study.name, study.candidates["007"].version) == ("no", "1.10")


def test_a_study_survives_being_frozen(load):
    study = load(
        VALID + "ope: {estimators: [{name: dros, lambda: 3}]}\noffline: {unrated: {fill: 2}}"
    )
    assert type(study).model_validate_json(study.model_dump_json()) == study


def test_a_rolling_window_is_whole_days_before_the_run():
    bounds = Window(days=14, lag_days=1).bounds(datetime(2026, 3, 20, 6, tzinfo=UTC))
    assert bounds == (datetime(2026, 3, 5, tzinfo=UTC), datetime(2026, 3, 19, tzinfo=UTC))


@pytest.mark.parametrize(
    ("policy", "version"),
    [
        ("a.csv", "348a8c8c4d4233ba"),
        ("{path: a, epsilon: 0.1}", "244f52e7ac54fffc"),
        ("{path: a, temperature: 2, shortlist: 3}", "2909795bf5909023"),
        ("{path: a, weights: true, where: {a: 1}, separator: ;}", "0da7b11b5054f4e7"),
        ("{callable: 'a:b'}", "6c987d60256847e4"),
        ("{callable: 'a:b', epsilon: 0.2, trained_until: 20260101}", "5610f15aaf78e07d"),
    ],
)
def test_a_candidate_keeps_the_version_that_earlier_releases_recorded(load, policy, version):
    study = load(VALID.replace("p.csv", policy))
    stored = study.model_validate_json(study.model_dump_json())
    assert version_of(stored.candidates["new"], {"policy": ["h"]}) == version


def test_every_format_that_a_study_may_name_can_be_read():
    assert FORMAT_SUFFIXES.keys() == FORMATS.keys()


def test_a_study_reaches_evaluation_through_two_modules():
    files = [*(ROOT / "abgate/study").glob("*.py"), ROOT / "abgate/pipeline/inputs.py"]
    source = "".join(file.read_text() for file in files)
    imported = set(re.findall(r"(?:from|import) (evaluation\S*)", source))
    assert imported == {"evaluation.settings", "evaluation.workflow"}
