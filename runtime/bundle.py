"""A bundle on disk: its manifest, its graphs, and the checks that it is whole."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from ood_edge.runtime.calibration import Calibration, Policy
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.images import Preprocessing
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.storage import StrPath, read_document, sha256_file

FORMAT_VERSION = 1
MANIFEST = "bundle.json"
CALIBRATION = "calibration.json"
PAIRS = "pairs"
PROBES = "probes.json"
SEEN = "seen.npy"
CAE = "cae"

Target = Literal["cpu", "gpu"]
Precision = Literal["fp32", "fp16", "int8"]
ProbeOutputs = dict[str, list[list[float]]]
"""Output name -> one flattened row for each probe image."""

_COPY_AGAIN = "Copy the whole bundle folder again, or export it again."


class Graph(msgspec.Struct, frozen=True):
    """One way to run the model. Paths are relative to the bundle."""

    file: str
    target: Target
    precision: Precision
    score_file: str
    """The second graph: a classifier's CAE, or a detector's box scores."""
    tolerances: dict[str, float]
    """How far a backend may stray on the probes: see `probes.py`."""
    checks: dict[str, float]
    """How it compared with PyTorch at export, on the validation images."""
    score_scales: dict[str, tuple[float, float]]
    """Each score's mean and standard deviation on them."""
    pruned: bool = False


class Loss(msgspec.Struct, frozen=True):
    """With its 95% interval. A gain is negative."""

    value: float
    low: float
    high: float


class Trial(msgspec.Struct, frozen=True):
    step: str
    images: int
    auroc: Loss
    accuracy: Loss
    passed: bool


class Pruning(msgspec.Struct, frozen=True):
    """The lossy steps that training kept, and the evidence."""

    steps: list[str] = []
    trials: list[Trial] = []
    note: str = ""


class Training(msgspec.Struct, frozen=True):
    """Where the model came from, and what its validation groups showed."""

    created_at: str
    preset: str
    recipe: str
    seed: int
    train_counts: dict[str, int]
    validation_counts: dict[str, int]
    validation_accuracy: float
    """For a detector, mAP at an IoU of 0.5."""
    validation_auroc: dict[str, float]
    """By score. A classifier holds out each class in turn; a detector uses its wrong boxes."""
    fused_scores: list[str]
    """The members of the `fused` score."""
    versions: dict[str, str]


class DetectorFacts(msgspec.Struct, frozen=True):
    arch: str
    strides_px: list[int]
    """Of the pyramid's levels."""
    max_boxes: int
    min_confidence: float
    """The cut-off that gave the best F1 on the validation frames."""
    left_out_classes: list[str]
    """In the training data, but not among `--known`."""
    background_frames: int
    """Training frames with no object in them."""


class ModelCard(msgspec.Struct, frozen=True):
    """What a checkpoint and its bundle both say about their model."""

    kind: Literal["classifier", "detector"]
    backbone: str
    classes: list[str]
    preprocessing: Preprocessing
    scores: list[str]
    """The columns of the `scores` output: one row an image, or for a detector, one a box."""
    default_score: str
    unusable_scores: dict[str, str]
    """Scores that must not decide, each with the reason."""
    training: Training
    detector: DetectorFacts | None = None
    crops: bool = False
    """A classifier that learnt from the insides of boxes, not from whole frames."""
    pruning: Pruning = Pruning()

    @property
    def all_scores(self) -> list[str]:
        return self.scores if self.detector else [*self.scores, CAE]


class Manifest(msgspec.Struct, frozen=True):
    model: ModelCard
    graphs: list[Graph]
    """In order of preference."""
    notes: list[str]
    """What export left out, and why."""
    checksums: dict[str, str]
    format_version: int = FORMAT_VERSION
    id: str = ""


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    classifier: "Bundle | None" = None
    """Makes this detector half of a pair, which has a calibration of its own."""

    @classmethod
    def open(cls, path: StrPath, classifier: StrPath | None = None) -> "Bundle":
        """Read the manifest and verify every file that it lists."""
        folder = Path(path)
        if not (folder / MANIFEST).is_file():
            cause = f"has no {MANIFEST}" if folder.exists() else "does not exist"
            raise OodEdgeError(
                f"{folder} is not a bundle: it {cause}. Give the whole folder that "
                "`ood-edge build` or `ood-edge export` wrote."
            )
        manifest = read_document(
            folder / MANIFEST, Manifest, version=FORMAT_VERSION, remedy=_COPY_AGAIN
        )
        bundle = cls(folder, manifest, None if classifier is None else cls.open(classifier))
        if bundle.classifier and (bundle.classifier.model.detector or not bundle.model.detector):
            raise OodEdgeError(
                f"{folder} is a {bundle.model.kind} and {classifier} is a "
                f"{bundle.classifier.model.kind}. Give a detector, then --classifier CLASSIFIER."
            )
        needed = {PROBES, SEEN, *(f for g in manifest.graphs for f in (g.file, g.score_file))}
        list(ordered_map(bundle._verify, sorted(needed | manifest.checksums.keys())))
        return bundle

    def _verify(self, name: str) -> None:
        file = self.path / name
        if Path(name).is_absolute() or ".." in Path(name).parts or not file.is_file():
            raise OodEdgeError(f"{self.path} is incomplete: {name} is missing. {_COPY_AGAIN}")
        if sha256_file(file) != self.manifest.checksums.get(name):
            raise OodEdgeError(
                f"{file} is damaged or was altered: its checksum does not match. {_COPY_AGAIN}"
            )

    @property
    def model(self) -> ModelCard:
        return self.manifest.model

    def labels(self, policy: Policy) -> list[str]:
        """Every label that a result can have."""
        own = [name for name in self.model.classes if name not in policy.classify]
        return (
            list(dict.fromkeys([*self.classifier.model.classes, *own])) if self.classifier else own
        )

    @property
    def calibration_file(self) -> Path:
        if self.classifier is None:
            return self.path / CALIBRATION
        return self.path / PAIRS / f"{self.classifier.manifest.id}.json"

    @property
    def is_calibrated(self) -> bool:
        return self.calibration_file.exists()

    @property
    def calibrate_command(self) -> str:
        partner = f" --classifier {self.classifier.path}" if self.classifier else ""
        return f"ood-edge calibrate {self.path} DATA{partner}"

    def calibration(self) -> Calibration:
        remedy = f"Run `{self.calibrate_command}` with held-out known images."
        if not self.is_calibrated:
            together = f" together with {self.classifier.path}" if self.classifier else ""
            raise OodEdgeError(f"{self.path} is not calibrated{together}. {remedy}")
        file = self.calibration_file
        calibration = read_document(file, Calibration, version=FORMAT_VERSION, remedy=remedy)
        if calibration.bundle_id != self.manifest.id:
            raise OodEdgeError(f"{file} was made for another bundle. {remedy}")
        return calibration

    @property
    def float_graph(self) -> Graph:
        """The float32 graph, which any backend can run. It is never pruned."""
        return next(g for g in self.manifest.graphs if (g.target, g.precision) == ("cpu", "fp32"))

    def graphs_for(self, target: Target) -> list[Graph]:
        """The graph that a backend for `target` prefers, then the float32 one if that differs."""
        preferred = next((g for g in self.manifest.graphs if g.target == target), self.float_graph)
        is_whole = preferred.precision == "fp32" and not preferred.pruned
        return [preferred] if is_whole else [preferred, self.float_graph]

    def idle_graphs(self, score: str) -> list[str]:
        """Those that may not run while `score` decides: pruning was checked for the default."""
        is_checked = score == self.model.default_score
        return [graph.file for graph in self.manifest.graphs if graph.pruned and not is_checked]

    def classifier_graph(self, graph: Graph) -> Graph:
        """The graph of the pair's classifier that runs behind this detector's `graph`."""
        assert self.classifier is not None
        is_fallback = graph != self.graphs_for(graph.target)[0]
        return self.classifier.graphs_for(graph.target)[-1 if is_fallback else 0]

    def exported_probes(self, graph: Graph) -> ProbeOutputs:
        """What `graph` gave for the probe images when it was exported."""
        data = (self.path / PROBES).read_bytes()
        return msgspec.json.decode(data, type=dict[str, ProbeOutputs])[graph.file]

    def seen_hashes(self) -> set[int]:
        """Short hashes of the training and validation images."""
        own = set(np.load(self.path / SEEN, allow_pickle=False).tolist())
        return own | self.classifier.seen_hashes() if self.classifier else own
