"""One Airflow DAG for each study: does a candidate deserve an A/B test?"""

from abgate.airflow.gate import dag_of
from abgate.airflow.studies import served_studies

for served in served_studies()[0]:
    dag_of(served)
