# Run `python shop.py` first: it writes logs/ and model.pkl.
name: nightly-model
schedule: "0 3 * * *"
logs:
  path: logs
  columns: {reward: click}
  features: [age]
  window: {days: 14}
candidates:
  age-aware:
    policy: {callable: "ranker:policy", artifact: model.pkl, trained_until: 2026-01-08}
review: {required: true, reviewers: [admin]}
alerts: {to: [team@example.com]}
