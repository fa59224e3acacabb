"""Scored sets made of given or random scores, with no model."""

import numpy as np

from ood_edge.calibrate.data.samples import Box, Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.calibrate.promises import Promise
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.bundle.manifest import DetectorFacts, ModelCard
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.predictors.prediction import BoxLabel, Detected, Prediction
from ood_edge.runtime.results.row import Guess

THRESHOLD = 1.645


def classified(classes, samples, guesses, scores, unsure=(), **fields):
    """`guesses` are class numbers. The images whose numbers are in `unsure` get 40%, others 90%."""
    heat = np.eye(4, dtype=np.float32)
    predictions = [
        Prediction(
            scores={"s": float(score)},
            guesses=(Guess(classes[guess], 0.4 if index in unsure else 0.9),),
            heat=heat,
        )
        for index, (guess, score) in enumerate(zip(guesses, scores, strict=True))
    ]
    return scored_set(classes, samples, predictions, **fields)


def scored_set(classes, samples, predictions, **fields):
    """`samples` with a label outside `classes` are unknown. A score above `THRESHOLD` flags."""
    known = set(classes)
    defaults = {
        "bundle_name": "bundle",
        "bundle_id": "0123",
        "classifier_id": None,
        "classes": classes,
        "broad_classes": [],
        "card": ModelCard("classifier", "vit", classes, Preprocessing(56), ["s"], "s", {}, None),
        "policy": Policy("s", 0.05, None, 0.5),
        "promises": {"review_rate": Promise(0.05, "promised")},
        "limits": Limits(THRESHOLD, 0.5),
        "event_limits": None,
        "review_rate": 0.05,
        "graph": "cpu/graph.onnx",
        "backend": "cpu",
        "calibration_groups": 100,
        "thresholds": {"s": THRESHOLD},
        "rate_thresholds": {0.05: THRESHOLD, 0.2: 0.842},
        "cautions": [],
        "images": [ScannedImage(s, s.group or s.path, (0, 0), None, (1, 1)) for s in samples],
        "contents": np.array(
            ["known" if known.issuperset(s.labels) else "unknown" for s in samples]
        ),
        "predictions": predictions,
        "evidence": [prediction.evidence("s") for prediction in predictions],
    }
    return ScoredSet(**defaults | fields)


def random_set(classes, count, path="missing.jpg", unknown=0.2, group_size=1, sites=0, drift=0):
    """The last site's scores are higher by `drift`."""
    random = np.random.default_rng(0)
    truths = random.integers(len(classes), size=count)
    strange = np.arange(count) < unknown * count
    samples = [
        Sample(
            str(path),
            f"stranger {i % 3}" if strange[i] else classes[truths[i]],
            str(i // group_size),
            f"site {i // group_size % sites}" if sites else None,
        )
        for i in range(count)
    ]
    guesses = (truths + (random.random(count) < 0.1)) % len(classes)
    scores = random.normal(2.0 * strange)
    scores[[sample.site == f"site {sites - 1}" for sample in samples]] += drift
    return classified(classes, samples, guesses, scores)


def detected(classes, frames, path="missing.jpg"):
    """A frame is its objects, as (label, place), and its boxes, as (label, place, score)."""

    def at(place):
        return (place / 10, 0.2, (place + 0.9) / 10, 0.8)

    samples = [
        Sample(str(path), "", str(i), boxes=tuple(Box(name, at(place)) for name, place in objects))
        for i, (objects, _) in enumerate(frames)
    ]
    predictions = []
    for _, boxes in frames:
        found = Detected(
            np.array([at(place) for _, place, _ in boxes]).reshape(-1, 4),
            np.array([classes.index(name) for name, _, _ in boxes], int),
            np.linspace(0.9, 0.6, len(boxes)),
            {"s": np.array([score for _, _, score in boxes], float)},
            frame_score=-1.0,
            crowded=False,
            is_finite=True,
        )
        labels = tuple(
            BoxLabel(Guess(classes[label], confidence))
            for label, confidence in zip(found.labels, found.confidences.tolist(), strict=True)
        )
        predictions.append(
            Prediction(scores=found.scores, boxes=found, box_labels=labels, faint_boxes=found)
        )
    facts = DetectorFacts("fcos", [8], 32, 0.5, [], 0)
    card = ModelCard("detector", "resnet", classes, Preprocessing(64), ["s"], "s", {}, None, facts)
    return scored_set(
        classes, samples, predictions, card=card, policy=Policy("s", 0.05, None, 0, 0.5)
    )
