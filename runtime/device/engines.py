"""`engine`: build, verify and cache this device's TensorRT engines ahead of a run."""

from pathlib import Path

from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.backends.trt.backend import TensorRtBackend
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.probes import probe_failures
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.predictors.loading import matching_record
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


def build_engines(bundle: StrPath, *, rebuild: bool = False) -> dict[str, Path]:
    """Returns each graph file's engine: the `gpu` graph's, its fallback's and their second graphs'.

    Raises:
        BackendError: after trying them all, if one did not build or failed the probe check.
    """
    opened = Bundle.open(bundle)
    calibration = opened.calibration() if opened.is_calibrated else None
    backend = open_backend("tensorrt")
    assert isinstance(backend, TensorRtBackend)
    graphs = opened.graphs_for("gpu")
    checksums = {
        file: opened.manifest.checksums[file] for g in graphs for file in (g.file, g.score_file)
    }
    if rebuild:
        for checksum in checksums.values():
            backend.engines.forget(checksum)
    problems = []
    for graph in graphs:
        try:
            with Model(opened, graph, backend) as model:
                if calibration is not None:
                    matching_record(model, calibration)
                else:
                    _check_against_export(model)
            log.info("The engine for %s passes the probe check.", graph.file)
        except BackendError as error:
            problems.append(str(error))
    if problems:
        raise BackendError("\n  ".join(problems))
    return {file: backend.engines.path(checksum) for file, checksum in checksums.items()}


def _check_against_export(model: Model) -> None:
    bundle, graph = model.bundle, model.graph
    exported = bundle.exported_probes(graph)
    if failures := probe_failures(graph, exported, model.probes(), bundle.model.default_score):
        raise BackendError(
            f"The engine for {graph.file} does not reproduce the exported answers: "
            f"{'; '.join(failures)}. Calibrate on this machine: `ood-edge calibrate {bundle.path} "
            "DATA --backend tensorrt`."
        )
