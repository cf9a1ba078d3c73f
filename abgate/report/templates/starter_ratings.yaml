# yaml-language-server: $schema=study.schema.json
name: {{ quote(name) }}

{% if not starter.split %}
# They must be held out: no model may have been trained on them. If these are all your ratings,
# add `split: {random: 0.2}` below, and train on what `abgate split` writes.
{% endif %}
ratings:
{% include "starter_table.yaml" %}
{% if starter.split %}
  # What is held out: the rows from a day on, {at: 2026-03-01}, or each user's latest, {last: 1}.
  # `abgate split` writes the rest for your models to train on.
  split: { {%- for key, value in starter.split.items() %}{{ key }}: {{ value }}{% endfor -%} }

# What each candidate must beat. If you have production's lists, give their path instead.
baseline:
  recommendations: {builtin: popular}
{% else %}

# What the models were trained on. It gives the checks for leaks, and `{builtin: popular}` lists.
# training: train.csv

# Production's lists, to hold each candidate against:
# baseline: {recommendations: production_lists.csv}
{% endif %}

candidates:
  # Your model's lists: user_id, item_id, and a rank or a score.
  my-model:
    recommendations: my_lists.csv

offline:
  metrics: [ndcg@10, recall@10]
{% if starter.relevant_from is not none %}
  relevant_from: {{ starter.relevant_from }}      # the least rating that counts as relevant
{% endif %}
{% if starter.split %}
  # exclude_seen: true    # leave out the items that a user already has

gate: {goal: {metric: ndcg@10, min_lift: 0.0}}
{% else %}

# With a baseline:
# gate: {goal: {metric: ndcg@10, min_lift: 0.0}}
{% endif %}
