"""Images a second, a model of animals beside MegaDetector followed by SpeciesNet.

    python -m benchmarks.animal_peers BUNDLE IMAGES --exports FOLDER

Run it with the Python of an environment that has ood-edge, transformers, openvino and nncf.
The peers are untrained networks of the same shapes, which are as quick: MDV6-apa-rtdetr-c
(RT-DETRv2 with ResNet-18, at 640 pixels), and EfficientNetV2-M at 480 pixels. They are exported
into FOLDER once. The second sees one crop of each frame in which the bundle finds an animal,
while the bundle names every animal. Decoding is timed and start-up is not.
"""

import argparse
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks.peers import CORES, Pipeline, compile_openvino, open_onnxruntime, python_api
from benchmarks.speed import CLI, print_rates, time_cli
from ood_edge.runtime import Bundle, Result
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.storage import atomic_path

SIZES_PX = {"megadetector": 640, "speciesnet": 480}
SPECIESNET_LABELS = 2498

Network = Callable[[np.ndarray], object]
Box = tuple[float, float, float, float]


def megadetector() -> Any:
    import torch
    import transformers

    backbone = transformers.RTDetrResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrV2Config(
        backbone_config=backbone,
        freeze_backbone_batch_norms=False,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=3,
        eval_size=SIZES_PX["megadetector"],  # Skips a float64 sine, which would be a constant.
    )

    class Detector(transformers.RTDetrV2ForObjectDetection):
        def forward(self, pixels: Any) -> Any:
            found = super().forward(pixels)
            return found.logits, found.pred_boxes

    network = Detector(config)
    # Its makers deploy each RepVGG block with both branches folded into the larger convolution.
    for layer in (*network.model.encoder.fpn_blocks, *network.model.encoder.pan_blocks):
        folded = (torch.nn.Sequential(block.conv1, block.activation) for block in layer.bottlenecks)
        layer.bottlenecks = torch.nn.Sequential(*folded)
    return network


def speciesnet() -> Any:
    import timm

    return timm.create_model("efficientnetv2_m", num_classes=SPECIESNET_LABELS)


def as_input(image: Image.Image, size_px: int, box: Box | None = None) -> np.ndarray:
    pixels = np.asarray(image.resize((size_px, size_px), Image.Resampling.BILINEAR, box))
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32) / 255


def export(name: str, photo: str, folder: Path) -> None:
    """INT8 is calibrated on the one photo. More would change its answers, and not its speed."""
    sys.modules["openvino_telemetry"] = None  # Else importing OpenVINO reports that it was.
    import nncf
    import openvino
    import torch

    image = Image.open(photo).convert("RGB")
    network = {"megadetector": megadetector, "speciesnet": speciesnet}[name]().eval()
    example = as_input(image, SIZES_PX[name])
    with torch.no_grad():
        # Without true statistics, values could fade to subnormal numbers, which are slow.
        for norm in network.modules():
            if isinstance(norm, torch.nn.BatchNorm2d):
                norm.train().momentum = 1.0
        network(torch.from_numpy(as_input(image, 160)))
        file = folder / "float.onnx"
        torch.onnx.export(
            network.eval(), torch.from_numpy(example), file, input_names=["pixels"], dynamo=False
        )
    quantized = nncf.quantize(
        openvino.Core().read_model(file),
        nncf.Dataset([example]),
        subset_size=1,
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )
    openvino.save_model(quantized, folder / "int8.xml")


def on_onnxruntime(file: Path) -> Network:
    session = open_onnxruntime(file, threads=1)
    return lambda pixels: session.run(None, {"pixels": pixels})


def on_openvino(file: Path) -> Network:
    # Pinned, the two networks' threads could wait for the same core.
    compiled, own = compile_openvino(file, ENABLE_CPU_PINNING=False), threading.local()

    def run(pixels: np.ndarray) -> object:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return own.request.infer([pixels])

    return run


EXPORTS = {
    "ONNX Runtime": (on_onnxruntime, "float.onnx"),
    "OpenVINO": (on_openvino, "float.onnx"),
    "OpenVINO in INT8": (on_openvino, "int8.xml"),
}


def best_box(row: Result) -> Box | None:
    animals = [box for box in row.detections if box.detector.label == "animal"]
    return max(animals, key=lambda box: box.detector.confidence).xyxy_px if animals else None


def two_stages(detect: Network, classify: Network, boxes: dict[str, Box | None]) -> Pipeline:
    """One frame a core. An empty frame is decoded at a reduced size, as if that were foreseen."""
    pool, (frame_px, crop_px) = ThreadPoolExecutor(CORES), SIZES_PX.values()

    def look(file: str) -> None:
        image, box = Image.open(file), boxes[file]
        if box is None:
            image.draft("RGB", (frame_px, frame_px))
        image = ImageOps.exif_transpose(image).convert("RGB")
        detect(as_input(image, frame_px))
        if box is not None:
            classify(as_input(image, crop_px, box))

    return lambda files: list(pool.map(look, files))


def rate_of(run: Pipeline, files: list[str]) -> float:
    started = time.perf_counter()
    run(files)
    return len(files) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--exports", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--frames", type=int, default=20, help="evenly spaced among IMAGES")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    every = [found.path for found in find_images([args.images])]
    files = [every[n] for n in np.unique(np.linspace(0, len(every) - 1, args.frames).astype(int))]
    args.exports.mkdir(exist_ok=True)
    for name in SIZES_PX:
        if not (args.exports / name).exists():
            with atomic_path(args.exports / name) as staged:
                staged.mkdir()
                export(name, files[0], staged)

    ours = python_api(Bundle.open(args.bundle), args.exports)
    boxes = dict(zip(files, map(best_box, ours(files)), strict=True))
    shown = [file for file in files if boxes[file]]
    pipelines = {}
    for title, (load, file) in EXPORTS.items():
        run = two_stages(*(load(args.exports / name / file) for name in SIZES_PX), boxes)
        run((shown or files)[:CORES])
        pipelines[f"MegaDetector and SpeciesNet, {title}"] = run
    pipelines["ood-edge, Python"] = ours
    rates: dict[str, list[float]] = {name: [] for name in (*pipelines, CLI)}
    for _ in range(args.rounds):
        for name, run in pipelines.items():
            rates[name].append(rate_of(run, files))
        rates[CLI].append(time_cli(args.bundle, files))
    print_rates(rates)
    print(f"\n{len(shown)} of the {len(files)} frames hold an animal.")


if __name__ == "__main__":
    main()
