"""What a classifier's card says of its first look: a small network that settles easy frames."""

from typing import Any

import msgspec


class Gate(msgspec.Struct, frozen=True):
    """What the first look's answer must meet to stand."""

    max_score: float
    min_confidence: float

    def settles(self, score: Any, confidence: Any) -> Any:
        """For numbers or arrays. One that is not a number settles nothing."""
        return (score <= self.max_score) & (confidence >= self.min_confidence)


class GateTrial(msgspec.Struct, frozen=True):
    """Cross-validated shares. A gain is a negative loss."""

    gate: Gate
    settled: float
    """Of the known frames."""
    catch_lost: float
    """Of the frames of hidden classes, how many fewer were called unfamiliar."""
    accuracy_lost: float


class FirstLookFacts(msgspec.Struct, frozen=True):
    gate: Gate | None = None
    """None if the model has no first look."""
    trials: list[GateTrial] = []
    note: str = ""
    """Why it has none."""
