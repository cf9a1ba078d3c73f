"""The functions for notebooks: a study's estimators and metrics, on tables in memory."""
