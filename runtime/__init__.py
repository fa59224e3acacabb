"""Scoring images with a calibrated bundle, without PyTorch."""

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import BackendError, OodEdgeError
from ood_edge.runtime.results.photos import read_results
from ood_edge.runtime.results.row import Detection, Guess, Result
from ood_edge.runtime.run.loop import Run
from ood_edge.runtime.run.options import RunOptions
from ood_edge.runtime.scorer import Scorer

__all__ = [
    "BackendError",
    "Bundle",
    "Detection",
    "Guess",
    "OodEdgeError",
    "Result",
    "Run",
    "RunOptions",
    "Scorer",
    "read_results",
]
