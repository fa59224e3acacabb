"""Choosing a backend and graph whose answers match a calibration record."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import msgspec

from ood_edge.runtime.backends import Backend, candidate_backends
from ood_edge.runtime.bundle.calibration import Calibration, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph
from ood_edge.runtime.bundle.probes import probe_failures
from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.predictors.model import Model
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import atomic_path, cache_dir, short_hash

T = TypeVar("T")


def bundle_backends(bundle: Bundle, name: str) -> Iterator[Backend]:
    """The candidates, fastest first. `auto` leaves out those that the bundle has no graph for."""
    for backend in candidate_backends(name):
        if name != "auto" or bundle.suits(backend.target):
            yield backend
        else:
            log.warning("Not using %s: %s was exported for a CPU only.", backend.name, bundle.path)


def load_calibrated(
    bundle: Bundle, calibration: Calibration, backend_name: str, *, every_score: bool = False
) -> tuple[Model, Record]:
    """Load the fastest model that may use one of the records, and return it with that record.

    `auto` moves on to the float32 graph, then to the next backend, and says so. A backend named
    outright raises `BackendError` instead.
    """
    policy = calibration.policy
    scores = None if every_score else {policy.score, policy.classifier_score or policy.score}
    check = partial(matching_record, calibration=calibration)
    problems = []
    for backend in bundle_backends(bundle, backend_name):
        for graph in bundle.graphs_for(backend.target):
            if graph.file in bundle.idle_graphs(policy.score):
                log.info(
                    "Not using %s: its pruning was checked for the score `%s` only. Export with "
                    "--no-prune for a fast graph that suits any score.",
                    graph.file,
                    bundle.model.default_score,
                )
                continue
            try:
                model, record = load_checked(bundle, graph, backend, check, scores)
            except BackendError as error:
                if backend_name != "auto":
                    raise
                log.warning("Not using %s on %s: %s", graph.file, backend.name, error)
                problems.append(str(error))
            else:
                log.info("Using %s on %s: %s.", graph.file, backend.name, model.backend.details)
                return model, record
    raise BackendError(f"Nothing on this machine can run {bundle.path}. {problems[-1]}")


def load_checked(
    bundle: Bundle,
    graph: Graph,
    backend: Backend,
    check: Callable[[Model], T],
    scores: Collection[str] | None = None,
) -> tuple[Model, T]:
    """A model that passes `check`, with float32 attention if need be, and what `check` gave."""
    model = _load(bundle, graph, backend, scores)
    try:
        return model, check(model)
    except BaseException as error:
        model.close()
        may_help = isinstance(error, BackendError) and graph.precision != "fp32"
        if not (may_help and (slower := backend.with_float32_attention())):
            raise
    log.warning("%s fails its check on %s. Trying float32 attention.", graph.file, backend.name)
    return load_checked(bundle, graph, slower, check, scores)


def _load(bundle: Bundle, graph: Graph, backend: Backend, scores: Collection[str] | None) -> Model:
    """A CPU gains little from warming up, so there it is done only once, as a check."""
    if backend.target != "cpu":
        return Model(bundle, graph, backend, scores)
    key = [bundle.manifest.id, bundle.classifier_id, graph.file, backend.details]
    has_run = cache_dir() / "warmed" / short_hash(key)
    model = Model(bundle, graph, backend, scores, warm_up=not os.path.exists(has_run))
    with suppress(OSError):  # With a read-only cache, it is done at every start.
        has_run.parent.mkdir(parents=True, exist_ok=True)
        has_run.touch()
    return model


def matching_record(model: Model, calibration: Calibration) -> Record:
    """A record made by this very model or, failing that, one whose probes it reproduces.

    Each camera that has thresholds of its own must have one too.
    """
    record = _matching_record(model, calibration, model.bundle)
    for camera, own in calibration.cameras.items():
        # `DecisionRule` will take this very record.
        alike = [own.record_like(record)] if own.records_of(record.graph, record.backend) else []
        narrowed = msgspec.structs.replace(own, records=alike)
        _matching_record(model, narrowed, replace(model.bundle, camera=camera))
    return record


def _matching_record(model: Model, calibration: Calibration, bundle: Bundle) -> Record:
    records = calibration.records_of(model.graph.file, model.backend.name)
    records.sort(key=lambda record: record.fingerprint != model.fingerprint)
    problem = f"{model.graph.file} has no calibration record"
    parts = model.parts(calibration.policy)
    for record in records:
        for (part, score), stored in zip(parts, record.parts, strict=True):
            if failures := _check_once(part, stored, score):
                break
        else:
            return record
        problem = (
            f"The {model.backend.name} backend does not reproduce the answers that "
            f"{model.graph.file} was calibrated with, on {record.backend_details}: {failures}"
        )
    if bundle.model.is_starter:
        raise BackendError(f"{problem}. Use another --backend, or run `ood-edge starter` here.")
    raise BackendError(
        f"{problem}. Calibrate on this machine: `{bundle.calibrate_command} "
        f"--backend {model.backend.name}`."
    )


def _check_once(model: Model, record: Record, score: str) -> str:
    """What fails on the probes, as text; empty if nothing does. The verdict is remembered."""
    if record.fingerprint == model.fingerprint:
        return ""
    key = [model.bundle.manifest.id, record.graph, record.fingerprint, model.fingerprint, score]
    verdict = cache_dir() / "probes" / short_hash(key)
    with suppress(OSError):
        return verdict.read_text(encoding="utf-8")
    log.info("Checking %s on %s, once for this machine.", record.graph, model.backend.name)
    actual = model.probes()
    failures = "; ".join(probe_failures(model.graph, record.probes, actual, score))
    with suppress(OSError):  # With a read-only cache, the check just runs at every start.
        verdict.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(verdict) as staged:
            staged.write_text(failures, encoding="utf-8")
    return failures
