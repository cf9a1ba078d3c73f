"""Offline metrics: how well ranked lists and predicted ratings match held-out ratings."""
