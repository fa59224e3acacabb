"""The whole trained detector, and the parts that it is exported in."""

from typing import Any

import torch
from torch import Tensor, nn

from ood_edge.export.detector.architecture import DetectorArchitecture
from ood_edge.export.detector.boxes import pool
from ood_edge.export.detector.heads import HEADS, Head
from ood_edge.export.detector.pyramid import Pyramid
from ood_edge.export.detector.scores import BoxScores, FrameScore

OUTPUTS = [
    "boxes",
    "probabilities",
    "descriptors",
    "next_confidence",
    "frame",
    "logits",
    "offsets",
    "best",
    "features",
]

# For probes, in shares of the frame. Their descriptors follow those of the boxes found.
_FIXED_BOXES = ((0.1, 0.1, 0.3, 0.25), (0.5, 0.2, 0.7, 0.9), (0.05, 0.4, 0.95, 1.0))
_PROBED_VALUES = 96


class Detector(nn.Module):
    def __init__(
        self, architecture: DetectorArchitecture, class_count: int, backbone: Any = None
    ) -> None:
        super().__init__()
        self.architecture, self.class_count = architecture, class_count
        self.pyramid = Pyramid(architecture, backbone)
        self.head: Head = HEADS[architecture.arch](architecture, class_count)
        channels = self.pyramid.channels
        self.frame_score = FrameScore(class_count, channels)
        self.box_scores = BoxScores(
            class_count, len(architecture.strides_px), architecture.width, channels
        )


def describe(maps: list[Tensor], xyxy: Tensor, probabilities: Tensor) -> Tensor:
    """Descriptors for `BoxScores`, from one image's levels and then its depths."""
    return torch.cat([probabilities, *(pool(features, xyxy) for features in maps)], dim=1)


class Trunk(nn.Module):
    """Every convolution: uint8 pixels -> logits, offsets, levels and depths, in float32."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.pyramid, self.head = detector.pyramid, detector.head
        maps = len(detector.architecture.strides_px) + len(self.pyramid.channels)
        self.names = ["all_logits", "all_offsets", *(f"map_{number}" for number in range(maps))]

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        depths, levels = self.pyramid(pixels)
        return tuple(part.float() for part in (*self.head(levels), *levels, *depths))


class Heads(nn.Module):
    """What the trunk gives for one image -> `OUTPUTS`. Boxes are in shares of the frame."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.head, self.frame_score = detector.head, detector.frame_score
        self._levels = len(detector.architecture.strides_px)
        self._size_px = detector.architecture.size_px
        device = self.head.anchors.device
        self.fixed = nn.Buffer(torch.tensor(_FIXED_BOXES, device=device))
        classes = torch.arange(len(_FIXED_BOXES), device=device) % detector.class_count
        self.fixed_classes = nn.Buffer(nn.functional.one_hot(classes, detector.class_count).float())

    def forward(self, logits: Tensor, offsets: Tensor, *batched: Tensor) -> tuple[Tensor, ...]:
        maps = [features[0] for features in batched]
        found = self.head.find(
            maps[: self._levels], logits[0], offsets[0], self.fixed * self._size_px
        )
        xyxy, probabilities = found.selected.xyxy / self._size_px, found.selected.probabilities
        descriptors = describe(
            maps, torch.cat([xyxy, self.fixed]), torch.cat([probabilities, self.fixed_classes])
        )
        features = FrameScore.describe(list(batched[self._levels :]))
        return (
            xyxy,
            probabilities,
            descriptors,
            found.selected.next_confidence.reshape(1),
            self.frame_score(features)[0],
            torch.cat([_some(logits), found.probed]) if len(found.probed) else _some(logits),
            _some(offsets),
            found.best.reshape(1),
            features,
        )


def _some(values: Tensor) -> Tensor:
    """Values from all over the tensor. Multiples of a prime cannot keep to one column."""
    flat = values.flatten()
    indices = torch.arange(_PROBED_VALUES, dtype=torch.int64) * 1_000_003 % len(flat)
    return flat.index_select(0, indices.to(flat.device))
