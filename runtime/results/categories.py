"""The labels that mean the same in every survey."""

EMPTY, ANIMAL, PERSON, VEHICLE = "empty", "animal", "person", "vehicle"
EMPTY_CLASSES = (EMPTY, "blank")


def names_empty(label: str | None) -> bool:
    return (label or "").strip().casefold() in EMPTY_CLASSES
