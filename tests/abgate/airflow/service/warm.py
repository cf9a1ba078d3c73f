from importlib import import_module

from airflow.executors.local_executor import LocalExecutor

MODULES = (
    "abgate.airflow.gate",
    "abgate.pipeline.health",
    "abgate.pipeline.launch",
    "abgate.pipeline.local",
    "airflow.providers.smtp.hooks.smtp",
    "airflow.sdk.execution_time.task_runner",
    "psycopg",
    "validations.named",
)


class WarmExecutor(LocalExecutor):
    """Tasks are forked from here, so they need not each spend seconds on the same imports.

    test_compose.py runs them cold.
    """

    def start(self):
        for module in MODULES:
            import_module(module)
        super().start()
