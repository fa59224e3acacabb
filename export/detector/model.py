"""The whole trained detector, and the parts that it is exported in."""

from collections.abc import Sequence
from typing import Any

import msgspec
import torch
from torch import Tensor, nn

from ood_edge.export.detector.architecture import DetectorArchitecture
from ood_edge.export.detector.boxes import pool
from ood_edge.export.detector.frame_score import (
    PATCH_DEPTH,
    FrameScore,
    KnownImpressions,
    MomentScore,
    moments,
    texture_impression,
)
from ood_edge.export.detector.heads import HEADS, Head
from ood_edge.export.detector.pyramid import Pyramid
from ood_edge.export.detector.scores import FUSED_MEMBERS, BoxScores
from ood_edge.export.detector.second_backbone import SecondBackbone, object_impression

BOX_OUTPUTS = [
    "boxes",
    "probabilities",
    "descriptors",
    "next_confidence",
    "logits",
    "offsets",
    "best",
]
SECOND_LINKS = ["second_whole", "second_patches"]

# For probes, in shares of the frame. Their descriptors follow those of the boxes found.
_FIXED_BOXES = ((0.1, 0.1, 0.3, 0.25), (0.5, 0.2, 0.7, 0.9), (0.05, 0.4, 0.95, 1.0))
_PROBED_VALUES = 96


class Detector(nn.Module):
    def __init__(
        self,
        architecture: DetectorArchitecture,
        class_count: int,
        backbone: Any = None,
        fused: Sequence[str] = FUSED_MEMBERS,
    ) -> None:
        super().__init__()
        self.architecture, self.class_count = architecture, class_count
        self.pyramid = Pyramid(architecture, backbone)
        self.head: Head = HEADS[architecture.arch](architecture, class_count)
        channels = self.pyramid.channels
        self.box_scores = BoxScores(
            class_count, len(architecture.strides_px), architecture.width, channels, fused
        )
        second = architecture.second_backbone
        self.second_backbone = SecondBackbone(second) if second else None
        self.frame_score = self._blank_frame_score()

    def _blank_frame_score(self) -> FrameScore | MomentScore:
        looks = MomentScore(self.class_count, self.pyramid.channels)
        if not self.architecture.patches:
            return looks
        channels, second = self.pyramid.channels, self.second_backbone
        widths = [2 * count for count in channels[: self.architecture.texture_depths]]
        return FrameScore(
            looks,
            KnownImpressions(self.class_count, widths, channels[PATCH_DEPTH]),
            KnownImpressions(self.class_count, [second.width], second.width) if second else None,
        )

    def set_frame_score(self, score: FrameScore, second: SecondBackbone | None) -> None:
        self.frame_score, self.second_backbone = score, second
        self.architecture = msgspec.structs.replace(
            self.architecture, second_backbone=second.architecture if second else None
        )


def describe(maps: list[Tensor], xyxy: Tensor, probabilities: Tensor) -> Tensor:
    """Descriptors for `BoxScores`, from one image's levels and then its depths."""
    return torch.cat([probabilities, *(pool(features, xyxy) for features in maps)], dim=1)


class Trunk(nn.Module):
    """Every convolution: uint8 pixels -> logits, offsets, levels and depths, in float32.

    Then comes what a second backbone gives, if there is one.
    """

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.pyramid, self.head = detector.pyramid, detector.head
        maps = len(detector.architecture.strides_px) + len(self.pyramid.channels)
        self.names = ["all_logits", "all_offsets", *(f"map_{number}" for number in range(maps))]
        self.second_backbone = detector.second_backbone
        if self.second_backbone:
            self.names += SECOND_LINKS

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        depths, levels = self.pyramid(pixels)
        second = self.second_backbone(pixels) if self.second_backbone else ()
        return tuple(part.float() for part in (*self.head(levels), *levels, *depths, *second))


class BoxHeads(nn.Module):
    """One image's logits, offsets and maps -> `BOX_OUTPUTS`. Boxes are in shares of the frame."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.head = detector.head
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
        return (
            xyxy,
            probabilities,
            descriptors,
            found.selected.next_confidence.reshape(1),
            torch.cat([_some(logits), found.probed]) if len(found.probed) else _some(logits),
            _some(offsets),
            found.best.reshape(1),
        )


class Heads(nn.Module):
    """What the trunk gives for one image -> the outputs in `names`."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.boxes, self.frame_score = BoxHeads(detector), detector.frame_score
        self._levels = len(detector.architecture.strides_px)
        self._maps = self._levels + len(detector.pyramid.channels)
        self._texture_depths = detector.architecture.texture_depths
        self.names = [*BOX_OUTPUTS, "features", "frame"]
        if detector.architecture.patches:
            self.names.append("flaw_map")

    def forward(self, logits: Tensor, offsets: Tensor, *more: Tensor) -> tuple[Tensor, ...]:
        maps, second = more[: self._maps], more[self._maps :]
        depths = list(maps[self._levels :])
        described = [moments(depth) for depth in depths]
        outputs = (*self.boxes(logits, offsets, *maps), torch.cat(described, dim=1))
        if isinstance(self.frame_score, MomentScore):
            return (*outputs, self.frame_score(described)[0])
        objects = object_impression(*second) if second else None
        textures = texture_impression(described[: self._texture_depths], depths)
        score, flaw_map = self.frame_score(described, textures, objects)
        return (*outputs, score[0], flaw_map[0, 0])


def _some(values: Tensor) -> Tensor:
    """Values from all over the tensor. Multiples of a prime cannot keep to one column."""
    flat = values.flatten()
    indices = torch.arange(_PROBED_VALUES, dtype=torch.int64) * 1_000_003 % len(flat)
    return flat.index_select(0, indices.to(flat.device))
