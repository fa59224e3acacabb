"""The one definition of a group, for splits, calibration and evaluation alike.

An image's group is the one that its labels name, else its event, else its near copies. Groups
that hold copies of one picture are then joined.
"""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from ood_edge.calibrate.data.near_copies import Sketch, find_near_copies
from ood_edge.calibrate.data.samples import Sample, label_key
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.events import CameraEvents

_ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]{20,32}\.\w+")
"""Roboflow's flipped, turned and cropped versions of a picture differ only after `.rf.`."""


@dataclass(frozen=True, slots=True)
class Clues:
    """What an image gives away about its group."""

    sample: Sample
    pixel_hash: int
    captured_at: datetime | None
    camera: str
    sketch: Sketch | None
    """For an image with neither a labelled group nor a time."""


def name_groups(images: Sequence[Clues]) -> list[str]:
    """Each image's group. Neither their order nor their names decide who is with whom."""
    events = _events(images)
    names = [events.get(index) or _own_group(image.sample) for index, image in enumerate(images)]
    joined = _Joined()
    for first, second in _copies(images):
        joined.join(names[first], names[second])
    groups = [joined.name_of(name) for name in names]
    unnamed = [group for group, image in zip(groups, images, strict=True) if image.sketch]
    if len(set(unnamed)) < len(unnamed):
        log.info(
            "%d images have no group or capture time. With near copies together, they are %d "
            "groups. A `group` column or `seq_id` in the labels overrules that.",
            len(unnamed),
            len(set(unnamed)),
        )
    return groups


def _own_group(sample: Sample) -> str:
    return f"file {sample.path}" if sample.group is None else f"group {label_key(sample.group)}"


def _events(images: Sequence[Clues]) -> dict[int, str]:
    """Name the event of each image that has a capture time and no labelled group."""
    cameras: defaultdict[str, list[tuple[datetime, int]]] = defaultdict(list)
    for index, image in enumerate(images):
        if image.captured_at and image.sample.group is None:
            # Folders cannot tell cameras apart here, since a burst is filed under several classes.
            cameras[label_key(image.sample.site or image.camera)].append((image.captured_at, index))
    names = {}
    for camera, frames in cameras.items():
        events = CameraEvents(camera)
        starts: dict[str, datetime] = {}
        for time, index in sorted(frames):
            event = events.find(time)
            events.add(event, time)
            names[index] = f"event {camera} {starts.setdefault(event, time)}"
    return names


def _copies(images: Sequence[Clues]) -> Iterator[tuple[int, int]]:
    """Pairs of images that show one picture, or nearly."""
    yield from _with_equal(image.pixel_hash for image in images)
    yield from _with_equal(_roboflow_original(image.sample) for image in images)
    # Exact copies are searched once, so that they do not pass for a crowd.
    distinct = {i.pixel_hash: (index, i.sketch) for index, i in enumerate(images) if i.sketch}
    searched = [distinct[pixel_hash] for pixel_hash in sorted(distinct)]
    for first, second in find_near_copies([sketch for _, sketch in searched]):
        yield searched[first][0], searched[second][0]


def _with_equal(keys: Iterable[Hashable | None]) -> Iterator[tuple[int, int]]:
    first: dict[Hashable, int] = {}
    for index, key in enumerate(keys):
        if key is not None:
            yield first.setdefault(key, index), index


def _roboflow_original(sample: Sample) -> str | None:
    match = _ROBOFLOW_NAME.fullmatch(os.path.basename(sample.path))
    return match[1] if match and sample.group is None else None


class _Joined:
    """Disjoint sets of groups, each called by the first of its names."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def join(self, one: str, other: str) -> None:
        first, last = sorted((self.name_of(one), self.name_of(other)))
        if first != last:
            self._parents[last] = first

    def name_of(self, name: str) -> str:
        path = []
        while name in self._parents:
            path.append(name)
            name = self._parents[name]
        self._parents.update(dict.fromkeys(path, name))
        return name
