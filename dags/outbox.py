"""The Airflow DAG that sends the emails and webhooks that could not be sent at the time.

It also mails the owners of a study that has stopped loading.
"""

from airflow.sdk import DAG, task
from airflow.sdk.exceptions import AirflowFailException

from abgate.airflow.studies import served_studies, shared_settings


@task
def deliver() -> None:
    from abgate.notify.delivery import deliver_waiting
    from abgate.pipeline.broken import alert_broken

    alert_broken(served_studies()[0])
    if errors := deliver_waiting():
        raise AirflowFailException(f"Not delivered: {errors}")


with DAG(
    "abgate_outbox",
    description="Sends delayed emails and webhooks.",
    schedule="*/10 * * * *",
    max_active_runs=1,
    **shared_settings(),
):
    deliver()
