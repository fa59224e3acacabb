"""What a bundle says of the user's own detector: how its output is to be read."""

from typing import Literal

import msgspec

from ood_edge.runtime.media.finds import Category

Scores = Literal["class_number", "by_class", "objectness"]
"""After a row's box: a score and its class; each class's score; or a factor, and then each's."""


class FinderLayout(msgspec.Struct, frozen=True):
    """The graph gives `rows`, one for each box; or else `boxes`, `scores` and `labels`."""

    boxes: Literal["corners", "centres"]
    """Left, top, right and bottom; or the centre, the width and the height."""
    in_pixels: bool
    """Such a detector gets the frame with bars, as YOLO does. One of shares gets it stretched."""
    scores: Scores
    transposed: bool = False
    """Its boxes are columns."""


class OwnFinderFacts(msgspec.Struct, frozen=True):
    name: str
    """Of the user's file."""
    size_wh: tuple[int, int]
    """The graph takes uint8 RGB, [1, height, width, 3]."""
    layout: FinderLayout
    categories: list[Category | None]
    """By class number. None is a thing of no interest, such as a chair."""
    has_fixed_shapes: bool
    """Otherwise, as with suppression inside the graph, only the CPU backend can run it."""
    cut_off: float = 0.2
    """The least confidence of a find."""
