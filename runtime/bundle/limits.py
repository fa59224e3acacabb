"""What a label must meet to be accepted."""

import msgspec

NEVER = 2.0
"""A confidence that no label reaches."""


class Limits(msgspec.Struct, frozen=True):
    threshold: float
    """A score strictly above this is `unfamiliar`."""
    review_below: float
    """The least confidence for a label. Above 1, none is accepted."""
    clear_from: float | None = None
    """If set, it takes that one's place where the frame is called empty, or the part good."""
    box_from: float = 0.0
    """The least confidence that a detector must have in each of a frame's boxes."""
