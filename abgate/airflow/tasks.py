"""The gate's tasks. They share only the run's folder and the ledger.

Each imports its step when it runs, so that DAG files parse quickly. `group` is the id of the task
group that a gate sits in, if it is part of another DAG.
"""

from airflow.sdk import task

from abgate.airflow.runs import current_run
from abgate.airflow.studies import retries


@task
def validate_data(group: str | None) -> None:
    from abgate.pipeline.validate import validate_data

    validate_data(current_run(group))


@task
def validate_candidate(group: str | None, index: int) -> None:
    from abgate.pipeline.validate import validate_candidate

    validate_candidate(current_run(group), index)


@task
def off_policy(group: str | None) -> None:
    from abgate.pipeline.measure import evaluate_off_policy

    run = current_run(group)
    evaluate_off_policy(run, run.candidates)


@task
def offline_metrics(group: str | None, index: int) -> None:
    from abgate.pipeline.measure import evaluate_offline

    evaluate_offline(current_run(group), index)


@task
def gate(group: str | None, index: int) -> str:
    from abgate.pipeline.gate import gate

    return gate(current_run(group), index)


@task(retries=retries())
def record(group: str | None) -> None:
    from abgate.pipeline.record import record
    from abgate.pipeline.report import write_report

    write_report(current_run(group))
    record(current_run(group))


@task(retries=retries())
def alert(group: str | None) -> None:
    from abgate.pipeline.alert import alert_decision
    from abgate.pipeline.follow_up import catch_up

    alert_decision(current_run(group))
    catch_up()


@task(trigger_rule="none_failed", retries=retries())
def cleared(group: str) -> list[str]:
    from airflow.sdk.exceptions import AirflowSkipException

    from abgate.pipeline.launch import cleared_candidates

    if names := cleared_candidates(current_run(group)):
        return names
    raise AirflowSkipException("No candidate is cleared.")
