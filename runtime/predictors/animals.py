"""A model of animals: it finds each one, and names it from a crop of the original."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from ood_edge.runtime.backends import Session
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import Graph, ModelCard
from ood_edge.runtime.bundle.probes import SCORE
from ood_edge.runtime.media.finds import Find, Finds, category_named, surest_first
from ood_edge.runtime.media.images import Original
from ood_edge.runtime.media.regions import area
from ood_edge.runtime.predictors.base import (
    REVIEW_BELOW,
    REVIEW_RATE,
    Description,
    Predictor,
)
from ood_edge.runtime.predictors.classifier import best_guesses
from ood_edge.runtime.predictors.finding import (
    FOUND,
    after_nearer_view,
    cut_out,
    finds_within,
    nearer_view,
    read_finds,
)
from ood_edge.runtime.predictors.known_images import (
    KNOWN_IMAGES,
    NOTHING_LEFT_OUT,
    left_out_for,
    unforgettable_hashes,
)
from ood_edge.runtime.predictors.own_finder import OwnFinder
from ood_edge.runtime.predictors.prediction import BoxLabel, Detected, Prediction
from ood_edge.runtime.results.categories import EMPTY, names_empty
from ood_edge.runtime.results.pictures import boxes_picture
from ood_edge.runtime.results.row import Guess, Result

MOST_CROPS = 24
"""In one frame. With more animals than that, it is `crowded`."""
ENOUGH_VISITS = 10


@dataclass(frozen=True)
class Searched:
    """What the finder's graph says of a frame."""

    presence: np.ndarray
    xyxy: np.ndarray
    """As `read_finds` takes them."""
    features: np.ndarray
    scene_score: float
    """How strange the whole frame is, on the scale of a crop's scores."""
    empty_score: float
    """The frame's score if it holds no animal."""

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(part).all() for part in vars(self).values())


@dataclass(frozen=True)
class Named:
    """What the other two graphs say of a crop."""

    probabilities: np.ndarray
    scores: dict[str, float]
    features: np.ndarray

    @property
    def is_finite(self) -> bool:
        parts = self.probabilities, np.array([*self.scores.values()]), self.features
        return all(np.isfinite(part).all() for part in parts)


class Animals(Predictor):
    """Its graphs are the finder, the species, the crops' backbone and any finder of the user's.

    The first two answer once for each fold of the cross-validation, and last for the whole model.
    """

    settings = ("review_below",)
    picture_options = ("annotate", "heatmaps")
    takes_finds = True
    array_files = (KNOWN_IMAGES,)

    def __init__(
        self,
        card: ModelCard,
        sessions: Sequence[Session],
        arrays: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        super().__init__(card, sessions, arrays)
        assert card.animals is not None
        self._crop_px, own = card.animals.crop_px, card.animals.own_finder
        self._own_finder = OwnFinder(sessions[3], own, card.preprocessing) if own else None
        self._empty = next(filter(names_empty, card.classes), EMPTY)
        self._fold = NOTHING_LEFT_OUT
        self._given: Finds | None = None

    @classmethod
    def graph_files(cls, graph: Graph, scores: Collection[str] | None) -> list[str]:
        return graph.files

    @classmethod
    def unfair_hashes(cls, bundle: Bundle) -> set[int]:
        return unforgettable_hashes(bundle)

    @classmethod
    def default_policy(cls, card: ModelCard) -> Policy:
        return Policy(card.default_score, REVIEW_RATE, None, REVIEW_BELOW)

    @classmethod
    def describe(cls, card: ModelCard) -> Description:
        animals, training = card.animals, card.training
        assert animals is not None
        scarce = [f"{name} ({n})" for name, n in animals.visits.items() if n < ENOUGH_VISITS]
        facts = {
            "Validation": f"{training.validation_accuracy:.1%} of animals named right, with each "
            f"{training.left_out_by} left out in its turn",
            "Finder": animals.own_finder.name if animals.own_finder else "built in",
            "Crops": f"{animals.crop_px}x{animals.crop_px} pixels",
            f"Under {ENOUGH_VISITS} visits": ", ".join(scarce),
        }
        return Description(facts, "", "labels_changed", "Labels changed")

    def without(self, hashes: tuple[int, int]) -> "Animals":
        other = copy.copy(self)
        other._fold = left_out_for(self.arrays[KNOWN_IMAGES], hashes)
        return other

    def with_finds(self, finds: Finds) -> "Animals":
        other = copy.copy(self)
        other._given = finds
        return other

    def warm_up(self) -> int:
        if self._own_finder:
            self._own_finder.warm_up()
        self.search(self.card.preprocessing.blank_pixels())
        blank = np.zeros((self._crop_px, self._crop_px, 3), np.uint8)
        return len(self.name([blank], [1])[0].probabilities)

    def search(self, pixels: np.ndarray) -> Searched:
        raw = self.sessions[0].run(pixels[None])
        scores = (raw[name][self._fold].item() for name in ("scene_score", "empty_score"))
        return Searched(raw["presence"][self._fold], raw["boxes"], raw["features"][0], *scores)

    def name(self, crops: Sequence[np.ndarray], presence: Sequence[float]) -> list[Named]:
        outputs = self.sessions[2].run_many([crop[None] for crop in crops])
        features = [raw["features"][0] for raw in outputs]
        pairs = zip(features, presence, strict=True)
        raws = self.sessions[1].run_many([np.append(own, np.float32(sure)) for own, sure in pairs])
        return [
            Named(
                raw["probabilities"][self._fold],
                dict(zip(self.card.scores, raw["scores"][self._fold].tolist(), strict=True)),
                own,
            )
            for raw, own in zip(raws, features, strict=True)
        ]

    def probe(self, pixels: np.ndarray) -> dict[str, Any]:
        """The crop is fixed, since a rounding could move a box."""
        searched = self.search(pixels)
        crop = np.asarray(Image.fromarray(pixels).resize((self._crop_px, self._crop_px)))
        (named,) = self.name([crop], [1])
        outputs = {"presence": searched.presence.max(), "probabilities": named.probabilities}
        if self.card.is_starter:  # Nothing else that it gives depends on the crop.
            outputs["features"] = named.features
        if self._own_finder:
            outputs["own finder"] = self._own_finder.probe(pixels)
        return outputs | {SCORE + name: value for name, value in named.scores.items()}

    def predict(
        self, pixels: np.ndarray, original: Original, policy: Policy, faint: float | None = None
    ) -> Prediction:
        searched = self.search(pixels)
        if not searched.is_finite:
            return Prediction(is_finite=False)
        if finds := self._given_finds(original):
            return self._named_finds(finds, searched, original)

        best, *further = read_finds(searched.presence, searched.xyxy, self.card.preprocessing.roi)
        if (view := nearer_view(best, original, self.card.preprocessing)) is not None:
            nearer = self.search(view)
            if not nearer.is_finite:
                return Prediction(is_finite=False)
            best = after_nearer_view(best, nearer.presence.max())
        # Behind the user's finder, the built-in one only says how sure `empty` is.
        if finds is None and best.confidence >= FOUND:
            return self._named_finds(surest_first([best, *further]), searched, original)
        nothing = _detected([], {name: [] for name in self.card.scores}, searched.empty_score)
        return Prediction(
            scores=nothing.scores,
            features=searched.features,
            guesses=(Guess(self._empty, round(1 - best.confidence, 6)),),
            boxes=nothing,
        )

    def draw(self, original: Original, prediction: Prediction, row: Result) -> Image.Image | None:
        return boxes_picture(original, self.card.preprocessing, row)

    def _given_finds(self, original: Original) -> Finds | None:
        if self._given is not None:
            return finds_within(self._given, self.card.preprocessing.roi)
        return self._own_finder.find(original) if self._own_finder else None

    def _named_finds(self, finds: Finds, searched: Searched, original: Original) -> Prediction:
        animals = [find for find in finds if find.category == "animal"]
        looked_at = animals[:MOST_CROPS]
        boxes = [find.xyxy for find in looked_at]
        crops = cut_out(original, boxes, self.card.preprocessing, self._crop_px)
        named = self.name(crops, [find.confidence for find in looked_at])
        if not all(one.is_finite for one in named):
            return Prediction(is_finite=False)

        others = [find for find in finds if find.category != "animal"]
        labels = [
            BoxLabel(Guess("animal", find.confidence), self._guesses([find], [one]))
            for find, one in zip(looked_at, named, strict=True)
        ]
        for find in others:
            category = Guess(find.category, find.confidence)
            labels.append(BoxLabel(category, (category,)))
        scores = {
            name: [one.scores[name] for one in named] + [searched.scene_score] * len(others)
            for name in self.card.scores
        }
        detected = _detected(looked_at + others, scores, searched.scene_score)
        return Prediction(
            scores=detected.scores,
            features=named[0].features if named else searched.features,
            guesses=self._guesses(looked_at, named) if named else (self._as_class(others[0]),),
            boxes=replace(detected, crowded=len(animals) > MOST_CROPS),
            box_labels=tuple(labels),
        )

    def _guesses(self, finds: Sequence[Find], named: Sequence[Named]) -> tuple[Guess, ...]:
        """Near animals count most. Two species in one frame leave neither sure."""
        weights = [find.confidence * area(find.xyxy) ** 0.5 + 1e-9 for find in finds]
        species = np.average([one.probabilities for one in named], axis=0, weights=weights)
        presence = max(find.confidence for find in finds)
        return tuple(
            Guess(guess.label, round(guess.confidence * presence, 6))
            for guess in best_guesses(self.card.classes, species)
            if not names_empty(guess.label)
        )

    def _as_class(self, find: Find) -> Guess:
        """A person or a vehicle, under the user's own name for those if they have one."""
        own_names = (name for name in self.card.classes if category_named(name) == find.category)
        return Guess(next(own_names, find.category), find.confidence)


def _detected(finds: list[Find], scores: dict[str, list[float]], frame_score: float) -> Detected:
    return Detected(
        xyxy=np.reshape([find.xyxy for find in finds], (-1, 4)),
        labels=np.zeros(len(finds), int),
        confidences=np.array([find.confidence for find in finds]),
        box_scores={name: np.array(own) for name, own in scores.items()},
        frame_score=frame_score,
        crowded=False,
        is_finite=True,
    )
