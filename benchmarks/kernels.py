"""A classifier's network on each of this processor's kernels, with one image a core.

    python -m benchmarks.kernels BUNDLE

It needs the `train` extra, openvino and nncf. The bundle needs its float32 graph. Only speed is
measured: the static ranges come from noise, and would not do for real use.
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
from ood_edge.runtime import Bundle
from ood_edge.runtime.backends.cpu import describe_cpu
from ood_edge.runtime.backends.ort import import_onnxruntime

ROUNDS, RUNS = 3, 4

Kernel = Callable[[np.ndarray], object]
"""It computes on its caller's thread."""


def on_onnxruntime(path: Path) -> list[Kernel]:
    session = open_onnxruntime(path, 1)
    return [lambda pixels: session.run(None, {"pixels": pixels})] * CORES


def static_int8(source: Path, result: Path, pixels: np.ndarray) -> Path:
    import_onnxruntime()
    from onnxruntime import quantization

    feeds = iter([{"pixels": pixels}])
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
    return [copy.create_infer_request().infer for copy in copies]


def kernels(bundle: Bundle, work: Path, pixels: np.ndarray) -> Iterator[tuple[str, list[Kernel]]]:
    """Each has a function for each core."""
    own, floats = bundle.graphs_for("cpu")[0], bundle.path / bundle.float_graph.file
    yield f"The bundle's `{own.file}`, ONNX Runtime", on_onnxruntime(bundle.path / own.file)
    yield "Static INT8, ONNX Runtime", on_onnxruntime(static_int8(floats, work / "a.onnx", pixels))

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
        nncf.Dataset([pixels]),
        subset_size=1,
        model_type=nncf.ModelType.TRANSFORMER,
        advanced_parameters=nncf.AdvancedQuantizationParameters(disable_bias_correction=True),
    )
    yield "Static INT8, OpenVINO", on_openvino(core, quantized, "bf16" if has_bfloat16 else "f32")


def measure(on_each_core: list[Kernel], pixels: np.ndarray) -> tuple[float, float]:
    """Seconds of the processor, and of the clock, for one image."""
    with ThreadPoolExecutor(CORES) as pool:
        cpu, clock = time.process_time(), time.perf_counter()
        list(pool.map(lambda kernel: [kernel(pixels) for _ in range(RUNS)], on_each_core))
        cpu, clock = time.process_time() - cpu, time.perf_counter() - clock
    return cpu / (CORES * RUNS), clock / (CORES * RUNS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    bundle = Bundle.open(parser.parse_args().bundle)
    if bundle.float_graph is None:
        sys.exit(f"{bundle.path} has no float32 graph. Export it again without --target.")
    shape = bundle.model.preprocessing.blank_pixels()[None].shape
    pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    rows = []
    with tempfile.TemporaryDirectory() as work:
        for name, on_each_core in kernels(bundle, Path(work), pixels):
            cpu, clock = np.min([measure(on_each_core, pixels) for _ in range(ROUNDS)], axis=0)
            rows.append(f"| {name} | {1000 * cpu:.0f} | {1 / clock:.1f} |")
    print(f"{describe_cpu()}, {CORES} cores, best of {ROUNDS} rounds\n")
    print("| Kernel | CPU ms an image | Images/s |\n|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
