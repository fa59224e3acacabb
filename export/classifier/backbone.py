"""Getting a pretrained timm ViT, by name or from local files."""

import timm
from timm.models.vision_transformer import VisionTransformer

from ood_edge.export.training.pretrained import Blueprint, Pretrained
from ood_edge.runtime.errors import OodEdgeError

_LARGEST_DEFAULT_SIZE_PX = 224


class Architecture(Blueprint, frozen=True, tag="classifier"):
    def create(self) -> VisionTransformer:
        vit = timm.create_model(self.name, pretrained=False, num_classes=0, **self.arguments)
        assert isinstance(vit, VisionTransformer)
        return vit


def load_backbone(
    backbone: str, weights: str | None, size_px: int | None
) -> tuple[VisionTransformer, Architecture]:
    source = Pretrained.find(backbone, weights, "*vit_*")
    name, facts = source.name, source.facts
    if name.split(".")[0] not in timm.list_models(module=["vision_transformer", "deit"]):
        raise not_a_plain_vit(backbone)
    size_px = size_px or min(_LARGEST_DEFAULT_SIZE_PX, facts["input_size"][-1])
    arguments = source.arguments | {"img_size": size_px}
    vit = source.create(num_classes=0, img_size=size_px)
    if not isinstance(vit, VisionTransformer) or vit.cls_token is None:
        raise not_a_plain_vit(backbone)
    if size_px % (patch := vit.patch_embed.patch_size[0]):
        raise OodEdgeError(
            f"--image-size {size_px} must be a multiple of {name}'s patch size, {patch}."
        )
    return vit.eval(), Architecture(
        name.split(".")[0], arguments, list(facts["mean"]), list(facts["std"])
    )


def not_a_plain_vit(backbone: str) -> OodEdgeError:
    return OodEdgeError(
        f"--backbone {backbone} is not a plain ViT with a CLS token, which the attention map "
        "needs. Choose one such as vit_small_patch14_dinov2.lvd142m."
    )
