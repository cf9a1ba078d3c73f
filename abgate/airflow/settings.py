"""The settings that both the embedded Airflow and the service start from."""

from pathlib import Path

import abgate
from abgate.home import location


def dags_folder() -> Path:
    """Find the DAG files: inside the package in a wheel, and beside it in a checkout."""
    package = Path(abgate.__file__).parent
    return package / "dags" if (package / "dags").is_dir() else package.parent / "dags"


def common_settings(airflow_home: Path, studies: Path) -> dict[str, str]:
    return {
        "ABGATE_HOME": location(),
        "ABGATE_STUDIES": str(studies.absolute()),
        "AIRFLOW_HOME": str(airflow_home),
        "AIRFLOW_CONFIG": str(airflow_home / "airflow.cfg"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags_folder()),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
    }
