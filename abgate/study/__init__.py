"""The study file: what to evaluate, on which data, against which thresholds."""
