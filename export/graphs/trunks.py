"""One backbone's graph in each precision."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
import torch
from torch import nn

from ood_edge.export.graphs import rules, tracing
from ood_edge.export.graphs.exportable import Quantiser
from ood_edge.export.graphs.quantizing import static_int8
from ood_edge.runtime.bundle.manifest import Precision, Target


@dataclass
class TrunkGraphs:
    rewritten: nn.Module
    outputs: list[str]
    cpu_int8: Quantiser
    training_pixels: np.ndarray
    validation_pixels: np.ndarray

    def graph(self, target: Target, precision: Precision) -> onnx.ModelProto:
        if precision == "fp32":
            return self._float
        if target == "cpu":
            return self.cpu_int8(self._float, self.training_pixels)
        half = self._trace(torch.float16)
        return static_int8(half, self.training_pixels) if precision == "int8" else half

    def fp16_overflows(self) -> list[str]:
        return rules.fp16_overflows(self._float, self.validation_pixels)

    @cached_property
    def _float(self) -> onnx.ModelProto:
        return self._trace(torch.float32)

    @torch.no_grad()
    def _trace(self, dtype: torch.dtype) -> onnx.ModelProto:
        example = torch.from_numpy(self.validation_pixels[:1].copy())
        trunk = copy.deepcopy(self.rewritten).to(dtype)
        return tracing.trace(trunk, {"pixels": example}, self.outputs, "trunk.")
