"""Joins predicted rewards to a weighted log."""

from dataclasses import replace

from evaluation.data.tables import Table
from evaluation.engines import sql
from evaluation.policies.policy import chance_in, has_key, logged_keys


def with_predictions(weighted: Table, logs: Table, policy: Table, predictions: Table) -> Table:
    """Add `abgate_q` (the logged item's prediction) and `abgate_v` (the candidate's mean).

    `abgate_v` is NULL wherever the candidate may show an item that has no prediction.
    """
    keys = tuple(dict.fromkeys((*policy.keys, *predictions.keys)))
    columns = f"{sql.columns(keys, 'k.')}, " if keys else ""
    expected = f"""
        SELECT {columns}CASE WHEN count(q.predicted_reward) = count(*)
            THEN sum({chance_in(policy, "p")} * q.predicted_reward) END AS abgate_v
        FROM {logged_keys(logs, keys)} k
        JOIN {policy.view} p ON {sql.join_on(policy.keys, ("k", logs), ("p", policy))}
        LEFT JOIN {predictions.view} q
            ON {sql.join_on(predictions.keys, ("k", logs), ("q", predictions))}
            AND {sql.join_on(["item_id"], ("p", policy), ("q", predictions))}
        WHERE {chance_in(policy, "p")} > 0 GROUP BY ALL"""
    logged = sql.join_on((*predictions.keys, "item_id"), ("l", logs), ("q", predictions))
    # Where the candidate falls back on production, no prediction is needed.
    view = weighted.engine.view(f"""
        SELECT l.*,
            CASE WHEN {has_key(logs, policy)} THEN e.abgate_v ELSE 0 END AS abgate_v,
            CASE WHEN {has_key(logs, policy)} THEN coalesce(q.predicted_reward, 0) ELSE 0 END
                AS abgate_q
        FROM {weighted.view} l
        LEFT JOIN ({expected}) e ON {sql.join_on(keys, ("l", logs), ("e", logs))}
        LEFT JOIN {predictions.view} q ON {logged}""")
    return replace(weighted, view=view)
