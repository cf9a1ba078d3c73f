"""Assumptions on how users respond to a list. A stronger one gives smaller weights."""
