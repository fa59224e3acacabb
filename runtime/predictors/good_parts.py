"""A model of good parts: how strange each place of a frame is, beside the parts that it knows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import ModelCard
from ood_edge.runtime.bundle.probes import SCORE
from ood_edge.runtime.media.images import Original
from ood_edge.runtime.predictors.base import REVIEW_RATE, Description, Predictor
from ood_edge.runtime.predictors.known_images import (
    KNOWN_IMAGES,
    NOTHING_LEFT_OUT,
    left_out_for,
    unforgettable_hashes,
)
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.results.pictures import flaw_picture
from ood_edge.runtime.results.row import Result

SIGHTS = ("texture", "structure")
APPROVED = tuple(f"approved-{sight}.npy" for sight in SIGHTS)
"""[rows, width]: patches that were added after training, then rows that are still free."""
FREE = 100.0
"""Fills a free row. It is far from every patch."""


def no_approved_patches(shape: tuple[int, ...]) -> np.ndarray:
    return np.full(shape, FREE, np.float32)


def pack_question(
    left_out: int, patches: Sequence[np.ndarray], approved: Sequence[np.ndarray]
) -> np.ndarray:
    """The second graph's one input: a group's number, then each sight's two sets of rows."""
    parts = [rows.ravel() for pair in zip(patches, approved, strict=True) for rows in pair]
    return np.concatenate([np.array([left_out], np.float32), *parts])


@dataclass(frozen=True)
class Inspected:
    """The graphs' raw outputs. The lists have one entry for each of `SIGHTS`."""

    scores: dict[str, float]
    flaw_map: np.ndarray
    features: np.ndarray
    patches: list[np.ndarray]
    distances: list[np.ndarray]

    @property
    def is_finite(self) -> bool:
        parts = [np.array([*self.scores.values()]), self.flaw_map, self.features, *self.patches]
        return all(np.isfinite(part).all() for part in parts)


class GoodParts(Predictor):
    """The first graph describes each patch, and the second compares them with its memory."""

    settings = ("review_below",)
    picture_options = ("heatmaps",)
    array_files = (KNOWN_IMAGES, *APPROVED)

    _left_out = NOTHING_LEFT_OUT

    @classmethod
    def knows_only_good_parts(cls, card: ModelCard) -> bool:
        return True

    @classmethod
    def unfair_hashes(cls, bundle: Bundle) -> set[int]:
        return unforgettable_hashes(bundle)

    @classmethod
    def default_policy(cls, card: ModelCard) -> Policy:
        return Policy(card.default_score, REVIEW_RATE, None, 0)

    @classmethod
    def describe(cls, card: ModelCard) -> Description:
        images = sum(card.training.validation_counts.values())
        facts = {"Validation": f"{images} good parts, each left out of the memory in its turn"}
        return Description(facts, "", "score_noise", "")

    @property
    def approved(self) -> list[np.ndarray]:
        return [self.arrays[name] for name in APPROVED]

    def without(self, hashes: tuple[int, int]) -> "GoodParts":
        other = copy.copy(self)
        other._left_out = left_out_for(self.arrays[KNOWN_IMAGES], hashes)
        return other

    def warm_up(self) -> int:
        self.inspect(self.card.preprocessing.blank_pixels())
        return 1

    def inspect(self, pixels: np.ndarray, approved: list[np.ndarray] | None = None) -> Inspected:
        """`approved` takes the place of the bundle's approved patches."""
        described = self.sessions[0].run(pixels[None])
        patches = [described[sight] for sight in SIGHTS]
        return self.judge(patches, described["features"][0], approved or self.approved)

    def judge(
        self, patches: list[np.ndarray], features: np.ndarray, approved: list[np.ndarray]
    ) -> Inspected:
        raw = self.sessions[1].run(pack_question(self._left_out, patches, approved))
        scores = dict(zip(self.card.scores, raw["scores"][0].tolist(), strict=True))
        distances = [raw[f"{sight}_distances"] for sight in SIGHTS]
        return Inspected(scores, raw["flaw_map"], features, patches, distances)

    def probe(self, pixels: np.ndarray) -> dict[str, Any]:
        """With no approved patches, so that approving a part leaves every record's probes true."""
        inspected = self.inspect(pixels, [no_approved_patches(one.shape) for one in self.approved])
        scores = {SCORE + name: value for name, value in inspected.scores.items()}
        return {"features": inspected.features, **scores}

    def predict(
        self, pixels: np.ndarray, original: Original, policy: Policy, faint: float | None = None
    ) -> Prediction:
        inspected = self.inspect(pixels)
        if not inspected.is_finite:
            return Prediction(is_finite=False)
        return Prediction(
            scores=inspected.scores,
            features=inspected.features,
            only_label=self.card.classes[0],
            flaw_map=inspected.flaw_map,
        )

    def draw(self, original: Original, prediction: Prediction, row: Result) -> Image.Image | None:
        if row.status != "review" or prediction.flaw_map is None:
            return None
        return flaw_picture(original, self.card.preprocessing, prediction.flaw_map, row)
