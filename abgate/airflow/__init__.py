"""For your own DAG files: `gate_dag` is a whole DAG, and `gate_task_group` a part of one."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from abgate.airflow.gate import gate_dag, gate_task_group

__all__ = ["gate_dag", "gate_task_group"]


def __getattr__(name: str) -> Any:
    # Airflow reads its settings as it is imported, and the commands must set them first.
    if name not in __all__:
        raise AttributeError(name)
    from abgate.airflow import gate

    return getattr(gate, name)
