name: textbook
logs: log.csv
candidates:
  new-engine: {policy: candidate.csv}
ope:
  estimators: [replay, ips]
