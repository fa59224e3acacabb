"""`--boxes`: where another tool saw animals, people and vehicles."""

from ood_edge.runtime.media.boxes.given import BoxFiles, GivenBoxes, open_boxes

__all__ = ["BoxFiles", "GivenBoxes", "open_boxes"]
