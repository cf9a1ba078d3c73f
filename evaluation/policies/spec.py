"""The forms in which a user may describe a policy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Exploration:
    """With none of these, a ranker is deterministic. `weights` are the scores' exponentials."""

    epsilon: float = 0.0
    temperature: float | None = None
    shortlist: int | None = None
    weights: bool = False

    @property
    def draws(self) -> bool:
        """Whether it draws by the scores' values, for which ranks will not do."""
        return self.weights or self.temperature is not None
