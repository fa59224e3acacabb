"""The CPU time of `evaluate`'s statistics and report, on random scores and with no model.

python -m benchmarks.evaluation [--images 100000]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from ood_edge.calibrate.evaluation.classifier import evaluate_classifier
from ood_edge.calibrate.evaluation.detector import evaluate_detector
from ood_edge.calibrate.evaluation.report import write_report
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from tests.calibrate.evaluation.scored_sets import THRESHOLD, detected, random_trial

SCORES = "sabcdefg"


def random_detections(classes: list[str], count: int) -> ScoredSet:
    """Three objects and ten boxes a frame. Every fifth frame's objects are unknown."""
    random, frames = np.random.default_rng(0), []
    for index in range(count):
        names = [classes[i] for i in random.integers(len(classes), size=10)]
        objects = [(names[place] if index % 5 else "stranger", place) for place in range(3)]
        frames.append((objects, list(zip(names, range(10), random.normal(size=10), strict=True))))
    trial = detected(classes, frames)
    found = [replace(f, box_scores=dict.fromkeys(SCORES, f.box_scores["s"])) for f in trial.found]
    return replace(trial, found=found)


def measure(name: str, trial: ScoredSet) -> None:
    scores, thresholds = dict.fromkeys(SCORES, trial.score), dict.fromkeys(SCORES, THRESHOLD)
    trial = replace(trial, scores=scores, thresholds=thresholds)
    start = time.process_time()
    found = evaluate_detector(trial) if trial.card.detector else evaluate_classifier(trial)
    middle = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        write_report(trial, found, Path(folder, "report.html"))
    print(f"| {name} | {middle - start:.1f} s | {time.process_time() - middle:.1f} s |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    count = parser.parse_args().images
    classes = [f"class {number}" for number in range(120)]
    print("| Model | Statistics | Report |\n|---|---|---|")
    measure("Classifier, 200 sites", random_trial(classes, count, sites=200))
    measure("Detector, 10 boxes a frame", random_detections(classes, count))


if __name__ == "__main__":
    main()
