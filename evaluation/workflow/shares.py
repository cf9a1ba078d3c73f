"""Splits users into those for tuning and those for the decision."""

from dataclasses import dataclass, replace

from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.engines.sql import ROW, ROW_BITS


@dataclass(frozen=True)
class Share:
    """One side of a split of users: the `tuning` share, which has that `size`, or the rest."""

    size: float
    tuning: bool

    @property
    def others(self) -> str:
        return "kept for the decision" if self.tuning else "used for tuning"

    def of(self, table: Table) -> Table:
        """Keep this side's rows. A user is on the same side in every table, engine and release."""
        labels = [f"{id}::VARCHAR" for id in ("user_id", "request_id") if table.has(id)]
        label = f"coalesce({', '.join([*labels, f'({ROW} % {1 << ROW_BITS})::VARCHAR'])})"
        # Salted, since a team's own buckets may come from the same hash of the same ids.
        drawn = "substr(md5('abgate tuning/' || label), 1, 8)"
        limit = sql.literal(f"{int(self.size * 16**8):08x}")
        kept = table.engine.store(f"""
            SELECT label AS abgate_kept FROM (SELECT DISTINCT {label} AS label FROM {table.view})
            WHERE {drawn} {"<" if self.tuning else ">="} {limit}""")
        query = f"SELECT l.* FROM {table.view} l SEMI JOIN {kept} k ON k.abgate_kept = {label}"
        return replace(table, view=table.engine.view(query))
