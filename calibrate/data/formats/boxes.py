"""What the box formats share: placing boxes on their images, and naming the ones that are wrong."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ood_edge.calibrate.data.samples import Box, BoxKind, Sample, list_some
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.images import read_size
from ood_edge.runtime.progress import log

MAX_OVERHANG = 0.1
"""A box may pass the frame's edge by this share of the frame, and is then clamped."""
MAX_BOXES_A_FRAME = 2000


@dataclass(frozen=True, slots=True)
class WrittenBox:
    where: str
    """The file, and the line or element."""
    label: str
    xyxy: tuple[float, ...]
    in_pixels: bool
    """Else in shares of the frame."""
    kind: BoxKind = "object"


@dataclass(frozen=True, slots=True)
class WrittenFrame:
    where: str
    path: str
    boxes: list[WrittenBox] = field(default_factory=list)
    size_wh: tuple[float, float] | None = None
    """As the labels state it."""
    group: str | None = None
    site: str | None = None
    reviewed: bool = False
    audited: bool = False


def place_boxes(data: Path, frames: Iterable[WrittenFrame], problems: list[str]) -> list[Sample]:
    """Turn frames into samples, or raise with every problem, those in `problems` included."""
    samples = []
    notes: Counter[str] = Counter()
    for frame in frames:
        try:
            size_wh = _size(frame)
        except ImageError as error:
            problems.append(f"{frame.where}: {frame.path} {error}")
            continue
        if len(frame.boxes) > MAX_BOXES_A_FRAME:
            problems.append(f"{frame.where}: over {MAX_BOXES_A_FRAME} boxes; cut the frame up")
            continue
        placed = [_place(box, size_wh, problems, notes) for box in frame.boxes]
        boxes = tuple(sorted({box for box in placed if box is not None}))
        notes["counted %d repeated boxes once"] += len(placed) - len(boxes)
        samples.append(
            Sample(
                frame.path,
                "",
                frame.group,
                frame.site,
                boxes,
                frame.reviewed,
                audited=frame.audited,
            )
        )
    if problems:
        raise OodEdgeError(
            f"{data} has labels that cannot be used. Fix or delete them:\n{list_some(problems, 20)}"
        )
    for note, count in (+notes).items():
        log.info("%s: %s.", data, note % count)
    return samples


def _size(frame: WrittenFrame) -> tuple[int, int]:
    (width, height), turned = read_size(frame.path)
    stated = frame.size_wh
    if stated in (None, (width, height)) or not any(box.in_pixels for box in frame.boxes):
        return width, height
    if turned and stated == (height, width):
        raise ImageError(
            "was labelled without its EXIF rotation; strip that tag, or label it again upright"
        )
    if stated and all(stated):
        raise ImageError(
            f"is {width}x{height}, not {stated[0]:g}x{stated[1]:g}; correct the size, and scale "
            "the boxes if the image was resized"
        )
    return width, height


def _place(
    box: WrittenBox, size_wh: tuple[int, int], problems: list[str], notes: Counter[str]
) -> Box | None:
    sides = size_wh * 2 if box.in_pixels else (1, 1, 1, 1)
    shares = [value / side for value, side in zip(box.xyxy, sides, strict=True)]
    left, top, right, bottom = (round(min(1.0, max(0.0, share)), 6) for share in shares)
    overhang = max(max(-share, share - 1) for share in shares)
    if not all(map(math.isfinite, shares)):
        problem = "a coordinate is not a finite number"
    elif shares[0] > shares[2] or shares[1] > shares[3]:
        problem = "the box is inverted"
    elif shares[0] == shares[2] or shares[1] == shares[3]:
        problem = "the box is empty"
    elif overhang > MAX_OVERHANG or left >= right or top >= bottom:
        unit = "" if box.in_pixels else "; give shares of the frame, from 0 to 1"
        problem = f"the box lies outside the {size_wh[0]}x{size_wh[1]} image{unit}"
    else:
        if overhang * max(size_wh) > 1.5:
            notes["clamped %d boxes to the frame's edge"] += 1
        return Box(box.label, (left, top, right, bottom), box.kind)
    problems.append(f"{box.where}: {problem}")
    return None
