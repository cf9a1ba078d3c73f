"""Off-policy evaluation: what a candidate would have earned on the logged traffic."""
