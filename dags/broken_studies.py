"""Shows broken studies among Airflow's import errors, while the others keep their DAGs."""

from abgate.airflow.studies import served_studies

if problems := served_studies()[1]:
    raise ValueError("These studies have no DAG:\n" + "\n".join(problems))
