"""A checkpoint that runs once and is dropped.

Great Expectations would store each part, and compare it with its stored copy again and again.
That takes longer than the checks, and the run's folder keeps what matters.
"""

from typing import Any
from uuid import uuid4

from validations.library import great_expectations

great_expectations()
from great_expectations import Checkpoint, ValidationDefinition  # noqa: E402
from great_expectations.core import freshness_diagnostics as freshness  # noqa: E402


class _Definition(ValidationDefinition):
    def is_fresh(self) -> freshness.ValidationDefinitionFreshnessDiagnostics:
        return freshness.ValidationDefinitionFreshnessDiagnostics(errors=[])


class _Checkpoint(Checkpoint):
    def is_fresh(self) -> freshness.CheckpointFreshnessDiagnostics:
        return freshness.CheckpointFreshnessDiagnostics(errors=[])


def checkpoint_of(suite: Any, batches: Any) -> Checkpoint:
    definition = _Definition(id=str(uuid4()), name=suite.name, data=batches, suite=suite)
    return _Checkpoint(id=str(uuid4()), name=suite.name, validation_definitions=[definition])
