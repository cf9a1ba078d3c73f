"""How often a log's users return, and how much they differ for good."""

from datetime import timedelta

from evaluation.data.tables import Table, row_weight
from evaluation.engines import sql
from evaluation.engines.sql import ROW
from evaluation.results import Claim, Traffic

_MOST_VISITS = 1000


def traffic_of(logs: Table, claim: Claim) -> Traffic:
    """A visit is a user's day, or else a request. Only what carries over between visits lasts."""
    times, [top, *per] = row_weight(logs), map(sql.column, claim.columns)
    ours, theirs = f"{times} * {top}", f"{times} * {per[0]}" if per else times
    span = "min(timestamp), max(timestamp)" if logs.has("timestamp") else "NULL, NULL"
    rows, level, first, last = logs.engine.row(
        f"SELECT fsum({times}), fsum({ours}) / fsum({theirs}), {span} FROM {logs.view}"
    )
    days = (last - first) / timedelta(days=1) if first != last else None
    if not logs.has("user_id"):
        return Traffic(rows, days, {}, 0.0)
    by_day = days is not None and days >= 2
    visit = "timestamp::DATE" if by_day else "request_id" if logs.has("request_id") else ROW
    found = logs.engine.rows(f"""
        SELECT least(visits, {_MOST_VISITS}) AS often, count(*), sum(total * total), sum(squares)
        FROM (SELECT count(*) AS visits, sum(surplus) AS total, sum(surplus * surplus) AS squares
            FROM (SELECT user_id, sum({ours} - {sql.number(level)} * {theirs}) AS surplus
                FROM {logs.view} WHERE user_id IS NOT NULL GROUP BY user_id, {visit})
            GROUP BY user_id)
        GROUP BY often ORDER BY often""")
    by_user, by_visit = (sum(row[column] for row in found) for column in (2, 3))
    lasting = 1 - by_visit / by_user if by_user else 0.0
    if by_day and days:
        # Pairs of rows on one day were left out, and they have their part of it too.
        lasting *= days / (days - 1)
    return Traffic(
        rows, days, {often: users for often, users, *_ in found}, min(max(lasting, 0), 1)
    )
