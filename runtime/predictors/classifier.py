"""A classifier: one label for the whole frame."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ood_edge.runtime.backends import Session
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.manifest import CAE, FUSED, Graph, ModelCard
from ood_edge.runtime.bundle.probes import SCORE
from ood_edge.runtime.media.images import Original, decode
from ood_edge.runtime.predictors.base import (
    REVIEW_BELOW,
    REVIEW_RATE,
    Description,
    Predictor,
)
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.results.pictures import flaw_picture, heatmap_picture
from ood_edge.runtime.results.row import Guess, Result

TOP_LABELS = 3
PATCH, FUSED_PATCH = "patch", "fused_patch"
PATCH_SCORES = (PATCH, FUSED_PATCH)
"""The last scores of a model that has good classes."""


def best_guesses(classes: Sequence[str], probabilities: np.ndarray) -> tuple[Guess, ...]:
    ranked = np.argsort(-probabilities, kind="stable")[:TOP_LABELS]
    return tuple(Guess(classes[index], round(float(probabilities[index]), 6)) for index in ranked)


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits.astype(np.float64) - logits.max())
    return exponentials / exponentials.sum()


class Glance(NamedTuple):
    """The first look's raw outputs."""

    logits: np.ndarray
    score: float
    """On the scale of `fused`."""


@dataclass(frozen=True)
class Classified:
    """The graphs' raw outputs."""

    logits: np.ndarray
    """[classes]"""
    scores: dict[str, float]
    attention: np.ndarray
    """[rows, columns]: the last block's attention from the CLS token to each patch."""
    features: np.ndarray
    flaw_map: np.ndarray | None = None
    """From a model that has good classes. Its peak is the `patch` score."""
    glance: Glance | None = None

    @property
    def probabilities(self) -> np.ndarray:
        return softmax(self.logits)

    @property
    def is_finite(self) -> bool:
        parts: list[Any] = [self.logits, list(self.scores.values()), self.flaw_map]
        return all(np.isfinite(part).all() for part in parts if part is not None)


class Classifier(Predictor):
    """The second graph is the CAE, and the last may be a first look.

    Where the first look settles a frame, the label and the `fused` score are its own. The ViT then
    runs only if another score is wanted, and so does the CAE.
    """

    settings = ("review_below",)
    picture_options = ("heatmaps",)

    @classmethod
    def score_names(cls, card: ModelCard) -> list[str]:
        return [*card.scores, CAE]

    @classmethod
    def graph_files(cls, graph: Graph, scores: Collection[str] | None) -> list[str]:
        wants_cae = scores is None or CAE in scores
        return [file for file in graph.files if wants_cae or file != graph.score_file]

    @classmethod
    def knows_only_good_parts(cls, card: ModelCard) -> bool:
        return len(card.classes) == 1

    @classmethod
    def default_policy(cls, card: ModelCard) -> Policy:
        return Policy(card.default_score, REVIEW_RATE, None, REVIEW_BELOW)

    @classmethod
    def describe(cls, card: ModelCard) -> Description:
        images = sum(card.training.validation_counts.values())
        if cls.knows_only_good_parts(card):
            return Description({"Validation": f"{images} good parts"}, "", "labels_changed", "")
        facts = {
            "Validation": f"{card.training.validation_accuracy:.1%} correct of {images} images"
        }
        if card.good_classes:
            facts["Good parts"] = f"{', '.join(card.good_classes)}, searched for small flaws"
        if card.crops:
            facts["Learnt from"] = "crops: use it behind a detector, with --classifier"
        against = "with known classes held out as unknowns"
        return Description(facts, against, "labels_changed", "Labels changed")

    @property
    def _cae(self) -> Session | None:
        without = 2 if self.card.first_look.gate else 1
        return self.sessions[1] if len(self.sessions) > without else None

    def warm_up(self) -> int:
        return len(self.classify(self.card.preprocessing.blank_pixels()).logits)

    def classify(self, pixels: np.ndarray) -> Classified:
        """With every graph, whatever the first look says."""
        return replace(self._classify_many([pixels])[0], glance=self._glance_many([pixels])[0])

    def _glance_many(self, images: Sequence[np.ndarray]) -> list[Glance | None]:
        if self.card.first_look.gate is None:
            return [None] * len(images)
        raws = self.sessions[-1].run_many([pixels[None] for pixels in images])
        return [Glance(raw["logits"][0], raw["score"].item()) for raw in raws]

    def _classify_many(self, images: Sequence[np.ndarray]) -> list[Classified]:
        raws = self.sessions[0].run_many([pixels[None] for pixels in images])
        tables = [dict(zip(self.card.scores, r["scores"][0].tolist(), strict=True)) for r in raws]
        if self._cae:
            errors = self._cae.run_many([raw["attention"] for raw in raws])
            for scores, error in zip(tables, errors, strict=True):
                scores[CAE] = error["score"].item()
        return [
            Classified(
                raw["logits"][0],
                scores,
                raw["attention"][0],
                raw["features"][0],
                raw.get("flaw_map"),
            )
            for raw, scores in zip(raws, tables, strict=True)
        ]

    def probe(self, pixels: np.ndarray) -> dict[str, Any]:
        outputs = self.classify(pixels)
        scores: dict[str, Any] = {SCORE + name: value for name, value in outputs.scores.items()}
        if self.card.good_classes:
            # It jumps where the label changes, and a probe may sit there. So its parts stand in.
            scores[SCORE + FUSED_PATCH] = outputs.scores[FUSED]
            scores[PATCH] = outputs.scores[PATCH]
        if outputs.glance:
            scores["first look's logits"], scores["first look's score"] = outputs.glance
        return {"logits": outputs.logits, "attention": outputs.attention, **scores}

    def predict(
        self, pixels: np.ndarray, original: Original, policy: Policy, faint: float | None = None
    ) -> Prediction:
        return self._predict_many([pixels], policy.score)[0]

    def predict_crops(self, crops: Sequence[np.ndarray], policy: Policy) -> list[Prediction]:
        return self._predict_many(crops, policy.classifier_score or policy.score)

    def _predict_many(self, images: Sequence[np.ndarray], score: str) -> list[Prediction]:
        settled = [self._settled(glance) for glance in self._glance_many(images)]
        wants_others = self._cae is not None or score != FUSED
        chosen = [n for n, one in enumerate(settled) if one is None or wants_others]
        outputs = self._classify_many([images[n] for n in chosen]) if chosen else []
        close = dict(zip(chosen, map(self._prediction, outputs), strict=True))
        return [_joined(one, close.get(number)) for number, one in enumerate(settled)]

    def _settled(self, glance: Glance | None) -> Prediction | None:
        gate = self.card.first_look.gate
        if gate is None or glance is None or not np.isfinite([*glance.logits, glance.score]).all():
            return None
        guesses = best_guesses(self.card.classes, softmax(glance.logits))
        if not gate.settles(glance.score, guesses[0].confidence):
            return None
        return Prediction(scores={FUSED: glance.score}, guesses=guesses)

    def _prediction(self, outputs: Classified) -> Prediction:
        if not outputs.is_finite:
            return Prediction(is_finite=False)
        return Prediction(
            scores=outputs.scores,
            features=outputs.features,
            guesses=best_guesses(self.card.classes, outputs.probabilities),
            heat=outputs.attention,
            flaw_map=outputs.flaw_map,
        )

    def for_reviewer(self, prediction: Prediction, pixels: np.ndarray) -> Prediction:
        if prediction.heat is not None:
            return prediction
        (outputs,) = self._classify_many([pixels])
        return replace(prediction, features=outputs.features, heat=outputs.attention)

    def draw(self, original: Original, prediction: Prediction, row: Result) -> Image.Image | None:
        if row.status != "review" or not prediction.is_finite:
            return None
        if prediction.heat is None:
            pixels = decode(original, self.card.preprocessing).pixels
            prediction = self.for_reviewer(prediction, pixels)
        assert prediction.heat is not None
        if prediction.flaw_map is not None:
            return flaw_picture(original, self.card.preprocessing, prediction.flaw_map, row)
        return heatmap_picture(original, self.card.preprocessing, prediction.heat)


def _joined(settled: Prediction | None, close: Prediction | None) -> Prediction:
    """The first look's answer where it stands, with whatever more the ViT gave."""
    if settled and close and close.is_finite:
        return replace(close, scores=close.scores | settled.scores, guesses=settled.guesses)
    either = close or settled
    assert either is not None
    return either
