"""Finds the run folder and the request that belong to the DAG run of the present task."""

from airflow.sdk import get_current_context

from abgate import home
from abgate.airflow.studies import Served
from abgate.run import Request, Run, run_id


def current_run() -> Run:
    dag_run = get_current_context()["dag_run"]
    as_of = dag_run.logical_date or dag_run.run_after
    return Run(home.runs() / run_id(as_of, dag_run.dag_id, dag_run.run_id))


def current_request(served: Served) -> Request:
    dag_run = get_current_context()["dag_run"]
    return Request(
        id=current_run().folder.name,
        study_path=served.path,
        study=served.study,
        candidates=list(served.study.candidates),
        as_of=dag_run.logical_date or dag_run.run_after,
        dag_id=dag_run.dag_id,
        dag_run_id=dag_run.run_id,
    )
