"""`engine`: build, verify and cache this device's TensorRT engines ahead of a run."""

from pathlib import Path

from ood_edge.runtime.backends import Backend, open_backend
from ood_edge.runtime.backends.trt.backend import TensorRtBackend
from ood_edge.runtime.backends.trt.engine_cache import EngineCache
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph
from ood_edge.runtime.bundle.probes import probe_failures
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.predictors.loading import load_checked, matching_record
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


def build_engines(bundle: StrPath, *, rebuild: bool = False) -> dict[str, Path]:
    """Returns each graph file's engine: the `gpu` graph's, its fallback's and their second graphs'.

    Raises:
        BackendError: after trying them all, if one did not build or failed the probe check.
    """
    opened = Bundle.open(bundle)
    backend = open_backend("tensorrt")
    graphs = opened.graphs_for("gpu")
    for graph in graphs:
        for cache, checksum in cache_entries(opened, graph, backend):
            cache.forget_failure(checksum)
            if rebuild:
                cache.forget(checksum)
    engines, problems = {}, []
    for graph in graphs:
        try:
            with load_verified(opened, graph, backend) as model:
                assert isinstance(model.backend, TensorRtBackend)
                for file in opened.accelerated_files(graph):
                    engines[file] = model.backend.engines.path(opened.manifest.checksums[file])
            log.info("The engine for %s passes the probe check.", graph.file)
        except BackendError as error:
            problems.append(str(error))
    if problems:
        raise BackendError("\n  ".join(problems))
    return engines


def cache_entries(bundle: Bundle, graph: Graph, backend: Backend) -> list[tuple[EngineCache, str]]:
    """Each cache in which `backend` may have an engine for one of the files, with its checksum."""
    return [
        (one.engines, bundle.manifest.checksums[file])
        for one in (backend, backend.with_float32_attention())
        if isinstance(one, TensorRtBackend)
        for file in bundle.accelerated_files(graph)
    ]


def load_verified(bundle: Bundle, graph: Graph, backend: Backend) -> Model:
    """It gives the answers of the calibration or, where there is none, those of the export."""
    if not bundle.is_calibrated:
        return load_checked(bundle, graph, backend, _check_against_export)[0]
    calibration = bundle.calibration()
    return load_checked(bundle, graph, backend, lambda new: matching_record(new, calibration))[0]


def _check_against_export(model: Model) -> None:
    bundle, graph = model.bundle, model.graph
    exported = bundle.exported_probes(graph)
    if failures := probe_failures(graph, exported, model.probes(), bundle.model.default_score):
        raise BackendError(
            f"The engine for {graph.file} does not reproduce the exported answers: "
            f"{'; '.join(failures)}. Calibrate on this machine: `ood-edge calibrate {bundle.path} "
            "DATA --backend tensorrt`."
        )
