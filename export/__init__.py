"""Training and ONNX export. Needs the `train` extra."""

from ood_edge.runtime.errors import require_extra

require_extra(
    "train",
    ("torch", "torchvision", "timm", "onnx", "onnxscript", "safetensors", "sklearn"),
    "Training and export need",
)

from ood_edge.export.animals.options import AnimalOptions  # noqa: E402
from ood_edge.export.building import build  # noqa: E402
from ood_edge.export.bundling import ExportOptions, export  # noqa: E402
from ood_edge.export.classifier.options import ClassifierOptions  # noqa: E402
from ood_edge.export.detector.options import DetectorOptions  # noqa: E402
from ood_edge.export.good_parts.options import GoodPartsOptions  # noqa: E402
from ood_edge.export.starting import starter  # noqa: E402
from ood_edge.export.train import train_classifier, train_detector  # noqa: E402

__all__ = [
    "AnimalOptions",
    "ClassifierOptions",
    "DetectorOptions",
    "ExportOptions",
    "GoodPartsOptions",
    "build",
    "export",
    "starter",
    "train_classifier",
    "train_detector",
]
