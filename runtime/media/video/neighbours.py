"""What the stills beside a clip say about it: a hybrid camera takes both at each trigger."""

import os
from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.files import camera_order, is_clutter
from ood_edge.runtime.media.images import read_file, read_metadata

_EACH_SIDE = 2
_WRITING = timedelta(seconds=10)
"""A camera closes a still's file within this long of taking it."""
_ZONE_STEP, _FURTHEST_ZONE = timedelta(minutes=15), timedelta(hours=14)
_SAME_TRIGGER = timedelta(minutes=5)


@dataclass(frozen=True)
class Still:
    camera: str
    captured_at: datetime | None
    modified_at: datetime


def stills_beside(path: str) -> list[Still]:
    """The nearest JPEGs by the camera's count."""
    folder, name = os.path.split(os.path.abspath(path))
    try:
        listing = _listing(folder, os.stat(folder).st_mtime_ns)
    except OSError:
        return []
    place, stills = bisect_left(listing, camera_order(name)), []
    for _, neighbour in listing[max(0, place - _EACH_SIDE) : place + _EACH_SIDE]:
        with suppress(ImageError, OSError):  # It gets an error row of its own.
            still = os.path.join(folder, neighbour)
            metadata = read_metadata(read_file(still))
            stills.append(Still(metadata.camera, metadata.captured_at, _modified_at(still)))
    return stills


def camera_of(own_name: str, began: datetime | None, stills: list[Still]) -> str:
    """The name in the still nearest in time, since a clip gives less of it, and mostly none."""
    make = own_name.partition(" ")[0].lower()
    gaps = [
        (abs(still.captured_at - began), still.camera)
        for still in stills
        if began and still.captured_at and make in still.camera.lower()
    ]
    return min(gaps)[1] if gaps else own_name


def inferred_time(path: str, stills: list[Still]) -> datetime | None:
    """The clip's file time on the camera's clock, if the stills show that the camera set it."""
    offsets = {s.modified_at: s.captured_at - s.modified_at for s in stills if s.captured_at}
    if not offsets:
        return None
    modified_at, first, last = _modified_at(path), min(offsets), max(offsets)
    if not first - _SAME_TRIGGER <= modified_at <= last + _SAME_TRIGGER:
        return None
    # A card keeps local time, which a computer may read as another zone's.
    are_zones = all(map(_is_zone, offsets.values()))
    # Or the stills' clock was corrected. Times of copying would not keep step with it.
    keep_step = (
        last - first > _SAME_TRIGGER and max(offsets.values()) - min(offsets.values()) <= _WRITING
    )
    if not are_zones and not keep_step:
        return None
    return modified_at + offsets[min(offsets, key=lambda time: abs(time - modified_at))]


def _is_zone(offset: timedelta) -> bool:
    off_step = offset - round(offset / _ZONE_STEP) * _ZONE_STEP
    return abs(off_step) <= _WRITING and abs(offset) <= _FURTHEST_ZONE + _WRITING


def _modified_at(path: str) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=os.stat(path).st_mtime_ns // 1000)


@lru_cache(maxsize=4)
def _listing(folder: str, modified_ns: int) -> list[tuple[str, str]]:
    """`modified_ns` has a folder listed again once it changes."""
    names = (name for name in os.listdir(folder) if name.lower().endswith((".jpg", ".jpeg")))
    return sorted(camera_order(name) for name in names if not is_clutter(name))
