"""Other ways to run a bundle's network. Each is made from the bundle and a work folder."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ood_edge.runtime import Bundle, Scorer
from ood_edge.runtime.backends.ort import import_onnxruntime
from ood_edge.runtime.parallel import usable_cores

Pipeline = Callable[[list[str]], object]

CORES = usable_cores()
MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255


def pixels(path: str, bundle: Bundle, scaled: bool = False) -> np.ndarray:
    image, size = Image.open(path), (bundle.model.preprocessing.size_px,) * 2
    if scaled:
        image.draft("RGB", size)
    return np.asarray(image.convert("RGB").resize(size))[None]


def normalised(path: str, bundle: Bundle, scaled: bool = False) -> np.ndarray:
    return np.ascontiguousarray(((pixels(path, bundle, scaled) - MEAN) / STD).transpose(0, 3, 1, 2))


def in_batches(load: Callable[[str], np.ndarray], compute: Callable[[Any], object]) -> Pipeline:
    import torch

    pool = ThreadPoolExecutor(CORES)

    @torch.inference_mode()
    def run(files: list[str]) -> None:
        for start in range(0, len(files), 8):
            batch = np.concatenate(list(pool.map(load, files[start : start + 8])))
            compute(torch.from_numpy(batch))

    return run


def open_onnxruntime(path: Path, threads: int) -> Any:
    ort = import_onnxruntime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def on_onnxruntime(
    path: Path, load: Callable[[str], np.ndarray], by_core: bool = False
) -> Pipeline:
    model, pool = open_onnxruntime(path, 1 if by_core else CORES), ThreadPoolExecutor(CORES)
    if by_core:
        return lambda files: list(pool.map(lambda f: model.run(None, {"pixels": load(f)}), files))
    return lambda files: [model.run(None, {"pixels": x}) for x in pool.map(load, files)]


def compile_openvino(path: Path, **more: object) -> Any:
    """Set for throughput, so it takes one image a core and picks its own precision."""
    sys.modules["openvino_telemetry"] = None  # Else importing OpenVINO reports that it was.
    import openvino

    settings = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_NUM_THREADS": CORES}
    return openvino.Core().compile_model(path, "CPU", settings | more)


def on_openvino(path: Path, load: Callable[[str], np.ndarray]) -> Pipeline:
    compiled = compile_openvino(path)
    from openvino import AsyncInferQueue

    requests, pool = AsyncInferQueue(compiled), ThreadPoolExecutor(CORES)

    def run(files: list[str]) -> None:
        for image in pool.map(load, files):
            requests.start_async([image])
        requests.wait_all()

    return run


def python_api(bundle: Bundle, work: Path) -> Pipeline:
    scorer = Scorer(bundle, backend="cpu")
    return lambda files: list(scorer.score_many(files))
