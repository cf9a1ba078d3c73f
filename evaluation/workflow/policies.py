"""Reads a policy in any form, for any role: a candidate, the control, an arm or the logger."""

from dataclasses import dataclass, replace
from functools import cached_property

from evaluation.checks.hindsight import scores_independent
from evaluation.checks.observations import Observation, usable
from evaluation.checks.policy import (
    KEYS_ANSWERED,
    covered_keys,
    profile_column,
    profile_policy,
    profile_scores,
    tolerating_gaps,
)
from evaluation.data import schemas
from evaluation.data.joins import Joined
from evaluation.data.positions import has_lists
from evaluation.data.schemas import LOGGED_REQUEST, LOGGED_ROW
from evaluation.data.tables import Table, TableInput
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.policies.policy import Part, Policy, fixed_prefix, has_key, of_table
from evaluation.policies.rankers import logarithms, ranker_policy
from evaluation.settings import (
    CallablePolicy,
    ColumnPolicy,
    Exploration,
    PolicySpec,
    ScorePolicy,
    Source,
)
from evaluation.workflow.inputs import TableFinder


@dataclass(frozen=True)
class Context:
    """The log that a policy is read for, and how. Costly joins are stored if it is `reused`.

    A ranker that `fills_every_slot` may not run out of items before the log's lists do.
    A policy that `is_judged`, unlike the logger, may lack a few of the log's keys.
    """

    logs: Table
    eligible: Table | None = None
    falls_back: bool = False
    reused: bool = True
    fills_every_slot: bool = False
    is_judged: bool = False


@dataclass(frozen=True)
class ColumnSource:
    """Reads a policy from columns of the log."""

    given: ColumnPolicy
    context: Context
    table: None = None

    @property
    def title(self) -> str:
        return f"the column {self.given.column}"

    def faults(self) -> list[Observation]:
        given, logs = self.given, self.context.logs
        profile = profile_column(logs, given.column, self.context.falls_back)
        for column in filter(None, (given.prefix_column, given.slate_column)):
            profile += profile_column(logs, column, falls_back=False)
        return profile

    def hindsight(self) -> list[Observation]:
        """A column has no order. Its mean weight shows whether it knows what the log showed."""
        return []

    @cached_property
    def policy(self) -> Policy:
        given, cell = self.given, f"l.{sql.column(self.given.column)}"
        fixed = not self.context.logs.count(f"{sql.column(given.column)} NOT IN (0, 1)")
        part = Part(
            logged=f"coalesce({cell}, 0)",
            deterministic=fixed,
            prefix=fixed_prefix if fixed else None,
        )
        if prefix := given.prefix_column:
            part = replace(part, prefix=lambda *_: Joined(f"l.{sql.column(prefix)}"))
        return Policy(
            (part,),
            answered=f"{cell} IS NOT NULL" if self.context.falls_back else None,
            slate=f"l.{sql.column(given.slate_column)}" if given.slate_column else None,
            unlogged_mass=given.unlogged_mass,
        )


@dataclass(frozen=True)
class TableSource:
    """Reads a policy from a table of probabilities, scores or ranks.

    With an `exploration`, the table must be a ranker's. It is ordered by the first of `order_by`
    that it has. With `weights`, its scores are Plackett-Luce weights.
    """

    given: TableInput
    context: Context
    exploration: Exploration | None = None
    weights: bool = False
    order_by: tuple[str, ...] = ("score", "rank")

    @property
    def title(self) -> str:
        return self.table.title

    @cached_property
    def table(self) -> Table:
        """The table as the user gave it."""
        return self.given.keyed(schemas.POLICY, self.context.logs)

    def faults(self) -> list[Observation]:
        logs, profile = self.context.logs, self._faults
        return [tolerating_gaps(logs, s) if self.context.is_judged else s for s in profile]

    def hindsight(self) -> list[Observation]:
        """Check that a ranker's scores do not know what the log showed."""
        return list(scores_independent(self.context.logs, self._scores)) if self._scores else []

    @cached_property
    def _faults(self) -> list[Observation]:
        logs, falls_back = self.context.logs, self.context.falls_back
        if self._scores is None:
            return profile_policy(logs, self.table, falls_back)
        profile = profile_scores(logs, self._scores, self._ranker_settings, falls_back)
        if usable(profile) and self._answers is not self.table:
            profile[-1] = covered_keys(logs, self._answers, falls_back)
        return profile

    @cached_property
    def policy(self) -> Policy:
        """The policy. Use it only if `faults` found nothing."""
        answered = has_key(self.context.logs, self._answers) if self.context.falls_back else None
        gaps = [1 - seen.value for seen in self.faults() if seen.check == KEYS_ANSWERED]
        return replace(
            self._mixture, answered=answered, reused=self.context.reused, unanswered=sum(gaps)
        )

    @cached_property
    def _mixture(self) -> Policy:
        if self._scores is None:
            return Policy((of_table(self._by_request(self.table, ["position"])),))
        scores = self._by_request(self._scores, [])
        return ranker_policy(
            self.context.logs, scores, self._ranker_settings, self.context.eligible
        )

    @property
    def _ranker_settings(self) -> Exploration:
        return self.exploration or Exploration()

    @cached_property
    def _answers(self) -> Table:
        """The table whose keys say which logged rows the policy has an answer for."""
        ranker = self._mixture.ranker if self.context.fills_every_slot else None
        return ranker.tables[0] if ranker else self.table

    @cached_property
    def _scores(self) -> Table | None:
        """The table as a ranker's scores or ranks, if that is what it holds."""
        table, how, order = self.table, self.exploration, self._order
        if how is None and not (order and not self._has_probabilities and self._has_choices):
            return None
        kept = table.types_of(c for c in table.types if c not in ("probability", "score", "rank"))
        if order:
            scores = replace(table, types=kept | table.types_of([order]))
            return logarithms(scores) if self.weights else scores
        # The lists that were served, or a shortlist that is all explored, need no order.
        if (
            how
            and not (how.temperature or table.missing)
            and (how.epsilon == 1 or not self._has_choices)
        ):
            return replace(table, types=kept).with_columns({"rank": "1::DOUBLE"})
        return replace(table, missing={**table.missing, "score": "score"})

    @cached_property
    def _order(self) -> str | None:
        """The column that ranks the items, if there is one."""
        table = self.table
        if LOGGED_ROW in table.keys:
            return "score" if table.has("score") and table.count("score IS NOT NULL") else None
        # A softmax needs the scores' values, so ranks will not do.
        return next(
            filter(table.has, ["score"] if self._ranker_settings.temperature else self.order_by),
            None,
        )

    @property
    def _has_probabilities(self) -> bool:
        """Whether a table has probabilities. A function's output has the column regardless."""
        return self.table.has("probability") and LOGGED_ROW not in self.table.keys

    @property
    def _has_choices(self) -> bool:
        """Whether some key has several items."""
        table = self.table
        grouping = f"GROUP BY {sql.columns(table.keys)}" if table.keys else ""
        return not table.missing and any(
            table.engine.rows(
                f"SELECT count(*) FROM {rows.view} {grouping} HAVING count(*) > 1 LIMIT 1"
            )
            for rows in (table.head(), table)
        )

    def _by_request(self, table: Table, also: list[str]) -> Table:
        """Key a function's output by request: a list is ranked on its first row's scores."""
        logs = self.context.logs
        if LOGGED_ROW not in table.keys or not has_lists(logs):
            return table
        keys, row = [LOGGED_REQUEST, *also], sql.column(LOGGED_ROW)
        own = [column for column in table.types if column != LOGGED_ROW]
        query = f"""
            SELECT {sql.columns(keys, "k.")}, {sql.columns([ROW, *own], "p.")}
            FROM (SELECT {sql.columns(keys)}, min({row}) AS first FROM {logs.view} GROUP BY ALL) k
            JOIN {table.view} p ON p.{row} = k.first"""
        return table.derived(query, logs.types_of(keys) | table.types_of(own), keys).stored()


PolicySource = ColumnSource | TableSource


def policy_source(
    spec: PolicySpec | None, role: str, find_table: TableFinder, context: Context
) -> PolicySource | None:
    """Return the reader of a policy, or None if there is nothing to read, as for a built-in one."""
    match spec:
        case ColumnPolicy():
            return ColumnSource(spec, context)
        case CallablePolicy():
            how = _exploration(spec, spec.temperature)
            # A function that explores in no way may return probabilities.
            explores = how != Exploration()
            return TableSource(find_table(role, spec.output), context, how if explores else None)
        case ScorePolicy():
            how = _exploration(spec, spec.temperature or (1.0 if spec.weights else None))
            return TableSource(find_table(role, spec), context, how, spec.weights)
        case Source():
            return TableSource(find_table(role, spec), context)
    return None


def lists_source(lists: TableInput, context: Context) -> PolicySource:
    """Return the reader of each user's ranked list, as a deterministic policy."""
    by_user, context = replace(lists, keys=["user_id"]), replace(context, fills_every_slot=True)
    return TableSource(by_user, context, Exploration(), order_by=("rank", "score"))


def _exploration(spec: Exploration, temperature: float | None) -> Exploration:
    return Exploration(epsilon=spec.epsilon, temperature=temperature, shortlist=spec.shortlist)
