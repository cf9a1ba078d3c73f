"""One Airflow DAG for each study: does a candidate deserve an A/B test?

Tasks share only the run's folder and the ledger. Each imports its step when it runs, so that this
file parses quickly.
"""

from airflow.sdk import DAG, task, task_group

from abgate.airflow.runs import current_request, current_run
from abgate.airflow.studies import Served, gate_dag_id, served_studies


@task
def validate_data() -> None:
    from abgate.steps.validate import validate_data

    validate_data(current_run())


@task
def validate_candidate(index: int) -> None:
    from abgate.steps.validate import validate_candidate

    validate_candidate(current_run(), index)


@task
def off_policy_evaluation(index: int) -> None:
    from abgate.steps.measure import evaluate_off_policy

    evaluate_off_policy(current_run(), index)


@task
def offline_metrics(index: int) -> None:
    from abgate.steps.measure import evaluate_offline

    evaluate_offline(current_run(), index)


@task
def gate(index: int) -> str:
    from abgate.steps.gate import gate

    return gate(current_run(), index)


@task
def record() -> None:
    from abgate.steps.record import record
    from abgate.steps.report import write_report

    write_report(current_run())
    record(current_run())


@task
def alert() -> None:
    from abgate.steps.alert import alert_decision

    alert_decision(current_run())


@task_group
def candidate(index: int) -> None:
    (
        validate_candidate(index)
        >> [off_policy_evaluation(index), offline_metrics(index)]
        >> gate(index)
    )


def launch_gate(served: Served) -> DAG:
    @task
    def extract() -> list[int]:
        from abgate.steps.extract import extract

        extract(current_run(), current_request(served))
        return list(range(len(current_run().request.candidates)))

    @task(trigger_rule="one_failed")
    def alert_failure() -> None:
        from abgate.steps.alert import alert_failure

        alert_failure(current_run(), served.study)

    with DAG(gate_dag_id(served.study.name), schedule=None, tags={"abgate"}) as dag:
        indexes = extract()
        recorded = record()
        indexes >> validate_data() >> candidate.expand(index=indexes) >> recorded
        # `alert` stays a leaf beside `alert_failure`, so a failure upstream fails the run.
        recorded >> [alert(), alert_failure()]
    return dag


for study in served_studies():
    launch_gate(study)
