"""Writing one model's graphs into a bundle folder, each checked against PyTorch."""

import copy
from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import onnx
import torch

from ood_edge.export.graphs import agreement, rules, tracing
from ood_edge.export.graphs.exportable import Exportable
from ood_edge.export.graphs.quantizing import static_int8
from ood_edge.export.training.images import KeptImages
from ood_edge.runtime.backends import Session, open_backend
from ood_edge.runtime.bundle.manifest import Graph, ModelCard, Precision, ProbeOutputs, Target
from ood_edge.runtime.bundle.probes import run_probes
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.progress import log, track


class GraphRejected(OodEdgeError):
    """A graph breaks a rule or strays from PyTorch. Nothing of it is left in the folder."""


class GraphWriter:
    """Traces the model once, for all its graphs.

    Attributes:
        probes: what each written graph gave for the probe images, by file.
    """

    @torch.no_grad()
    def __init__(self, model: Exportable, card: ModelCard, kept: KeptImages, folder: Path) -> None:
        self.probes: dict[str, ProbeOutputs] = {}
        self._model, self._card, self._kept, self._folder = model, card, kept, folder
        self._predictor_type = predictor_type(card.kind)
        self._example = torch.from_numpy(kept.validation_pixels[:1].copy())
        log.info("Tracing the model.")
        self._float_trunk = self._trace_trunk(torch.float32)
        linked = dict(zip(model.links, model.trunk(self._example), strict=True))
        self._heads = tracing.trace(model.heads, linked, model.outputs, "heads.")
        outputs = dict(zip(model.outputs, model.heads(*linked.values()), strict=True))
        scored = model.scorer_input(outputs)
        self._scorer = tracing.trace(model.scorer, scored, model.scorer_outputs, "scorer.")
        for name, array in model.arrays.items():
            np.save(folder / name, array, allow_pickle=False)

    def write(self, target: Target, precision: Precision) -> Graph:
        """Raises `GraphRejected` if the graph strays from PyTorch on the validation images."""
        file = f"{target}/{self._card.kind}.{precision}.onnx"
        score_file = self._model.scorer_file
        log.info("Writing %s.", file)
        (self._folder / target).mkdir(exist_ok=True)
        joined = tracing.join(self._trunk(target, precision), self._heads, self._card.kind)
        # Only the CPU's INT8 graph never meets TensorRT.
        broken = [] if (target, precision) == ("cpu", "int8") else rules.violations(joined)
        if target == "gpu" and precision != "fp32":
            broken += rules.fp16_overflows(self._float_trunk, self._kept.validation_pixels)
        broken += rules.violations(self._scorer)
        if broken:
            raise GraphRejected(f"{file} fails the TensorRT graph check: {'; '.join(broken[:5])}.")
        onnx.save(joined, self._folder / file)
        onnx.save(self._scorer, self._folder / score_file)
        sessions = [
            open_backend("cpu").load(self._folder / name, "") for name in (file, score_file)
        ]
        checks = self._check(sessions, file, precision)
        if precision == "fp16":
            self._check(self._model.in_half(), file, precision)
        self.probes[file] = self._probe(sessions)
        equals = [self._probe(other) for other in self._equals(sessions, precision)]
        tolerances = agreement.measure_tolerances(self.probes[file], equals, precision)
        return Graph(file, target, precision, score_file, tolerances, checks, self._score_scales())

    def _score_scales(self) -> dict[str, tuple[float, float]]:
        names = self._predictor_type.score_names(self._card)
        table = {name: [one.scores[name] for one in self._expected] for name in names}
        return {
            name: (fmean(values), max(pstdev(values), 0.01 * abs(fmean(values)) + 1e-6))
            for name, values in table.items()
        }

    def _trace_trunk(self, dtype: torch.dtype) -> onnx.ModelProto:
        trunk = copy.deepcopy(self._model.rewritten).to(dtype)
        return tracing.trace(trunk, {"pixels": self._example}, self._model.links, "trunk.")

    def _trunk(self, target: Target, precision: Precision) -> onnx.ModelProto:
        if precision == "fp32":
            return self._float_trunk
        if target == "cpu":
            return self._model.cpu_int8(self._float_trunk, self._kept.training_pixels)
        half = self._trace_trunk(torch.float16)
        return static_int8(half, self._kept.training_pixels) if precision == "int8" else half

    def _check(self, sessions: list[Session], file: str, precision: Precision) -> dict[str, float]:
        actual = self._validate(sessions, file)
        if all(answer.is_finite for answer in actual):
            checks = self._model.compare(self._expected, actual)
            problems = agreement.disagreements(checks, self._model.limits[precision])
        else:
            problems = ["some outputs overflow or are not numbers"]
        if problems:
            (self._folder / file).unlink()
            raise GraphRejected(
                f"{file} does not agree with PyTorch on {len(actual)} validation images: "
                f"{'; '.join(problems)}."
            )
        return checks

    def _equals(self, sessions: list[Session], precision: Precision) -> list[list[Session]]:
        """Other correct ways to compute a graph, whose spread sets its tolerances."""
        if precision == "int8":
            return [[agreement.nudged(sessions[0], seed), sessions[1]] for seed in range(3)]
        return [self._model.in_half() if precision == "fp16" else self._model.in_torch()]

    @cached_property
    def _expected(self) -> list[Any]:
        return self._validate(self._model.in_torch(), "PyTorch")

    def _validate(self, sessions: list[Session], name: str) -> list[Any]:
        pixels = self._kept.validation_pixels
        answer = partial(
            self._model.answer, self._predictor_type(self._card, sessions, self._model.arrays)
        )
        return list(track(ordered_map(answer, pixels), f"Checking {name}", len(pixels)))

    def _probe(self, sessions: list[Session]) -> ProbeOutputs:
        predictor = self._predictor_type(self._card, sessions, self._model.arrays)
        return run_probes(predictor.probe, self._card.preprocessing.size_wh)
