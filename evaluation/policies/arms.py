"""A log whose traffic was split at random among several policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.policies.policy import Policy

MAX_ARMS = 50
# SQL for a row whose item could not have been another.
CERTAIN = "propensity > 1 - 1e-6"


@dataclass(frozen=True)
class Arms:
    """Shares are counted day by day, so an arm that was ramped up is not compared across days."""

    rows: Table
    column: str

    @cached_property
    def names(self) -> list[str]:
        """The largest first."""
        found = self.rows.engine.rows(f"""
            SELECT {self.label} AS arm FROM {self.rows.view} WHERE {self.label} IS NOT NULL
            GROUP BY arm ORDER BY sum({row_weight(self.rows)}) DESC, arm LIMIT {MAX_ARMS + 1}""")
        return [name for (name,) in found]

    @property
    def label(self) -> str:
        return f"{sql.column(self.column)}::VARCHAR"

    def holds(self, *names: str) -> str:
        return f"{self.label} IN ({', '.join(map(sql.literal, names))})" if names else "false"

    def share_column(self, name: str) -> str:
        return f"abgate: share of arm {self.names.index(name)}"

    def share_of(self, *names: str) -> str:
        return f"({' + '.join(['0', *(sql.column(self.share_column(name)) for name in names)])})"

    def with_shares(self, logs: Table) -> Table:
        day = "'any'"
        if logs.has("timestamp"):
            day = "coalesce(l.timestamp::DATE::VARCHAR, 'any')"
        times = row_weight(logs)
        shares = "".join(
            f", sum(CASE WHEN {self.holds(name)} THEN {times} ELSE 0 END) / sum({times})"
            f" AS share{n}"
            for n, name in enumerate(self.names)
        )
        days = logs.engine.store(
            f"SELECT {day} AS abgate_day{shares} FROM {logs.view} l GROUP BY ALL"
        )
        columns = {self.share_column(name): f"d.share{n}" for n, name in enumerate(self.names)}
        return logs.with_columns(columns, join=f"JOIN {days} d ON d.abgate_day = {day}")

    def mixture(self, policies: Mapping[str, Policy]) -> Policy:
        """What a request got before its arm was drawn (Agarwal and others, 2017)."""
        parts = (
            replace(part, share_column=self.share_column(name))
            for name in self.names
            for part in policies[name].parts
        )
        return Policy(tuple(parts), reused=True)

    def exploring(self, logs: Table) -> list[str]:
        query = f"SELECT DISTINCT {self.label} FROM {logs.view} WHERE NOT {CERTAIN}"
        found = {name for (name,) in logs.engine.rows(query)}
        return [name for name in self.names if name in found]

    def weighted(self, policies: Sequence[Policy], served: Sequence[list[str]]) -> list[Policy]:
        """Each policy on the rows of its own arms. Only days that have rows for all count."""
        shared = self.on_shared_days(*served)
        return [
            replace(
                policy,
                arm_weight=f"CASE WHEN {shared} AND {self.holds(*names)} "
                f"THEN 1 / {self.share_of(*names)} ELSE 0 END",
            )
            for policy, names in zip(policies, served, strict=True)
        ]

    def on_shared_days(self, *groups: list[str]) -> str:
        return " AND ".join(f"{self.share_of(*names)} > 0" for names in groups)
