"""The model of good parts, in the pieces that become its two graphs."""

import torch
from torch import Tensor, nn

from ood_edge.export.patches.eyes import ConvEye, VitEye
from ood_edge.export.patches.judging import Describer, Judge, Judged
from ood_edge.export.patches.sights import Sights

VIT_LINKS = ["tokens"]
OUTPUTS = ["texture", "structure", "features"]


class GoodPartsArchitecture(Sights, frozen=True, tag="good_parts"):
    images: int
    """That it was given."""


class Eyes(nn.Module):
    """uint8 pixels [1, height, width, 3] -> the links, in float32."""

    def __init__(self, conv: ConvEye, vit: VitEye) -> None:
        super().__init__()
        self.conv, self.vit = conv, vit

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        image = pixels.to(self.conv.mean.dtype).permute(0, 3, 1, 2)
        fine, coarse = self.conv(image)
        return fine.float(), coarse.float(), self.vit(image).float()


class QuestionJudge(Judge):
    """What the runtime's `pack_question` gives -> `Judged`."""

    def forward(self, question: Tensor) -> Judged:
        sizes = [(sight.patches + sight.approved_rows) * sight.width for sight in self._sights]
        left_out, *parts = question.split([1, *sizes])
        by_sight = [
            part.reshape(-1, sight.width).split([sight.patches, sight.approved_rows])
            for sight, part in zip(self._sights, parts, strict=True)
        ]
        patches, approved = zip(*by_sight, strict=True)
        return self.judgement(self.distances(patches, left_out, approved))


class GoodParts(nn.Module):
    known_images: Tensor
    """The runtime's `KNOWN_IMAGES`."""

    def __init__(self, architecture: GoodPartsArchitecture, eyes: Eyes | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.eyes = eyes or Eyes(
            ConvEye(architecture.texture.backbone), VitEye(architecture.structure.backbone)
        )
        widths = sum(self.eyes.conv.channels), self.eyes.vit.vit.embed_dim
        self.describer, self.judge = Describer(architecture, *widths), QuestionJudge(architecture)
        self.known_images = nn.Buffer(torch.zeros(architecture.images, 3, dtype=torch.int64))
