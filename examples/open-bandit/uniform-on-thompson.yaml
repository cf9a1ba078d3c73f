# The reverse: would choosing at random have beaten Thompson sampling?
name: uniform-on-thompson
logs:
  path: bts_men.csv
  columns: {reward: click, propensity: propensity_score}
candidates:
  uniform: {policy: uniform.tsv, trained_until: never}
