"""FCOS, RetinaNet and Faster R-CNN, from torchvision's heads and losses.

Anchors are constants and boxes are chosen by `boxes.select`, so that each exports in fixed shapes.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval
from torchvision.models.detection import fcos, retinanet, rpn
from torchvision.models.detection._utils import Matcher
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss
from torchvision.ops import box_iou

from ood_edge.export.detector.architecture import DetectorArchitecture
from ood_edge.export.detector.boxes import Selected, crop, select, top_class

Targets = list[dict[str, Tensor]]
"""For each image, `boxes` in input pixels and their `labels`, as torchvision takes them."""

NMS_IOU = 0.5
MOST_CONSIDERED = 1200

_CELLS_A_BOX = 4
"""A level's typical box is this many of its cells wide."""
_LOG_ZERO = 4.0
_ANCHOR_SCALES = (0.85, 1.2)
_CROP_BINS = 7
_PROPOSAL_IOU = 0.7


class Found(NamedTuple):
    selected: Selected
    best: Tensor
    """The first stage's highest confidence, taken after ranking, so that probes can check that."""
    probed: Tensor
    """Any later stage's logits, for fixed boxes."""


class Tower(nn.Module):
    """Convolutions that the levels share, with a batch norm for each level, as in RTMDet.

    Unlike torchvision's group norm, that folds into the weights, so it costs nothing and quantises.
    """

    def __init__(self, architecture: DetectorArchitecture) -> None:
        super().__init__()
        width, self._depth = architecture.width, architecture.head_depth
        self._sides = architecture.level_sides
        self.convs: Any = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(self._depth)
        )
        self.norms: Any = nn.ModuleList(
            nn.BatchNorm2d(width) for _ in range(self._depth * len(self._sides))
        )

    def forward(self, level: Tensor) -> Tensor:
        first = self._sides.index(level.shape[-1]) * self._depth
        for number in range(first, first + self._depth):
            level = self.norms[number](self.convs[number % len(self.convs)](level)).relu()
        return level

    def fold(self) -> None:
        """Give each level its own convolutions, since no norm can fold into a shared one."""
        self.convs = nn.ModuleList(
            fuse_conv_bn_eval(self.convs[number % self._depth], norm)
            for number, norm in enumerate(self.norms)
        )
        self.norms = nn.ModuleList(nn.Identity() for _ in self.norms)


class Head(nn.Module, ABC):
    """Levels -> logits [batch, anchors, columns] and offsets [batch, anchors, 4]."""

    convs: Any

    def __init__(
        self, architecture: DetectorArchitecture, scales: tuple[float, ...], ratios: list[float]
    ) -> None:
        super().__init__()
        self._size_px, self._count = architecture.size_px, architecture.max_boxes
        self._considered = min(MOST_CONSIDERED, 10 * architecture.max_boxes)
        self._per_cell = len(scales) * len(ratios)
        strides = architecture.strides_px
        sizes = [[stride * _CELLS_A_BOX * scale for scale in scales] for stride in strides]
        grids = AnchorGenerator(sizes, [ratios] * len(strides)).grid_anchors(
            [[side, side] for side in architecture.level_sides],
            [[stride, stride] for stride in strides],
        )
        self.anchors = nn.Buffer(torch.cat(grids), persistent=False)

    @abstractmethod
    def loss(
        self, levels: list[Tensor], logits: Tensor, offsets: Tensor, targets: Targets
    ) -> Tensor:
        """The detector's own classification and localisation losses, for a batch."""

    @abstractmethod
    def find(self, levels: list[Tensor], logits: Tensor, offsets: Tensor, fixed: Tensor) -> Found:
        """The boxes of one image, with no batch axis anywhere. Boxes are in input pixels."""

    def _select(self, xyxy: Tensor, probabilities: Tensor) -> Selected:
        inside = xyxy.clamp(0, self._size_px)
        return select(inside, probabilities, self._considered, self._count, NMS_IOU)

    def _found(self, xyxy: Tensor, probabilities: Tensor) -> Found:
        selected = self._select(xyxy, probabilities)
        return Found(selected, selected.probabilities[0].amax(dim=0), xyxy.new_zeros(0))


class Fcos(Head):
    """The last column of its logits is centre-ness.

    Its offsets are logarithms, as in the FCOS paper, so that a scratch's width is as exact as its
    length. They start at `_LOG_ZERO`, clear of the ReLU that torchvision puts on them.
    """

    def __init__(self, architecture: DetectorArchitecture, class_count: int) -> None:
        super().__init__(architecture, (1.0,), [1.0])
        self._strides = architecture.strides_px
        self.convs = fcos.FCOSHead(architecture.width, 1, class_count, num_convs=0)
        self.convs.classification_head.conv = Tower(architecture)
        self.convs.regression_head.conv = Tower(architecture)
        nn.init.constant_(self.convs.regression_head.bbox_reg.bias, _LOG_ZERO - 0.5)

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        out = self.convs(levels)
        return torch.cat([out["cls_logits"], out["bbox_ctrness"]], dim=2), out["bbox_regression"]

    def loss(
        self, levels: list[Tensor], logits: Tensor, offsets: Tensor, targets: Targets
    ) -> Tensor:
        outputs = {
            "cls_logits": logits[..., :-1],
            "bbox_ctrness": logits[..., -1:],
            "bbox_regression": self._distances(offsets),
        }
        matched = [self.assign(target["boxes"]) for target in targets]
        losses = self.convs.compute_loss(targets, outputs, [self.anchors] * len(targets), matched)
        return torch.stack(list(losses.values())).sum()

    @staticmethod
    def _distances(offsets: Tensor) -> Tensor:
        return (offsets - _LOG_ZERO).clamp(max=_LOG_ZERO).exp()

    def assign(self, xyxy: Tensor) -> Tensor:
        """Each anchor's box, or -1: the middle of each box, at the level that suits its area.

        The middle stretches with the box, so that a long, thin one gets enough points.
        """
        if not len(xyxy):
            return torch.full((len(self.anchors),), -1, device=xyxy.device)
        points = (self.anchors[:, None, :2] + self.anchors[:, None, 2:]) / 2
        stride = (self.anchors[:, 2:3] - self.anchors[:, :1]) / _CELLS_A_BOX
        sides = xyxy[:, 2:] - xyxy[:, :2]
        by_area = (sides.prod(dim=1).sqrt() / (1.5 * _CELLS_A_BOX)).log2().round()
        wanted = torch.minimum(by_area, sides.amin(dim=1).log2().floor()).exp2()
        reach = torch.maximum(1.5 * stride[..., None], sides / 4).minimum(sides / 2)
        at_level = stride == wanted.clamp(self._strides[0], self._strides[-1])
        central = ((points - (xyxy[:, :2] + xyxy[:, 2:]) / 2).abs() < reach).all(dim=2)
        area, index = torch.where(at_level & central, sides.prod(dim=1), torch.inf).min(dim=1)
        return torch.where(area.isfinite(), index, -1)

    def find(self, levels: list[Tensor], logits: Tensor, offsets: Tensor, fixed: Tensor) -> Found:
        chances = logits.sigmoid()
        xyxy = self.convs.box_coder.decode(self._distances(offsets), self.anchors)
        return self._found(xyxy, (chances[:, :-1] * chances[:, -1:]).sqrt())


class RetinaNet(Head):
    def __init__(self, architecture: DetectorArchitecture, class_count: int) -> None:
        super().__init__(architecture, _ANCHOR_SCALES, architecture.aspect_ratios)
        self.convs = retinanet.RetinaNetHead(architecture.width, self._per_cell, class_count)
        self.convs.classification_head.conv = Tower(architecture)
        self.convs.regression_head.conv = Tower(architecture)
        self._matcher = Matcher(0.5, 0.4, allow_low_quality_matches=True)

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        out = self.convs(levels)
        return out["cls_logits"], out["bbox_regression"]

    def loss(
        self, levels: list[Tensor], logits: Tensor, offsets: Tensor, targets: Targets
    ) -> Tensor:
        nothing = torch.full((len(self.anchors),), -1, device=logits.device)
        matched = [
            self._matcher(box_iou(t["boxes"], self.anchors)) if len(t["boxes"]) else nothing
            for t in targets
        ]
        outputs = {"cls_logits": logits, "bbox_regression": offsets}
        losses = self.convs.compute_loss(targets, outputs, [self.anchors] * len(targets), matched)
        return torch.stack(list(losses.values())).sum()

    def find(self, levels: list[Tensor], logits: Tensor, offsets: Tensor, fixed: Tensor) -> Found:
        xyxy = self.convs.regression_head.box_coder.decode_single(offsets, self.anchors)
        return self._found(xyxy, logits.sigmoid())


class FasterRcnn(Head):
    """Its logits and offsets are the region proposal network's."""

    def __init__(self, architecture: DetectorArchitecture, class_count: int) -> None:
        super().__init__(architecture, _ANCHOR_SCALES, architecture.aspect_ratios)
        self._strides, hidden = architecture.strides_px, 4 * architecture.width
        self.convs = rpn.RPNHead(architecture.width, self._per_cell)
        self.box_head = TwoMLPHead(architecture.width * _CROP_BINS**2, hidden)
        self.predictor = FastRCNNPredictor(hidden, class_count + 1)
        # These two have no weights. They match and sample boxes, at torchvision's own overlaps.
        self._rpn = rpn.RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, {}, {}, 0)
        self._rois = RoIHeads(None, None, None, 0.5, 0.5, 64, 0.25, None, 0, 0, 0)

    def forward(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        logits, offsets = rpn.concat_box_prediction_layers(*self.convs(levels))
        return logits.reshape(len(levels[0]), -1, 1), offsets.reshape(len(levels[0]), -1, 4)

    def _propose(self, logits: Tensor, offsets: Tensor) -> Selected:
        xyxy = self._rpn.box_coder.decode_single(offsets, self.anchors).clamp(0, self._size_px)
        considered = min(MOST_CONSIDERED, 2 * self._considered)
        return select(xyxy, logits.sigmoid(), considered, 2 * self._count, _PROPOSAL_IOU)

    def _crops(self, levels: list[Tensor], xyxy: Tensor) -> Tensor:
        """Every level is cropped, and a mask keeps the one that suits each box."""
        area = (xyxy[:, 2:3] - xyxy[:, :1]) * (xyxy[:, 3:] - xyxy[:, 1:2])
        crops = crop(levels[0], xyxy / self._size_px, _CROP_BINS).flatten(1)
        for level, stride in zip(levels[1:], self._strides[1:], strict=True):
            coarser = crop(level, xyxy / self._size_px, _CROP_BINS).flatten(1)
            crops = torch.where(area > (_CELLS_A_BOX * stride) ** 2, coarser, crops)
        return crops

    def loss(
        self, levels: list[Tensor], logits: Tensor, offsets: Tensor, targets: Targets
    ) -> Tensor:
        anchors = [self.anchors] * len(targets)
        labels, matched = self._rpn.assign_targets_to_anchors(anchors, targets)
        wanted = self._rpn.box_coder.encode(matched, anchors)
        first = self._rpn.compute_loss(logits, offsets.flatten(0, 1), labels, wanted)
        proposals = [
            self._propose(*p).xyxy for p in zip(logits.detach(), offsets.detach(), strict=True)
        ]
        from_one = [target | {"labels": target["labels"] + 1} for target in targets]
        rois, _, labels, wanted = self._rois.select_training_samples(proposals, from_one)
        by_image = zip(*(level.unbind() for level in levels), strict=True)
        crops = [self._crops(list(own), xyxy) for own, xyxy in zip(by_image, rois, strict=True)]
        second = fastrcnn_loss(*self.predictor(self.box_head(torch.cat(crops))), labels, wanted)
        return torch.stack([*first, *second]).sum()

    def find(self, levels: list[Tensor], logits: Tensor, offsets: Tensor, fixed: Tensor) -> Found:
        proposals = self._propose(logits, offsets)
        count, crops = len(proposals.xyxy), self._crops(levels, torch.cat([proposals.xyxy, fixed]))
        class_logits, shifts = self.predictor(self.box_head(crops))
        present = (proposals.probabilities > 0).float()
        probabilities = class_logits[:count].softmax(dim=1)[:, 1:] * present
        by_class = shifts[:count, 4:].unflatten(1, (-1, 4))
        own = (by_class * top_class(probabilities)[..., None]).sum(dim=1)
        xyxy = self._rois.box_coder.decode_single(own, proposals.xyxy)
        selected = self._select(xyxy, probabilities)
        return Found(selected, proposals.probabilities[0, 0], class_logits[count:].flatten())


HEADS: dict[str, Any] = {"fcos": Fcos, "retinanet": RetinaNet, "faster-rcnn": FasterRcnn}
