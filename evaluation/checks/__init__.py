"""Scans of every row into a few observations, for the validation suites to judge."""
