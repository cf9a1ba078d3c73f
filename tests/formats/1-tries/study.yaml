name: shop
logs: logs
candidates:
  new:
    policy: study-candidates-new-policy.csv
  worse:
    policy: study-candidates-worse-policy.csv
tuning:
  share: 0.3
ope:
  estimators:
  - ips
review:
  required: true
  reviewers:
  - dana
launch:
  expires_days: 3650
  webhook: deploy
