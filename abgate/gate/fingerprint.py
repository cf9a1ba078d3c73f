"""A candidate's identity: what it is made of, and what it answers."""

import hashlib
import json

from pydantic import BaseModel, Field

# Of the largest answer. Single-precision models differ by less from one machine to another.
_TOLERANCE = 1e-5


class Fingerprint(BaseModel):
    """`content` is a hash of a candidate's files and settings, which is all that a table needs.

    A column or a function also has `answers`: a checksum for each of some requests, by their hash.
    `requests` names the file in the snapshot store with those that a function was asked.
    """

    content: str
    answers: dict[str, float] = Field(default_factory=dict)
    requests: str | None = None

    def digest(self) -> str:
        """Name a version that has not been seen before."""
        if not self.answers:
            return self.content
        rounded = {key: f"{answer:.5g}" for key, answer in self.answers.items()}
        described = json.dumps([self.content, rounded], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    def meets(self, other: "Fingerprint") -> bool:
        """Whether the two have answered any request in common."""
        return not self.answers.keys().isdisjoint(other.answers)

    def contradicts(self, other: "Fingerprint") -> bool:
        """Whether the two differ in content, or in an answer to the same request."""
        allowed = _TOLERANCE * max(map(abs, self.answers.values()), default=0)
        common = self.answers.keys() & other.answers.keys()
        differences = (abs(self.answers[key] - other.answers[key]) for key in common)
        return self.content != other.content or any(each > allowed for each in differences)
