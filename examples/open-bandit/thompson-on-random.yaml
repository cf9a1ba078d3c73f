# Would Thompson sampling have beaten the random policy that made this log?
name: thompson-on-random
logs:
  path: random_men.csv
  columns: {reward: click, propensity: propensity_score}
baseline: {logged: true}
candidates:
  thompson: {policy: bts_policy_men.csv}
