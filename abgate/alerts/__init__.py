"""Alert emails: what they say, and getting them out."""
