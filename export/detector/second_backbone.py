"""A frozen ViT beside the detector's backbone. It tells new objects in varied scenes."""

from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from ood_edge.export.detector.frame_score import Impression
from ood_edge.export.patches.eyes import VitEye, load_vit_eye
from ood_edge.export.training.pretrained import Architecture, Pretrained

_GRID = (12, 12)


class SecondBackbone(nn.Module):
    """uint8 pixels [frames, height, width, 3] -> the two tensors of an `Impression`, in float32."""

    def __init__(self, architecture: Architecture, eye: VitEye | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.eye = eye or VitEye(architecture, whole=True)
        self.width: int = self.eye.vit.embed_dim

    @classmethod
    def load(cls, name: str) -> "SecondBackbone":
        eye, architecture = load_vit_eye(Pretrained.find(name, None, "vit_*"), _GRID, whole=True)
        return cls(architecture, eye)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        image = pixels.to(self.eye.mean.dtype).permute(0, 3, 1, 2)
        # The eye's own resizing skips pixels when it more than halves the frame.
        if (factor := image.shape[2] // self.eye.vit.patch_embed.img_size[0]) > 1:
            image = avg_pool2d(image, factor)
        tokens = self.eye.tokens(image)
        return tokens[:, 0].float(), self.eye.patches(tokens).float()


def object_impression(whole: Tensor, patches: Tensor) -> Impression:
    return Impression([whole], patches)
