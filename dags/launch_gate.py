"""One Airflow DAG for each study: does a candidate deserve an A/B test?

Tasks share only the run's folder and the ledger. Each imports its step when it runs, so that this
file parses quickly.
"""

from typing import Any

from airflow.sdk import DAG, task, task_group
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from abgate.airflow.review import ReviewOperator
from abgate.airflow.runs import current_run, gate_request, plain_request
from abgate.airflow.studies import gate_settings, launch_asset, retries, served_studies
from abgate.study.folder import Served


@task
def validate_data() -> None:
    from abgate.pipeline.validate import validate_data

    validate_data(current_run())


@task
def validate_candidate(index: int) -> None:
    from abgate.pipeline.validate import validate_candidate

    validate_candidate(current_run(), index)


@task
def off_policy(index: int) -> None:
    from abgate.pipeline.measure import evaluate_off_policy

    evaluate_off_policy(current_run(), index)


@task
def offline_metrics(index: int) -> None:
    from abgate.pipeline.measure import evaluate_offline

    evaluate_offline(current_run(), index)


@task
def gate(index: int) -> str:
    from abgate.pipeline.gate import gate

    return gate(current_run(), index)


@task_group
def candidate(index: int) -> None:
    validate_candidate(index) >> [off_policy(index), offline_metrics(index)] >> gate(index)


@task(retries=retries())
def record() -> None:
    from abgate.pipeline.record import record
    from abgate.pipeline.report import write_report

    write_report(current_run())
    record(current_run())


@task(retries=retries())
def alert() -> None:
    from abgate.pipeline.alert import alert_decision

    alert_decision(current_run())


def launch_gate(served: Served) -> DAG:
    asset = launch_asset(served.study)

    @task
    def extract() -> list[int]:
        from abgate.pipeline.local import begin

        begin(current_run(), gate_request(served))
        return list(range(len(current_run().request.candidates)))

    # A skipped review does not skip this. A skipped launch emits no Asset event.
    @task(trigger_rule="none_failed", outlets=[asset], retries=retries())
    def launch(index: int, outlet_events: Any = None) -> None:
        from abgate.pipeline.launch import NotLaunched, launch

        manifest = launch(current_run(), index)
        if isinstance(manifest, NotLaunched):
            raise AirflowSkipException(manifest.reason)
        outlet_events[asset].extra = manifest

    @task_group
    def release(index: int) -> None:
        ReviewOperator(task_id="review", index=index) >> launch(index)

    @task(trigger_rule="one_failed")
    def alert_failure() -> None:
        from abgate.pipeline.alert import alert_failure

        alert_failure(current_run(), plain_request(served))
        # As the only leaf, this task would otherwise turn a failed run green.
        raise AirflowFailException("An earlier task failed.")

    with DAG(**gate_settings(served.study)) as dag:
        indexes, recorded, failed = extract(), record(), alert_failure()
        indexes >> validate_data() >> candidate.expand(index=indexes) >> recorded
        recorded >> alert() >> failed
        recorded >> release.expand(index=indexes) >> failed
    return dag


for served in served_studies()[0]:
    launch_gate(served)
