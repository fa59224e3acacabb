"""What every kind of model must do. To add a kind, subclass `Predictor` and list it in `kinds`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from PIL import Image

from ood_edge.runtime.backends import Session
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph, ModelCard
from ood_edge.runtime.media.finds import Finds
from ood_edge.runtime.media.images import Original
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.results.row import Result

REVIEW_RATE = 0.05
REVIEW_BELOW = 0.5


class Description(NamedTuple):
    """The parts of `inspect` that differ between kinds."""

    facts: dict[str, str]
    auroc_against: str
    """How `Training.validation_auroc` was measured."""
    check: str
    check_title: str
    """The entry of `Graph.checks` that says most, and its heading. No heading leaves it out."""
    count_unit: str = ""
    """What `Training.train_counts` counts, if not images."""


class Predictor(ABC):
    """A model's graphs, run together. The class methods need no graph to be loaded."""

    settings: ClassVar[tuple[str, ...]]
    """The fields of `Policy` that the user may set, besides the score and the rates."""
    picture_options: ClassVar[tuple[Literal["heatmaps", "annotate"], ...]]
    """The options of `run` that save what `draw` gives."""

    takes_finds: ClassVar[bool] = False
    """Whether `with_finds` has any effect, so that `--boxes` is allowed."""
    array_files: ClassVar[tuple[str, ...]] = ()
    """The bundle's `.npy` files that it needs beside its graphs."""

    def __init__(
        self,
        card: ModelCard,
        sessions: Sequence[Session],
        arrays: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`sessions` are the `graph_files`, and `arrays` the `array_files`, loaded."""
        self.card, self.sessions, self.arrays = card, sessions, arrays or {}

    @classmethod
    def score_names(cls, card: ModelCard) -> list[str]:
        return card.scores

    @classmethod
    def graph_files(cls, graph: Graph, scores: Collection[str] | None) -> list[str]:
        """The files that give at least `scores`, or with None, every score."""
        return [graph.file, graph.score_file]

    @classmethod
    def knows_only_good_parts(cls, card: ModelCard) -> bool:
        return False

    @classmethod
    def background_frames(cls, card: ModelCard) -> int | None:
        """How many training frames had no box. None if the model gives no boxes."""
        return None

    @classmethod
    def unfair_hashes(cls, bundle: Bundle) -> set[int]:
        """Of the images that it has learnt, and cannot score `without`."""
        return bundle.seen_hashes()

    @classmethod
    @abstractmethod
    def default_policy(cls, card: ModelCard) -> Policy: ...

    @classmethod
    @abstractmethod
    def describe(cls, card: ModelCard) -> Description: ...

    def without(self, hashes: tuple[int, int]) -> "Predictor":
        """This predictor as if it had never learnt the image with these hashes, if it can be."""
        return self

    def with_finds(self, finds: Finds) -> "Predictor":
        """This predictor for one frame, looking at `finds` instead of searching the frame."""
        return self

    @abstractmethod
    def warm_up(self) -> int:
        """Run each graph once, and return the number of classes that they tell apart."""

    @abstractmethod
    def probe(self, pixels: np.ndarray) -> dict[str, Any]:
        """The outputs that two backends are compared by."""

    @abstractmethod
    def predict(
        self, pixels: np.ndarray, original: Original, policy: Policy, faint: float | None = None
    ) -> Prediction:
        """It depends on this frame alone, and many threads may call it at once.

        Args:
            pixels: `original`, decoded with the card's preprocessing.
            faint: the confidence down to which `Prediction.faint_boxes` is wanted.
        """

    def predict_crops(self, crops: Sequence[np.ndarray], policy: Policy) -> list[Prediction]:
        """Exactly what `predict` gives for each. A kind may hand them to a GPU together."""
        return [self.predict(crop, crop, policy) for crop in crops]

    def for_reviewer(self, prediction: Prediction, pixels: np.ndarray) -> Prediction:
        """The same answer, with any `features` and `heat` that it was given without."""
        return prediction

    @abstractmethod
    def draw(self, original: Original, prediction: Prediction, row: Result) -> Image.Image | None:
        """A picture for the reviewer, or None if this judged row needs none."""
