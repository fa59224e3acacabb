"""Labelled data, thresholds and evaluation, without PyTorch."""

from ood_edge.calibrate.approving import approve
from ood_edge.calibrate.conversion import convert
from ood_edge.calibrate.conversion.camtrap_dp.survey import Survey
from ood_edge.calibrate.conversion.record_table import Independence
from ood_edge.calibrate.data.samples import DataSource
from ood_edge.calibrate.evaluation import Evaluation, evaluate
from ood_edge.calibrate.evaluation.box_figures import DetectorEvaluation
from ood_edge.calibrate.policy import CalibrationOptions
from ood_edge.calibrate.procedure import calibrate
from ood_edge.calibrate.storing import forget_camera
from ood_edge.calibrate.summary import BundleSummary, summarize

__all__ = [
    "BundleSummary",
    "CalibrationOptions",
    "DataSource",
    "DetectorEvaluation",
    "Evaluation",
    "Independence",
    "Survey",
    "approve",
    "calibrate",
    "convert",
    "evaluate",
    "forget_camera",
    "summarize",
]
