"""Where a finder saw something. It may be the built-in one, the user's own, or a file of boxes."""

from typing import Literal, NamedTuple

from ood_edge.runtime.media.regions import Region

Category = Literal["animal", "person", "vehicle"]


class Find(NamedTuple):
    category: Category
    confidence: float
    xyxy: Region


Finds = tuple[Find, ...]
"""Those of one frame, the surest first. None at all means that the finder saw nothing."""
