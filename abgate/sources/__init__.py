"""Reads the files and queries that a study names, and freezes them as Parquet."""
