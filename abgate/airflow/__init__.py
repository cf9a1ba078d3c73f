"""The wiring between Airflow and the steps."""
