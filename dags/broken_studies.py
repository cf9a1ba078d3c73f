"""Shows broken studies among Airflow's import errors, while the other DAGs go on."""

from abgate.airflow.studies import served_studies

if problems := served_studies()[1]:
    raise ValueError("These studies cannot run:\n" + "\n".join(problems.values()))
