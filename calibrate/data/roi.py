"""Labelled boxes, for a model that sees only a region of each frame."""

from dataclasses import replace

from ood_edge.calibrate.data.samples import Box, Sample
from ood_edge.runtime.media.regions import Region, area, overlap, to_region
from ood_edge.runtime.progress import log

_SLIVER = 0.25


def clip_boxes(samples: list[Sample], roi: Region, name: str) -> list[Sample]:
    """Each box is cut down to `roi`, or dropped. They stay in shares of the whole frame."""
    clipped = [
        replace(sample, boxes=tuple(filter(None, (_clip(box, roi) for box in sample.boxes))))
        for sample in samples
    ]
    before, after = (sum(len(one.boxes) for one in side) for side in (samples, clipped))
    if after < before:
        log.warning(
            "%s: %d of %d boxes lie outside --roi, where the model sees nothing, and are left out.",
            name,
            before - after,
            before,
        )
    return clipped


def boxes_as_seen(sample: Sample, roi: Region) -> Sample:
    """With its clipped boxes in shares of `roi`, as they lie in the model's input."""
    moved = (tuple(to_region(box.xyxy, roi).clip(0, 1).tolist()) for box in sample.boxes)
    boxes = (replace(box, xyxy=xyxy) for box, xyxy in zip(sample.boxes, moved, strict=True))
    return replace(sample, boxes=tuple(boxes))


def _clip(box: Box, roi: Region) -> Box | None:
    inside = overlap(box.xyxy, roi)
    if inside is None:
        return None
    # Nobody could name an object from its edge, so finding it is neither right nor wrong.
    is_sliver = area(inside) < _SLIVER * min(area(box.xyxy), area(roi))
    return Box(box.label, inside, "difficult" if is_sliver and box.kind == "object" else box.kind)
