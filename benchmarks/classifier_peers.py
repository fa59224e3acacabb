"""The classifier's peers. The exports compute the backbone's features only, which flatters them."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.peers import (
    Pipeline,
    in_batches,
    normalised,
    on_onnxruntime,
    on_openvino,
    python_api,
)
from ood_edge.runtime import Bundle
from ood_edge.runtime.backends.ort import import_onnxruntime


def backbone(bundle: Bundle) -> Any:
    import timm

    name, side = bundle.model.backbone, bundle.model.preprocessing.size_px
    return timm.create_model(name, pretrained=True, num_classes=0, img_size=side).eval()


def prepare(bundle: Bundle, work: Path, checkpoint: Path | None) -> None:
    import onnx
    import torch

    import_onnxruntime()
    from onnxruntime.quantization import quantize_dynamic

    example = torch.zeros(1, 3, *[bundle.model.preprocessing.size_px] * 2)
    program = torch.onnx.export(backbone(bundle), (example,), input_names=["pixels"], verbose=False)
    onnx.save(program.model_proto, work / "plain.onnx")
    quantize_dynamic(work / "plain.onnx", work / "int8.onnx", ["MatMul"], per_channel=True)


def pytorch(bundle: Bundle, work: Path) -> Pipeline:
    """The detector is fitted to random features, which changes its answers but not its speed."""
    import torch
    from pytorch_ood.detector import Mahalanobis

    model, classes = backbone(bundle), len(bundle.model.classes)
    detector = Mahalanobis(model)
    detector.fit_features(torch.randn(2000, model.num_features), torch.arange(2000) % classes)
    return in_batches(partial(normalised, bundle=bundle), detector)


def openvino(bundle: Bundle, work: Path) -> Pipeline:
    return on_openvino(work / "plain.onnx", partial(normalised, bundle=bundle))


def plain(bundle: Bundle, work: Path) -> Pipeline:
    return on_onnxruntime(work / "plain.onnx", partial(normalised, bundle=bundle))


def hand_tuned(bundle: Bundle, work: Path, by_core: bool = False) -> Pipeline:
    load = partial(normalised, bundle=bundle, scaled=True)
    return on_onnxruntime(work / "int8.onnx", load, by_core)


PIPELINES = {
    "PyTorch with pytorch-ood, batch 8": pytorch,
    "Plain export, ONNX Runtime": plain,
    "Plain export, OpenVINO": openvino,
    "Hand-tuned: INT8, scaled JPEG decoding": hand_tuned,
    "Hand-tuned, and one image a core": partial(hand_tuned, by_core=True),
    "ood-edge, Python": python_api,
}
