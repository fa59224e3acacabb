"""anomalib's default PatchCore and EfficientAD-S, with untrained weights, which are as quick.

PatchCore's bank has the size that its default tenth of the bundle's training images gives.
"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.peers import MEAN, STD, Pipeline, on_onnxruntime, on_openvino, python_api
from ood_edge.runtime import Bundle

SIZE_PX = 256
PEERS = ("PatchCore", "EfficientAD-S")


def load(path: str) -> np.ndarray:
    image = Image.open(path)
    image.draft("RGB", (SIZE_PX, SIZE_PX))
    pixels = np.asarray(image.convert("RGB").resize((SIZE_PX, SIZE_PX), Image.Resampling.BILINEAR))
    return np.ascontiguousarray(((pixels - MEAN) / STD).transpose(2, 0, 1))[None]


def networks(images: int) -> list[Any]:
    import torch
    from anomalib.models.image.efficient_ad.torch_model import EfficientAdModel
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    patchcore = PatchcoreModel(("layer2", "layer3"), pre_trained=False)
    patchcore.memory_bank = torch.randn(images * (SIZE_PX // 8) ** 2 // 10, 1536)
    return [patchcore.eval(), EfficientAdModel().eval()]


def prepare(bundle: Bundle, work: Path, checkpoint: Path | None) -> None:
    """The INT8 versions are made as by anomalib's `INT8_PTQ`."""
    sys.modules["openvino_telemetry"] = None  # Else importing OpenVINO reports that it was.
    import nncf
    import openvino
    import torch

    examples = [torch.randn(1, 3, SIZE_PX, SIZE_PX) for _ in range(2)]
    images = sum(bundle.model.training.train_counts.values())
    for name, network in zip(PEERS, networks(images), strict=True):
        file = work / f"{name}.onnx"
        with torch.no_grad():
            torch.onnx.export(network, examples[0], file, input_names=["pixels"], dynamo=False)
        samples = nncf.Dataset([example.numpy() for example in examples])
        quantized = nncf.quantize(openvino.Core().read_model(file), samples, subset_size=2)
        openvino.save_model(quantized, work / f"{name}.xml")


def onnxruntime(name: str, bundle: Bundle, work: Path) -> Pipeline:
    return on_onnxruntime(work / f"{name}.onnx", load, by_core=True)


def openvino(file: str, bundle: Bundle, work: Path) -> Pipeline:
    return on_openvino(work / file, load)


PIPELINES = {}
for peer in PEERS:
    PIPELINES[f"{peer}, ONNX Runtime"] = partial(onnxruntime, peer)
    PIPELINES[f"{peer}, OpenVINO"] = partial(openvino, f"{peer}.onnx")
    PIPELINES[f"{peer}, OpenVINO in INT8"] = partial(openvino, f"{peer}.xml")
PIPELINES["ood-edge, Python"] = python_api
