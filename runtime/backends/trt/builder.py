"""Building one engine. It runs as a process of its own, so that a crash or the out-of-memory
killer spares the caller, and all the builder's memory is returned afterwards.

    python -m ood_edge.runtime.backends.trt.builder GRAPH WORKSPACE_BYTES [--float32-attention]

It reads and writes `TIMINGS`, and writes `ENGINE`, in the current folder.
"""

import os
import sys
import threading
from pathlib import Path
from typing import Any

from ood_edge.runtime.backends.nvidia import probe_gpu
from ood_edge.runtime.backends.trt.attention import widen_attention
from ood_edge.runtime.backends.trt.library import TensorRt, import_tensorrt
from ood_edge.runtime.errors import BackendError

ENGINE = "engine"
TIMINGS = "timings"
PROGRESS = "progress: "
FAILURE = "failure: "
FLOAT32_ATTENTION = "--float32-attention"

OPTIMIZATION_LEVEL = 3
OPTIONS = {"strongly_typed": True, "tf32": False, "optimization_level": OPTIMIZATION_LEVEL}


def build(
    trt: TensorRt, graph: Path, workspace_bytes: int, folder: Path, float32_attention: bool = False
) -> None:
    api = trt.api
    try:
        builder = api.Builder(trt.logger)
    except TypeError:  # What pybind11 raises when the C++ factory returns null.
        builder = trt.require(None, "start its builder")
    # The flag's number differs between versions.
    flags = 1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    network = trt.require(builder.create_network(flags), "create a network")
    parser = api.OnnxParser(network, trt.logger)  # It owns the weights until the build ends.
    model = graph.read_bytes()
    if not parser.parse(model):
        errors = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise BackendError(
            f"TensorRT {api.__version__} cannot parse {graph}: {errors}. Upgrade TensorRT, or use "
            "another --backend."
        )
    if float32_attention:
        widen_attention(api, network)
    config = trt.require(builder.create_builder_config(), "configure the build")
    config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, workspace_bytes)
    config.clear_flag(api.BuilderFlag.TF32)  # It would round the score heads' products to ten bits.
    config.builder_optimization_level = OPTIMIZATION_LEVEL
    # These two must outlive the build, and `config` does not hold them.
    monitor = _progress_monitor(api)
    config.progress_monitor = monitor
    timings = _attach_timings(trt, config, folder / TIMINGS)
    plan = trt.require(builder.build_serialized_network(network, config), f"build {graph}")
    (folder / ENGINE).write_bytes(plan)
    (folder / TIMINGS).write_bytes(trt.require(timings.serialize(), "save its timing cache"))


def _attach_timings(trt: TensorRt, config: Any, file: Path) -> Any:
    """Use the kernel timings of earlier builds if TensorRT accepts them, else start afresh."""
    timings = config.create_timing_cache(file.read_bytes() if file.exists() else b"")
    if timings is None or not config.set_timing_cache(timings, ignore_mismatch=False):
        timings = trt.require(config.create_timing_cache(b""), "create a timing cache")
        trt.require(config.set_timing_cache(timings, ignore_mismatch=False), "use a timing cache")
    return timings


def _progress_monitor(api: Any) -> Any:
    class Monitor(api.IProgressMonitor):
        def __init__(self) -> None:
            api.IProgressMonitor.__init__(self)
            self._steps: dict[str, int] = {}

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self._steps[phase_name] = num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            steps = self._steps.get(phase_name)
            print(f"{PROGRESS}{phase_name}, step {step + 1} of {steps}", flush=True)
            return True  # False would cancel the build.

        def phase_finish(self, phase_name: str) -> None:
            self._steps.pop(phase_name, None)

    return Monitor()


def _print_warning(severity: str, message: str) -> None:
    if severity not in ("INFO", "VERBOSE"):
        print(f"{severity}: {message}", flush=True)


def _exit_with_parent() -> None:
    """The parent holds stdin open, and never writes to it.

    On Windows, a library that loads while a thread waits on stdin can deadlock. So this is called
    after the import, and leaves an idle stdin for the libraries that TensorRT loads later.
    """
    from_parent = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(from_parent, 1)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    graph, workspace_bytes, *flags = sys.argv[1:]
    try:
        trt = import_tensorrt(probe_gpu())
        trt.listener = _print_warning
        _exit_with_parent()
        build(trt, Path(graph), int(workspace_bytes), Path.cwd(), FLOAT32_ATTENTION in flags)
    except (BackendError, OSError) as error:
        sys.exit(FAILURE + " ".join(str(error).split()))


if __name__ == "__main__":
    main()
