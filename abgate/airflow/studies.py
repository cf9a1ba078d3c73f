"""A study's DAG settings: its schedule, its trigger form and its description."""

import os
import re
from datetime import timedelta
from typing import Any

from airflow.sdk import Asset, Param

from abgate.study.folder import Served, load_studies, studies_path
from abgate.study.model import Study
from abgate.study.names import gate_dag_id, health_dag_id, launch_asset_name
from abgate.study.overrides import thresholds


def is_embedded() -> bool:
    return "ABGATE_EMBEDDED" in os.environ


def served_studies() -> tuple[list[Served], list[str]]:
    """The studies that can become DAGs, and what is wrong with the others."""
    loaded, problems = load_studies(studies_path())
    served = []
    for each in loaded:
        try:
            _schedule(each.study)
            served.append(each)
        except ValueError as error:
            problems.append(f"{each.path}: schedule: {error}")
    return served, problems


def retries() -> int:
    """For the tasks that need the ledger, which may be down for a moment."""
    return 0 if is_embedded() else 2


def launch_asset(study: Study) -> Asset:
    return Asset(launch_asset_name(study.name))


def gate_settings(study: Study) -> dict[str, Any]:
    return {
        "dag_id": gate_dag_id(study.name),
        "description": f"Does a candidate of {study.name} deserve an A/B test?",
        "schedule": _schedule(study),
        "params": _trigger_form(study),
        **shared_settings(),
    }


def health_settings(study: Study) -> dict[str, Any]:
    return {
        "dag_id": health_dag_id(study.name),
        "description": f"Are the propensities in the log of {study.name} sound?",
        "schedule": study.health.cron,
        "max_active_runs": 1,
        **shared_settings(),
    }


def shared_settings() -> dict[str, Any]:
    return {
        "catchup": False,
        "is_paused_upon_creation": False,
        "tags": {"abgate"},
        "default_args": {"retries": 0, "retry_delay": timedelta(seconds=30)},
    }


def markdown_text(text: str) -> str:
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def _schedule(study: Study) -> str | list[Asset] | None:
    schedule = None if is_embedded() else study.schedule
    if schedule is None or schedule.asset is None:
        return schedule.cron if schedule else None
    return [Asset(schedule.asset, schedule.uri or schedule.asset)]


def _trigger_form(study: Study) -> dict[str, Param]:
    """An empty field means the study's own value, whatever that is when the run starts."""
    form = {
        "candidates": Param(
            None,
            type=["null", "array"],
            items={"type": "string", "enum": list(study.candidates)},
            examples=list(study.candidates),
            title="Candidates",
            description="Empty means all of them.",
        ),
        "request_review": Param(
            False,
            type="boolean",
            title="Ask for a review",
            description="Also lets a named reviewer override an inconclusive or a fail.",
        ),
    }
    for end, title in (
        (("since", "First day"), ("until", "Day after the last")) if study.logs else ()
    ):
        form[end] = Param(
            None,
            type=["null", "string"],
            title=title,
            description="Such as 2026-03-01, in UTC. Empty keeps the study's window. "
            "Any other needs a review.",
            section="Window of the log",
        )
    for threshold in thresholds(study):
        looser = "higher" if threshold.looser > 0 else "lower"
        form[threshold.field] = Param(
            None,
            type=["null", "number"],
            title=threshold.title,
            description=f"The study says {threshold.value:g}. A {looser} value needs a review.",
            section="Thresholds",
        )
    return form
