"""Tracing and the CAE are what make training tests slow, so both are done no more than needed."""

import gc
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import onnx
import pytest
from safetensors.torch import save
from torch.onnx._internal.exporter._registration import ONNXRegistry
from xxhash import xxh3_128_hexdigest

from ood_edge.export import ClassifierOptions, DetectorOptions
from ood_edge.export.graphs import tracing


class QuickClassifier(ClassifierOptions):
    def cae_schedule(self, images):
        return replace(super().cae_schedule(images), steps=3, batch_size=2)


class QuickDetector(DetectorOptions):
    @property
    def head_shape(self):
        return {"width": 32, "head_depth": 1}

    def flow_schedule(self, boxes):
        return replace(super().flow_schedule(boxes), steps=60)


@contextmanager
def tracing_once():
    """A module with the same weights and shapes as an earlier one gets that one's graph."""
    trace, traced = tracing.trace, {}

    def remembered(module, inputs, outputs, prefix):
        weights = save(
            {name: value.contiguous().clone() for name, value in module.state_dict().items()}
        )
        shapes = [value.shape for value in (*inputs.values(), *module(*inputs.values()))]
        key = repr((module, xxh3_128_hexdigest(weights), shapes, outputs, prefix))
        if key not in traced:
            traced[key] = trace(module, inputs, outputs, prefix).SerializeToString()
        return onnx.load_from_string(traced[key])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tracing, "trace", remembered)
        # PyTorch would parse the source of all its operators again for each trace.
        patch.setattr(
            ONNXRegistry, "from_torchlib", staticmethod(cache(ONNXRegistry.from_torchlib))
        )
        gc.freeze()  # Or each collection, and tracing causes many, walks all of PyTorch.
        thresholds = gc.get_threshold()
        gc.set_threshold(50_000)
        yield
        gc.set_threshold(*thresholds)
        gc.unfreeze()
