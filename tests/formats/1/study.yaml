name: shop
logs: log.parquet
candidates:
  new:
    policy: study-candidates-new-policy.csv
review:
  required: true
  reviewers:
  - admin
launch:
  expires_days: 3650
