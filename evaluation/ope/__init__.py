"""Off-policy evaluation. Start at `evaluate`, which has the whole method."""
