"""Sensitivity analysis: the ways in which a log can mislead, and the interval under each."""
