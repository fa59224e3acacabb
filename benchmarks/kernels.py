"""A classifier's network on each of this processor's kernels, with one image a core.

    python -m benchmarks.kernels BUNDLE IMAGES

It needs the `train` extra, openvino and nncf. The bundle needs its float32 graph. Some of IMAGES
give the static ranges, and others show how far each kernel moves the score from that graph's.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.peers import CORES, open_onnxruntime
from ood_edge.export.graphs.agreement import relative_error
from ood_edge.runtime import Bundle
from ood_edge.runtime.backends.cpu import describe_cpu
from ood_edge.runtime.backends.ort import import_onnxruntime
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.media.images import decode, read_file

ROUNDS, FOR_RANGES, FOR_TRIAL = 3, 48, 100

Kernel = Callable[[np.ndarray], np.ndarray]
"""Pixels -> scores. It computes on its caller's thread."""


def on_onnxruntime(path: Path) -> list[Kernel]:
    session = open_onnxruntime(path, 1)
    return [lambda pixels: session.run(["scores"], {"pixels": pixels})[0]] * CORES


def static_int8(source: Path, result: Path, images: np.ndarray) -> Path:
    import_onnxruntime()
    from onnxruntime import quantization

    feeds = ({"pixels": pixels} for pixels in images)
    quantization.quantize_static(
        source,
        result,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        quant_format=quantization.QuantFormat.QOperator,
        op_types_to_quantize=["MatMul"],
        activation_type=quantization.QuantType.QUInt8,
        calibration_providers=["CPUExecutionProvider"],
    )
    return result


def on_openvino(core: Any, model: Any, precision: str) -> list[Kernel]:
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": precision}
    settings |= {"ENABLE_CPU_PINNING": False}  # Or every copy would take the first core.
    copies = [core.compile_model(model, "CPU", settings) for _ in range(CORES)]
    return [lambda pixels, copy=copy: copy(pixels)["scores"] for copy in copies]


def kernels(bundle: Bundle, work: Path, images: np.ndarray) -> Iterator[tuple[str, list[Kernel]]]:
    """Each has a function for each core."""
    own, floats = bundle.graphs_for("cpu")[0], bundle.path / bundle.float_graph.file
    yield f"The bundle's `{own.file}`, ONNX Runtime", on_onnxruntime(bundle.path / own.file)
    yield "Static INT8, ONNX Runtime", on_onnxruntime(static_int8(floats, work / "a.onnx", images))

    sys.modules["openvino_telemetry"] = None  # Else importing OpenVINO reports that it was.
    import nncf
    import openvino

    core = openvino.Core()
    model = core.read_model(floats)
    yield "Float32, OpenVINO", on_openvino(core, model, "f32")
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    if has_bfloat16:
        yield "Bfloat16, OpenVINO", on_openvino(core, model, "bf16")
    quantized = nncf.quantize(
        model,
        nncf.Dataset(list(images)),
        subset_size=len(images),
        model_type=nncf.ModelType.TRANSFORMER,
        ignored_scope=nncf.IgnoredScope(patterns=["^(?!trunk)"]),  # The scores stay in float.
    )
    yield "Static INT8, OpenVINO", on_openvino(core, quantized, "bf16" if has_bfloat16 else "f32")


def measure(on_each_core: list[Kernel], images: np.ndarray) -> tuple[float, float]:
    """Seconds of the processor, and of the clock, for one image."""
    shares = np.array_split(images, CORES)
    with ThreadPoolExecutor(CORES) as pool:
        cpu, clock = time.process_time(), time.perf_counter()
        list(pool.map(lambda kernel, share: list(map(kernel, share)), on_each_core, shares))
        cpu, clock = time.process_time() - cpu, time.perf_counter() - clock
    return cpu / len(images), clock / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    args = parser.parse_args()
    bundle = Bundle.open(args.bundle)
    card = bundle.model
    if bundle.float_graph is None:
        sys.exit(f"{bundle.path} has no float32 graph. Export it again without --target.")
    files = [found.path for found in find_images([args.images])]
    chosen = np.random.default_rng(0).permutation(files)[: FOR_RANGES + FOR_TRIAL]
    images = np.array([decode(read_file(file), card.preprocessing).pixels[None] for file in chosen])
    for_ranges, for_trial = np.split(images, [FOR_RANGES])

    def scores(kernel: Kernel) -> np.ndarray:
        return np.concatenate(list(map(kernel, for_trial)))[:, card.scores.index("fused")]

    exact = scores(on_onnxruntime(bundle.path / bundle.float_graph.file)[0])
    rows = []
    with tempfile.TemporaryDirectory() as work:
        for name, on_each_core in kernels(bundle, Path(work), for_ranges):
            error = relative_error(exact, scores(on_each_core[0]))
            cpu, clock = np.min([measure(on_each_core, for_trial) for _ in range(ROUNDS)], axis=0)
            rows.append(f"| {name} | {1000 * cpu:.0f} | {1 / clock:.1f} | {error:.2f} |")
    print(f"{describe_cpu()}, {CORES} cores, best of {ROUNDS} rounds\n")
    print("| Kernel | CPU ms an image | Images/s | Error of `fused`, in standard deviations |")
    print("|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
