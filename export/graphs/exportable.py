"""What export needs of a model, and PyTorch modules dressed as the runtime's sessions."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ood_edge.runtime.backends import Session
from ood_edge.runtime.bundle.manifest import Precision

CROP_OUTPUTS = ["features"]
Quantiser = Callable[[onnx.ModelProto, np.ndarray], onnx.ModelProto]
"""A float32 trunk and some training images -> the quantised trunk."""


@dataclass(frozen=True)
class CropGraph:
    """A second trunk, in a graph of its own: the pixels of a crop -> `features`."""

    trunk: nn.Module
    rewritten: nn.Module
    cpu_int8: Quantiser


@dataclass(frozen=True)
class FloatGraph:
    """A network that takes the same pixels as the trunk, in one float32 file for every target."""

    file: str
    module: nn.Module
    outputs: list[str]


@dataclass(frozen=True)
class Exportable:
    """The first graph is `trunk` and then `heads`; the second is `scorer`.

    Only the trunk ever leaves float32, and its outputs never do.
    """

    trunk: nn.Module
    rewritten: nn.Module
    """A copy of the trunk, in the form to trace."""
    links: list[str]
    heads: nn.Module
    outputs: list[str]
    scorer: nn.Module
    scorer_file: str
    scorer_input: Callable[[dict[str, Tensor]], dict[str, Tensor]]
    """The first graph's outputs -> the second's one input, by name."""
    scorer_outputs: list[str]
    cpu_int8: Quantiser
    answer: Callable[[Any, np.ndarray], Any]
    """This kind's predictor and some pixels -> what `compare` takes."""
    compare: Callable[[list[Any], list[Any]], dict[str, float]]
    """PyTorch's answers for the validation images, and a graph's -> the checks."""
    limits: dict[Precision, dict[str, float]]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """The predictor's `array_files`."""
    crops: CropGraph | None = None
    first_look: FloatGraph | None = None
    given_graphs: dict[str, bytes] = field(default_factory=dict)
    """The user's own ONNX files, which go into the bundle as they are."""

    def in_torch(self) -> list[Session]:
        return self._sessions(self.trunk, self.crops.trunk if self.crops else None)

    def in_half(self) -> list[Session]:
        """PyTorch, with each trunk's weights and every layer's output rounded to FP16.

        ONNX Runtime's CPU kernels compute an FP16 graph mostly in float32, so they cannot show
        how far a GPU's rounding moves the answers, nor whether a value overflows. This can.
        """
        crops = _rounded_to_half(self.crops.rewritten) if self.crops else None
        return self._sessions(_rounded_to_half(self.rewritten), crops)

    def _sessions(self, trunk: nn.Module, crops: nn.Module | None) -> list[Session]:
        first = self.first_look
        return [
            Computed(_named(lambda pixels: self.heads(*trunk(pixels)), self.outputs)),
            Computed(_named(self.scorer, self.scorer_outputs)),
            *([Computed(_named(crops, CROP_OUTPUTS))] if crops else []),
            *([Computed(_named(first.module, first.outputs))] if first else []),
        ]


def _rounded_to_half(trunk: nn.Module) -> nn.Module:
    trunk = copy.deepcopy(trunk).half().float()
    for module in trunk.modules():
        module.register_forward_hook(
            lambda _, __, out: out.half().float() if torch.is_tensor(out) else out
        )
    return trunk


@dataclass
class Computed(Session):
    """A function as a `Session`."""

    function: Callable[[np.ndarray], dict[str, np.ndarray]]
    build_id: str = ""

    def run(self, array: np.ndarray) -> dict[str, np.ndarray]:
        return self.function(array)

    def close(self) -> None:
        """It holds nothing."""


def _named(
    module: Callable[[Tensor], Any], names: list[str]
) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    @torch.no_grad()
    def run(array: np.ndarray) -> dict[str, np.ndarray]:
        outputs = module(torch.from_numpy(array.copy()))
        outputs = [outputs] if torch.is_tensor(outputs) else outputs
        return {name: value.numpy() for name, value in zip(names, outputs, strict=True)}

    return run
