"""The labels that mean the same in every survey."""

from collections.abc import Collection

EMPTY, ANIMAL, PERSON, VEHICLE = "empty", "animal", "person", "vehicle"
EMPTY_CLASSES = (EMPTY, "blank")
NEEDS_REVIEW = "needs_review"
"""What stands for the label of a review, in formats that have no status."""


def names_empty(label: str | None) -> bool:
    return (label or "").strip().casefold() in EMPTY_CLASSES


def names_nothing(label: str, good_classes: Collection[str]) -> bool:
    """Whether `label` says that there is no animal, or no defect."""
    return names_empty(label) or label in good_classes
