"""What `bundle.json` says: the model's card, and its graphs."""

from typing import Literal

import msgspec

from ood_edge.runtime.bundle.first_look import FirstLookFacts
from ood_edge.runtime.bundle.own_finder import OwnFinderFacts
from ood_edge.runtime.media.images import Preprocessing

FORMAT_VERSION = 2
"""Readers ignore fields that they don't know, so one that changes the answers raises this."""
MANIFEST = "bundle.json"
CALIBRATION = "calibration.json"
PAIRS = "pairs"
PROBES = "probes.json"
SEEN = "seen.npy"
OWN_FINDER = "own-finder.onnx"
FIRST_LOOK = "first-look.onnx"
CAE = "cae"
FUSED = "fused"
STARTER = "starter"

Target = Literal["cpu", "gpu"]
Precision = Literal["fp32", "fp16", "int8"]
ProbeOutputs = dict[str, list[list[float]]]
"""Output name -> one flattened row for each probe image."""


class Graph(msgspec.Struct, frozen=True):
    """One way to run the model. Paths are relative to the bundle."""

    file: str
    target: Target
    precision: Precision
    score_file: str
    """The second graph: a classifier's CAE, a detector's box scores, or a memory of patches."""
    tolerances: dict[str, float]
    """How far a backend may stray on the probes: see `probes.py`."""
    checks: dict[str, float]
    """How it compared with PyTorch at export, on the validation images."""
    score_scales: dict[str, tuple[float, float]]
    """Each score's mean and standard deviation on them."""
    pruned: bool = False
    """Only in format 1: see `Pruning`."""
    more_files: list[str] = []
    """A model of animals has a graph for its crops, and perhaps `OWN_FINDER`. A classifier may
    have `FIRST_LOOK`."""

    @property
    def files(self) -> list[str]:
        return [self.file, self.score_file, *self.more_files]


class Loss(msgspec.Struct, frozen=True):
    """With its 95% interval. A gain is negative."""

    value: float
    low: float
    high: float


class PruningTrial(msgspec.Struct, frozen=True):
    step: str
    images: int
    auroc: Loss
    accuracy: Loss
    passed: bool


class Pruning(msgspec.Struct, frozen=True):
    """Only in format 1: the lossy steps that training kept, and the evidence."""

    steps: list[str] = []
    trials: list[PruningTrial] = []
    note: str = ""


class Training(msgspec.Struct, frozen=True):
    """Where the model came from, and what its validation groups showed."""

    created_at: str
    preset: str
    recipe: str
    seed: int
    train_counts: dict[str, int]
    validation_counts: dict[str, int]
    validation_accuracy: float | None
    """For a detector, mAP at an IoU of 0.5. A model of good parts has none."""
    validation_auroc: dict[str, float]
    """By score. A classifier holds out each class in turn; a detector uses its wrong boxes."""
    fused_scores: list[str]
    """The members of the `fused` score."""
    versions: dict[str, str]
    sites: list[str] = []
    """Short hashes of the sites that it learnt from. Empty if the data names none."""
    left_out_by: Literal["group", "site"] | None = None
    """What `Predictor.without` forgets along with a training image, if it can forget any."""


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
    second_backbone: str | None = None
    """The ViT that the frame score reads too, if training kept one."""


class AnimalFacts(msgspec.Struct, frozen=True):
    crop_px: int
    visits: dict[str, int]
    """The groups that each species was learnt from."""
    own_finder: OwnFinderFacts | None = None


class ModelCard(msgspec.Struct, frozen=True):
    """What a checkpoint and its bundle both say about their model."""

    kind: str
    """Names its predictor: see `predictors/kinds.py`."""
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
    first_look: FirstLookFacts = FirstLookFacts()
    good_classes: list[str] = []
    """Those of a classifier's classes whose patches it remembers, to find small flaws."""
    animals: AnimalFacts | None = None

    @property
    def is_starter(self) -> bool:
        """It learnt from no images. It finds animals, and sends every frame to review."""
        return self.training.recipe == STARTER


class Manifest(msgspec.Struct, frozen=True):
    model: ModelCard
    graphs: list[Graph]
    """In order of preference."""
    notes: list[str]
    """What export left out, and why."""
    checksums: dict[str, str]
    format_version: int = FORMAT_VERSION
    id: str = ""
