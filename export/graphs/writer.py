"""Writing one model's graphs into a bundle folder, each checked against PyTorch."""

from functools import cached_property, partial
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import onnx
import torch

from ood_edge.export.graphs import agreement, rules, tracing
from ood_edge.export.graphs.exportable import CROP_OUTPUTS, Exportable
from ood_edge.export.graphs.trunks import TrunkGraphs
from ood_edge.export.training.images import KeptImages
from ood_edge.runtime.backends import Session, open_backend
from ood_edge.runtime.bundle.manifest import Graph, ModelCard, Precision, ProbeOutputs, Target
from ood_edge.runtime.bundle.probes import run_probes
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors.base import Predictor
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
        pixels = kept.training_pixels, kept.validation_pixels
        self._trunks = [TrunkGraphs(model.rewritten, model.links, model.cpu_int8, *pixels)]
        if crops := model.crops:
            pixels = kept.training_crops, kept.validation_crops
            self._trunks.append(TrunkGraphs(crops.rewritten, CROP_OUTPUTS, crops.cpu_int8, *pixels))
        log.info("Tracing the model.")
        example = torch.from_numpy(kept.validation_pixels[:1].copy())
        linked = dict(zip(model.links, model.trunk(example), strict=True))
        self._heads = tracing.trace(model.heads, linked, model.outputs, "heads.")
        outputs = dict(zip(model.outputs, model.heads(*linked.values()), strict=True))
        scored = model.scorer_input(outputs)
        scorer = tracing.trace(model.scorer, scored, model.scorer_outputs, "scorer.")
        self._shared = {model.scorer_file: scorer}
        """By file, the graphs that every target uses."""
        if first := model.first_look:
            inputs = {"pixels": example}
            self._shared[first.file] = tracing.trace(first.module, inputs, first.outputs, "first.")
        for name, array in model.arrays.items():
            np.save(folder / name, array, allow_pickle=False)
        for name, content in model.given_graphs.items():
            (folder / name).write_bytes(content)
        self._given = [self._load(name) for name in model.given_graphs]

    def write(self, target: Target, precision: Precision) -> Graph:
        """Raises `GraphRejected` if the graph strays from PyTorch on the validation images."""
        file, *crop_files = own = list(graphs := self._graphs(target, precision))
        score_file, *first_look_files = self._shared
        # Only the CPU's INT8 graph never meets TensorRT.
        checked = [] if (target, precision) == ("cpu", "int8") else list(graphs.values())
        checked += self._shared.values()
        broken = [rule for graph in checked for rule in rules.violations(graph)]
        if target == "gpu" and precision != "fp32":
            broken += [problem for trunk in self._trunks for problem in trunk.fp16_overflows()]
        if broken:
            raise GraphRejected(f"{file} fails the TensorRT graph check: {'; '.join(broken[:5])}.")
        (self._folder / target).mkdir(exist_ok=True)
        for name, graph in (graphs | self._shared).items():
            onnx.save(graph, self._folder / name)
        sessions = [self._load(name) for name in (file, score_file, *crop_files, *first_look_files)]
        checks = self._check(sessions, own, precision)
        if precision == "fp16":
            self._check(self._model.in_half(), own, precision)
        self.probes[file] = self._probe(sessions)
        equals = [self._probe(other) for other in self._equals(sessions, precision)]
        tolerances = agreement.measure_tolerances(self.probes[file], equals, precision)
        more_files = [*crop_files, *first_look_files, *self._model.given_graphs]
        scales = self._score_scales()
        return Graph(
            file, target, precision, score_file, tolerances, checks, scales, more_files=more_files
        )

    def _graphs(self, target: Target, precision: Precision) -> dict[str, onnx.ModelProto]:
        """By file: the first graph, and any for crops."""
        file = f"{target}/{self._card.kind}.{precision}.onnx"
        log.info("Writing %s.", file)
        first, *crops = (trunk.graph(target, precision) for trunk in self._trunks)
        graphs = {file: tracing.join(first, self._heads, self._card.kind)}
        return graphs | {f"{target}/crops.{precision}.onnx": graph for graph in crops}

    def _load(self, file: str) -> Session:
        return open_backend("cpu").load(self._folder / file, "")

    def _score_scales(self) -> dict[str, tuple[float, float]]:
        names = self._predictor_type.score_names(self._card)
        table = {name: [one.scores[name] for one in self._expected] for name in names}
        return {
            name: (fmean(values), max(pstdev(values), 0.01 * abs(fmean(values)) + 1e-6))
            for name, values in table.items()
        }

    def _check(
        self, sessions: list[Session], files: list[str], precision: Precision
    ) -> dict[str, float]:
        actual = self._validate(sessions, files[0])
        if all(answer.is_finite for answer in actual):
            checks = self._model.compare(self._expected, actual)
            problems = agreement.disagreements(checks, self._model.limits[precision])
        else:
            problems = ["some outputs overflow or are not numbers"]
        if problems:
            for file in files:
                (self._folder / file).unlink()
            raise GraphRejected(
                f"{files[0]} does not agree with PyTorch on {len(actual)} validation images: "
                f"{'; '.join(problems)}."
            )
        return checks

    def _equals(self, sessions: list[Session], precision: Precision) -> list[list[Session]]:
        """Other correct ways to compute a graph, whose spread sets its tolerances."""
        if precision == "int8":
            first, scorer, *crops = sessions
            return [
                [agreement.nudged(first, seed), scorer, *(agreement.nudged(c, seed) for c in crops)]
                for seed in range(3)
            ]
        return [self._model.in_half() if precision == "fp16" else self._model.in_torch()]

    @cached_property
    def _expected(self) -> list[Any]:
        return self._validate(self._model.in_torch(), "PyTorch")

    def _validate(self, sessions: list[Session], name: str) -> list[Any]:
        pixels = self._kept.validation_pixels
        answer = partial(self._model.answer, self._predictor(sessions))
        return list(track(ordered_map(answer, pixels), f"Checking {name}", len(pixels)))

    def _probe(self, sessions: list[Session]) -> ProbeOutputs:
        return run_probes(self._predictor(sessions).probe, self._card.preprocessing.size_wh)

    def _predictor(self, sessions: list[Session]) -> Predictor:
        return self._predictor_type(self._card, [*sessions, *self._given], self._model.arrays)
