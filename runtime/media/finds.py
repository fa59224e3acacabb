"""Where a finder saw something. It may be the built-in one, the user's own, or a file of boxes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ood_edge.runtime.media.regions import Region

Category = Literal["animal", "person", "vehicle"]


class Find(NamedTuple):
    category: Category
    confidence: float
    xyxy: Region


Finds = tuple[Find, ...]
"""Those of one frame, the surest first. None at all means that the finder saw nothing."""

MAX_FINDS = 100
"""In one frame."""

_NOTHING = {"", "empty", "blank", "background", "__background__", "n/a"}
_PEOPLE = {"person", "persons", "people", "human", "humans", "homo sapiens"}
_VEHICLES = {"vehicle", "vehicles", "car", "truck", "bus", "motorcycle", "motorbike", "bicycle"}


def category_named(name: str) -> Category | None:
    """A detector of species names animals in many ways, so any other name is an animal's."""
    name = name.strip().casefold()
    if name in _NOTHING:
        return None
    if name in _PEOPLE:
        return "person"
    return "vehicle" if name in _VEHICLES else "animal"


def surest_first(finds: Iterable[Find]) -> Finds:
    return tuple(sorted(finds, key=lambda find: -find.confidence)[:MAX_FINDS])
