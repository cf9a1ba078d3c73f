# yaml-language-server: $schema=study.schema.json
name: {{ quote(name) }}

# They must be held out: no model may have been trained on them.
ratings:
{% include "starter_table.yaml" %}

# Production's lists, to hold each candidate against:
# baseline: {recommendations: production_lists.csv}

candidates:
  # Your model's lists: user_id, item_id, and a rank or a score.
  my-model:
    recommendations: my_lists.csv

offline:
  metrics: [ndcg@10, recall@10]
{% if starter.relevant_from is not none %}
  relevant_from: {{ starter.relevant_from }}      # the least rating that counts as relevant
{% endif %}

# With a baseline:
# gate: {goal: {metric: ndcg@10, min_lift: 0.0}}
