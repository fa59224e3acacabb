"""The shape of a detector, fitted to the sizes of the boxes that it must find."""

import math
from typing import Any

import numpy as np

from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.training.pretrained import Architecture
from ood_edge.runtime.media.regions import WHOLE, Region, covering_size
from ood_edge.runtime.progress import log

DEPTH_STRIDES = (4, 8, 16, 32)
MOST_BOXES = 300

_SIZES_PX = (256, 1024)
_COMFORTABLE_PX = 24
"""The input is large enough if nine boxes in ten are this large in it."""
_TINY_PX = 4


class DetectorArchitecture(Architecture, frozen=True, tag="detector"):
    arch: str
    size_px: int
    strides_px: list[int]
    aspect_ratios: list[float]
    """Height over width, for anchors."""
    max_boxes: int
    width: int
    head_depth: int
    patches: bool = False
    """Whether the frame score has them. In checkpoints of version 0.1.0, it does not."""
    texture_depths: int = 2
    """How many of the backbone's depths the frame score compares with training frames."""
    second_backbone: Architecture | None = None

    @property
    def level_sides(self) -> list[int]:
        """In cells, for each of the pyramid's levels."""
        return [math.ceil(self.size_px / stride) for stride in self.strides_px]


def fit_geometry(
    images: list[ScannedImage], size_px: int | None, seen: Region = WHOLE
) -> dict[str, Any]:
    """The fields of a `DetectorArchitecture` that come from the data."""
    xyxy = np.array([box.xyxy for image in images for box in image.sample.boxes])
    widths, heights = (xyxy[:, 2:] - xyxy[:, :2]).T
    small, large = np.quantile(np.sqrt(widths * heights), [0.1, 0.9])
    native = np.median([max(covering_size(seen, image.size_wh)) for image in images])
    wanted = min(native, np.clip(_COMFORTABLE_PX / small, *_SIZES_PX))
    size_px = size_px or max(64, 32 * math.ceil(wanted / 32))
    # A level with stride 4 is costly, so it is for objects that the largest input leaves small.
    finest = 4 if small * size_px < _COMFORTABLE_PX / 2 else 8
    coarsest = 64 if large * size_px > 384 else 32
    if tiny := int(np.sum(np.maximum(widths, heights) * size_px < _TINY_PX)):
        log.warning(
            f"{tiny} boxes are under {_TINY_PX} pixels at --image-size {size_px}, too small to be "
            "found. Raise it, or cut the frames up."
        )
    busiest = max(len(image.sample.boxes) for image in images)
    return {
        "size_px": size_px,
        "strides_px": [stride for stride in (*DEPTH_STRIDES, 64) if finest <= stride <= coarsest],
        "aspect_ratios": np.quantile(heights / widths, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist(),
        "max_boxes": min(MOST_BOXES, max(32, 2 * busiest)),
    }
