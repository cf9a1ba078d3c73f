"""The heavy entry point for `abgate`: reads a user's tables, checks them and evaluates on them."""

# ruff: noqa: F401
# mypy: implicit-reexport

from evaluation.data.tables import Table, TableInput
from evaluation.ope.evaluate import Question
from evaluation.workflow import obp
from evaluation.workflow.catalogue import Items
from evaluation.workflow.frames import write_parquet
from evaluation.workflow.inputs import CandidateInput, HoldoutInput, ListsInput
from evaluation.workflow.log import Log
from evaluation.workflow.off_policy import OffPolicyTrial
from evaluation.workflow.offline import Holdout, OfflineQuestion, read_lists
from evaluation.workflow.production import Production
from evaluation.workflow.shares import Share
