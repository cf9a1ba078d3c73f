"""Great Expectations suites that judge a table's profile and return plain findings.

Only `validations.expectations` is public.
"""

__all__: list[str] = []
