"""Data checks. Each scans a table into an `Observation`; a list of those is a *profile*."""
