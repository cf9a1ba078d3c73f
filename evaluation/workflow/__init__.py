"""The heavy entry point for `abgate`: reads a user's tables, checks them and evaluates on them."""

# ruff: noqa: F401
# mypy: implicit-reexport

from evaluation.checks.check import Thresholds
from evaluation.checks.registry import profiles_from_json, profiles_to_json
from evaluation.data.tables import Table, TableInput
from evaluation.ope.weighing import Question
from evaluation.workflow import obp
from evaluation.workflow.catalogue import Items
from evaluation.workflow.frames import write_parquet
from evaluation.workflow.inputs import CandidateInput, HoldoutInput, ListsInput
from evaluation.workflow.log import Log
from evaluation.workflow.off_policy import (
    INVALID,
    NO_POLICY,
    OffPolicyTrial,
    TrialResult,
    check_trials,
    run_trials,
)
from evaluation.workflow.offline import Holdout, OfflineQuestion, read_lists
from evaluation.workflow.production import Production
from evaluation.workflow.shares import Share
