name: shop
logs: log.csv
ope: {estimators: []}
launch: {expires_days: 3650}
candidates:
  new:
    policy: {column: p_new}
    version: v2
    trained_until: never
