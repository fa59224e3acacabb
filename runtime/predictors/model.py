"""A model's two graphs, run together; and the same, loaded from a bundle on a backend."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ood_edge.runtime.backends import Backend, Session
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import CAE, Graph, ModelCard
from ood_edge.runtime.bundle.probes import SCORE
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import decode_crops
from ood_edge.runtime.predictors.outputs import Classified, Detected
from ood_edge.runtime.storage import short_hash

BOXES_AT_ONCE = 8
"""The rows that a detector's second graph takes."""

# Box scores that vary smoothly with the image, and between them use all of the second graph.
_PROBED_BOX_SCORES = ("prototype", "flow_likelihood", "mahalanobis")


class Graphs:
    """Preprocessed pixels in, raw outputs out. A classifier's second session is optional."""

    def __init__(self, card: ModelCard, sessions: Sequence[Session]) -> None:
        self.card, self.sessions = card, list(sessions)

    def classify(self, pixels: np.ndarray) -> Classified:
        raw = self.sessions[0].run(pixels[None])
        scores = dict(zip(self.card.scores, raw["scores"][0].tolist(), strict=True))
        if len(self.sessions) > 1:
            scores[CAE] = self.sessions[1].run(raw["attention"])["score"].item()
        return Classified(raw["logits"][0], scores, raw["attention"][0], raw["features"][0])

    def detect(self, pixels: np.ndarray, min_confidence: float) -> Detected:
        raw = self.sessions[0].run(pixels[None])
        probabilities = raw["probabilities"]
        kept = np.flatnonzero(probabilities.max(axis=1) >= min_confidence)
        scores = self._score_boxes(raw["descriptors"][kept])
        return Detected(
            xyxy=raw["boxes"][kept],
            labels=probabilities[kept].argmax(axis=1),
            confidences=probabilities[kept].max(axis=1),
            box_scores=scores,
            frame_score=raw["frame"].item(),
            crowded=raw["next_confidence"].item() >= min_confidence,
            is_finite=all(np.isfinite(part).all() for part in (*raw.values(), *scores.values())),
            features=raw["features"][0],
        )

    def _score_boxes(self, descriptors: np.ndarray) -> dict[str, np.ndarray]:
        table = np.empty((len(descriptors), len(self.card.scores)), np.float32)
        for start in range(0, len(descriptors), BOXES_AT_ONCE):
            rows = descriptors[start : start + BOXES_AT_ONCE]
            filled = np.resize(rows, (BOXES_AT_ONCE, rows.shape[1]))
            table[start : start + len(rows)] = self.sessions[1].run(filled)["scores"][: len(rows)]
        return dict(zip(self.card.scores, table.T, strict=True))

    def probe(self, pixels: np.ndarray) -> dict[str, Any]:
        """The outputs that two backends are compared by.

        A detector's come from before boxes are ranked or cut, where a rounding could swap two.
        """
        if self.card.kind == "classifier":
            outputs = self.classify(pixels)
            scores = {SCORE + name: value for name, value in outputs.scores.items()}
            return {"logits": outputs.logits, "attention": outputs.attention, **scores}
        raw = self.sessions[0].run(pixels[None])
        fixed = self._score_boxes(raw["descriptors"][len(raw["boxes"]) :])
        return {name: raw[name] for name in ("logits", "offsets", "best", "frame")} | {
            name: fixed[name] for name in _PROBED_BOX_SCORES
        }


class Model(Graphs):
    """A classifier's CAE is loaded and run only if `with_cae`."""

    def __init__(self, bundle: Bundle, graph: Graph, backend: Backend, *, with_cae: bool) -> None:
        super().__init__(bundle.model, [])
        self.bundle, self.graph, self.backend = bundle, graph, backend
        self.classifier: Model | None = None
        both = with_cae or self.card.kind == "detector"
        try:
            for file in (graph.file, graph.score_file) if both else (graph.file,):
                checksum = bundle.manifest.checksums[file]
                self.sessions.append(backend.load(bundle.path / file, checksum))
            self._warm_up()
            if bundle.classifier:
                behind = bundle.classifier_graph(graph)
                self.classifier = Model(bundle.classifier, behind, backend, with_cae=with_cae)
        except BaseException:
            self.close()
            raise

    def _warm_up(self) -> None:
        side, classes = self.card.preprocessing.size_px, self.card.classes
        raw = self.sessions[0].run(np.zeros((1, side, side, 3), np.uint8))
        width = raw["probabilities" if self.card.detector else "logits"].shape[1]
        if width != len(classes):
            raise OodEdgeError(
                f"{self.bundle.path} names {len(classes)} classes, but {self.graph.file} "
                f"gives {width}. Export it again."
            )
        if self.card.detector:
            self._score_boxes(raw["descriptors"][:1])
        elif len(self.sessions) > 1:
            self.sessions[1].run(raw["attention"])

    def classify_boxes(
        self, image: bytes | np.ndarray, found: Detected, policy: Policy
    ) -> Detected:
        """Show a pair's classifier the boxes, each of which keeps the stranger of its two scores.

        The detector's scores are standardised on its validation frames, so the classifier's is too.
        """
        if self.classifier is None or policy.classifier_score is None or not found.is_finite:
            return found
        classifier, score = self.classifier, policy.classifier_score
        boxes = [n for n, c in enumerate(found.labels) if self.card.classes[c] in policy.classify]
        regions = [tuple(xyxy) for xyxy in found.xyxy[boxes].clip(0, 1).tolist()]
        pixels = decode_crops(image, classifier.card.preprocessing, regions)
        crops = dict(zip(boxes, map(classifier.classify, pixels), strict=True))
        mean, spread = classifier.graph.score_scales[score]
        strangeness = np.full(len(found.labels), -np.inf, np.float32)
        strangeness[boxes] = [(crop.scores[score] - mean) / spread for crop in crops.values()]
        return replace(
            found,
            box_scores={
                name: np.maximum(own, strangeness) for name, own in found.box_scores.items()
            },
            is_finite=all(crop.is_finite for crop in crops.values()),
            crops=crops,
        )

    @property
    def fingerprint(self) -> str:
        """Equal fingerprints give equal answers."""
        builds = [session.build_id for session in self.sessions if session.build_id]
        return short_hash([self.backend.name, self.backend.details, builds])

    def close(self) -> None:
        for session in self.sessions:
            session.close()
        if self.classifier:
            self.classifier.close()

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
