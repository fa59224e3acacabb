"""The project's builder on TensorRT-RTX, a real TensorRT compiler that needs no GPU.

It is years newer than JetPack 6's, and cannot run what it builds here. It is for tests only.

    python -m tests.runtime.backends.rtx GRAPH...
"""

import io
import re
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from ood_edge.runtime.backends.trt import builder
from ood_edge.runtime.backends.trt.engine_cache import MAX_WORKSPACE_BYTES
from ood_edge.runtime.backends.trt.library import TensorRt


@dataclass(frozen=True)
class Layer:
    name: str
    nodes: list[str]
    """The ONNX nodes that were fused into it."""
    inputs: set[str]
    weights: set[str]
    outputs: set[str]
    """These three are their data types."""

    @property
    def is_fused_attention(self):
        return "mha" in self.name


def open_rtx():
    """With no GPU to look at, it has to be told one. Ampere, like an Orin."""
    real = import_module("tensorrt_rtx_bindings")

    class Builder(real.Builder):
        def create_builder_config(self):
            config = super().create_builder_config()
            config.num_compute_capabilities = 1
            config.set_compute_capability(real.ComputeCapability.SM86, 0)
            config.profiling_verbosity = real.ProfilingVerbosity.DETAILED
            api.last_config = config
            return config

    api = SimpleNamespace(**vars(real) | {"Builder": Builder})
    return TensorRt(api)


def build_layers(trt, graph, folder, **options):
    """Only a GPU can open an engine, so its layers are read from the builder's own listing."""
    said = []
    trt.listener = lambda severity, message: said.append(message)
    with redirect_stdout(io.StringIO()) as progress:
        builder.build(trt, graph, MAX_WORKSPACE_BYTES // 2, folder, **options)
    assert progress.getvalue().startswith(builder.PROGRESS)
    (listing,) = [message for message in said if message.startswith("Layers:")]
    return [
        Layer(
            line.split(",")[0].removeprefix("Name: "),
            re.findall(r"\[ONNX Layer: (.*?)\]", line),
            *(_types(line, part) for part in ("Inputs", "Constants", "Outputs")),
        )
        for line in listing.splitlines()
        if line.startswith("Name: ")
    ]


def _types(line, part):
    found = re.search(rf"{part}: (.*?)(?:Constants:|Outputs:|TacticName:|$)", line)
    return set(re.findall(r"Datatype: (\w+)", found[1] if found else ""))


if __name__ == "__main__":
    rtx = open_rtx()
    for file in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            layers = build_layers(rtx, Path(file), Path(scratch))
        fused = sum(layer.is_fused_attention for layer in layers)
        print(f"{file}: {len(layers)} layers, {fused} of them fused attention")
