"""`check`: the install, the engines, their answers and their speed, in one report."""

import json
import time
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from ood_edge.runtime.backends import BACKENDS, open_backend
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Target
from ood_edge.runtime.bundle.probes import probe_errors
from ood_edge.runtime.device.apart import run_apart, serve_job
from ood_edge.runtime.device.bench import Timing, time_backend
from ood_edge.runtime.device.doctor import Diagnosis, examine
from ood_edge.runtime.device.engines import cache_entries, load_verified
from ood_edge.runtime.device.samples import sample_files, trial_scorer
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath, atomic_path


class GraphCheck(msgspec.Struct, frozen=True):
    """One graph on one backend."""

    backend: str
    graph: str
    details: str | None = None
    load_s: float | None = None
    """With the building of its engines, unless they were cached."""
    probe_error: float | None = None
    """Its largest difference from the exported answers, as a share of the tolerance."""
    error: str | None = None
    build_log: list[str] = []


class Comparison(msgspec.Struct, frozen=True):
    """What `run` gives on one backend. Graphs round differently, so a few changes are normal."""

    backend: str
    images: int
    changed_by_company: int | None = None
    """Images whose result is not the same alone as among others. Any is a fault."""
    statuses_unlike_cpu: int | None = None
    labels_unlike_cpu: int | None = None
    error: str | None = None


class Report(msgspec.Struct, frozen=True):
    """It holds no image, and no name of an image or a class."""

    checked_at: str
    model: str
    problems: list[str]
    diagnoses: list[Diagnosis]
    graphs: list[GraphCheck]
    comparisons: list[Comparison]
    timings: list[Timing]

    def write(self, path: Path) -> None:
        text = msgspec.json.format(msgspec.json.encode(self)).decode()
        home = json.dumps(str(Path.home() / "_"), ensure_ascii=False)[1:-2]  # With its slash.
        with atomic_path(path) as staged:
            staged.write_text(text.replace(home, "~/") if len(home) > 1 else text, "utf-8")


class _Examine(msgspec.Struct, frozen=True, tag=True):
    pass


class _Probe(msgspec.Struct, frozen=True, tag=True):
    bundle: str
    backend: str
    graph: str


class _Score(msgspec.Struct, frozen=True, tag=True):
    bundle: str
    backend: str
    files: list[str]


class _Job(msgspec.Struct, frozen=True):
    """Only these jobs touch the GPU, so the process that writes the report cannot crash on it."""

    step: _Examine | _Probe | _Score


class _Answer(msgspec.Struct, frozen=True):
    status: str
    label: str | None
    is_the_same_alone: bool


def check(bundle: StrPath, sources: Sequence[StrPath] = (), seconds: float = 5.0) -> Report:
    """Try every backend that this machine has. What fails is in the report, and is not raised."""
    opened = Bundle.open(bundle)
    idle = opened.idle_graphs(opened.calibration().policy.score)
    path = str(opened.path.absolute())
    graphs, timings = [], []
    answers: dict[str, list[_Answer] | str] = {}
    with sample_files(opened, sources) as files:
        diagnoses = _diagnoses()
        working = {one.name for one in diagnoses if one.state == "ok"}
        for backend in (name for name in BACKENDS if f"backend {name}" in working):
            target: Target = "cpu" if backend == "cpu" else "gpu"
            if not opened.suits(target):
                log.warning("Not checking %s: %s was exported for a CPU only.", backend, bundle)
                continue
            own = opened.graphs_for(target)
            checks = [
                _check_graph(_Probe(path, backend, g.file)) for g in own if g.file not in idle
            ]
            graphs += checks
            if checks[0].error is None:
                answers[backend] = _answers(_Score(path, backend, files))
                timings += time_backend(opened, backend, files, seconds)
    comparisons = [_compare(backend, answers, len(files)) for backend in answers]
    card, (width, height) = opened.model, opened.model.preprocessing.size_wh
    return Report(
        checked_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        model=f"{card.kind}, {Path(card.backbone).name}, {width}x{height} pixels",
        problems=_problems(diagnoses, graphs, comparisons, timings),
        diagnoses=diagnoses,
        graphs=graphs,
        comparisons=comparisons,
        timings=timings,
    )


def _diagnoses() -> list[Diagnosis]:
    try:
        return run_apart(__name__, _Job(_Examine()), list[Diagnosis], quiet=True)
    except BackendError as error:
        return [Diagnosis("doctor", "problem", str(error))]


def _check_graph(step: _Probe) -> GraphCheck:
    log.info("Checking %s on %s.", step.graph, step.backend)
    try:
        return run_apart(__name__, _Job(step), GraphCheck)
    except BackendError as error:
        return GraphCheck(step.backend, step.graph, error=str(error))


def _answers(step: _Score) -> list[_Answer] | str:
    log.info("Scoring %d images on %s.", len(step.files), step.backend)
    try:
        return run_apart(__name__, _Job(step), list[_Answer], quiet=True)
    except BackendError as error:
        return str(error)


def _compare(backend: str, answers: dict[str, list[_Answer] | str], images: int) -> Comparison:
    own, cpu = answers[backend], answers.get("cpu", "")
    if isinstance(own, str):
        return Comparison(backend, images, error=own)
    changed = sum(not one.is_the_same_alone for one in own)
    if isinstance(cpu, str) or backend == "cpu":
        return Comparison(backend, images, changed)
    pairs = list(zip(own, cpu, strict=True))
    statuses = sum(first.status != second.status for first, second in pairs)
    labels = sum(first.label != second.label for first, second in pairs)
    return Comparison(backend, images, changed, statuses, labels)


def _problems(
    diagnoses: list[Diagnosis],
    graphs: list[GraphCheck],
    comparisons: list[Comparison],
    timings: list[Timing],
) -> list[str]:
    problems = [f"{one.name}: {one.detail}" for one in diagnoses if one.state == "problem"]
    problems += [f"{one.graph} on {one.backend}: {one.error}" for one in graphs if one.error]
    for one in comparisons:
        if one.error:
            problems.append(f"Scoring on {one.backend}: {one.error}")
        elif one.changed_by_company:
            problems.append(
                f"On {one.backend}, {one.changed_by_company} images got another result alone than "
                "among others. Use another --backend."
            )
    failed = (timing for timing in timings if timing.error and not timing.plain)
    return problems + [f"Timing {timing.backend}: {timing.error}" for timing in failed]


def _work(job: _Job) -> object:
    if isinstance(job.step, _Examine):
        return examine()
    return _load_and_probe(job.step) if isinstance(job.step, _Probe) else _score(job.step)


def _load_and_probe(step: _Probe) -> GraphCheck:
    bundle, backend = Bundle.open(step.bundle), open_backend(step.backend)
    graph = next(one for one in bundle.manifest.graphs if one.file == step.graph)
    entries = cache_entries(bundle, graph, backend)
    for cache, checksum in entries:
        cache.forget_failure(checksum)
    started = time.monotonic()
    try:
        with load_verified(bundle, graph, backend) as model:
            details, load_s = model.backend.details, time.monotonic() - started
            found = GraphCheck(step.backend, step.graph, details, load_s, _worst(model))
    except BackendError as error:
        found = GraphCheck(step.backend, step.graph, error=str(error))
    said = [line for cache, checksum in entries for line in cache.log_of(checksum)]
    return msgspec.structs.replace(found, build_log=said)


def _worst(model: Model) -> float:
    exported, score = model.bundle.exported_probes(model.graph), model.card.default_score
    errors = probe_errors(model.graph, exported, model.probes(), score)
    return max(error / model.graph.tolerances[name] for name, error in errors.items())


def _score(step: _Score) -> list[_Answer]:
    with trial_scorer(step.bundle, step.backend) as scorer:
        alone = [scorer.score(file) for file in step.files]
        together = list(ordered_map(scorer.score, step.files, max(scorer.workers, 4)))
    if failed := [result.error for result in (*alone, *together) if result.status == "error"]:
        raise BackendError(f"{len(failed)} results were errors: {failed[0]}")
    return [
        _Answer(one.status, one.label, (one.ood_score, one.label) == (other.ood_score, other.label))
        for one, other in zip(alone, together, strict=True)
    ]


if __name__ == "__main__":
    serve_job(_work, _Job)
