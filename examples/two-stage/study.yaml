# Run `python train.py` first: it writes the tables and prints each model's true recall.
name: two-stage
ratings: {path: holdout.parquet, min_propensity: 0.04}   # no item is seen less often
items: {path: items.parquet, features: [genre]}
baseline: {retrieved: popular_retrieved.parquet, recommendations: popular_shown.parquet}
candidates:
  factors: {retrieved: factors_retrieved.parquet, recommendations: factors_shown.parquet}
offline:
  metrics:
    - recall@10
    - ndcg@10
    - retrieved.recall@50
    - reranked.ndcg@10
    - rated_precision@10
    - ips_recall@10
    - novelty@10
    - diversity@10
    - gini@10
gate:
  goal: {metric: ips_recall@10}
  guardrails:
    - {metric: coverage@10, max_drop: 0.1}
