"""Great Expectations suites that judge a table's profile and return plain findings. Internal."""

__all__: list[str] = []
