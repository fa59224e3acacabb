"""The CPU time of `evaluate`'s statistics and report, on random scores and with no model.

python -m benchmarks.evaluation [--images 100000]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ood_edge.calibrate.evaluation import measure
from ood_edge.calibrate.evaluation.report import write_report
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.runtime.predictors.prediction import Prediction
from tests.calibrate.evaluation.scored_sets import THRESHOLD, detected, random_set

SCORES = "sabcdefg"


def random_detections(classes: list[str], count: int) -> ScoredSet:
    """Three objects and ten boxes a frame. Every fifth frame's objects are unknown."""
    random, frames = np.random.default_rng(0), []
    for index in range(count):
        names = [classes[i] for i in random.integers(len(classes), size=10)]
        objects = [(names[place] if index % 5 else "stranger", place) for place in range(3)]
        frames.append((objects, list(zip(names, range(10), random.normal(size=10), strict=True))))
    return detected(classes, frames)


def with_every_score(prediction: Prediction) -> Prediction:
    prediction = replace(prediction, scores=dict.fromkeys(SCORES, prediction.scores["s"]))
    if boxes := prediction.boxes:
        boxes = replace(boxes, box_scores=dict.fromkeys(SCORES, boxes.box_scores["s"]))
    return replace(prediction, boxes=boxes, faint_boxes=boxes)


def time_one(name: str, scored: ScoredSet) -> None:
    predictions = [with_every_score(prediction) for prediction in scored.predictions]
    scored = replace(scored, predictions=predictions, thresholds=dict.fromkeys(SCORES, THRESHOLD))
    start = time.process_time()
    evaluation = measure(scored)
    middle = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        write_report(scored, evaluation, Path(folder, "report.html"))
    print(f"| {name} | {middle - start:.1f} s | {time.process_time() - middle:.1f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    count = parser.parse_args().images
    classes = [f"class {number}" for number in range(120)]
    print("| Model | Statistics | Report |\n|---|---|---|")
    time_one("Classifier, 200 sites", random_set(classes, count, sites=200))
    time_one("Detector, 10 boxes a frame", random_detections(classes, count))


if __name__ == "__main__":
    main()
