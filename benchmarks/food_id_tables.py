"""FOOD-ID's Tables 1 and 3: three detectors, with and without the attractive-repulsive (AR) loss.

    python -m benchmarks.food_id_tables TRAIN CALIBRATE TEST WORK [TRAIN OPTIONS...]

It measures the float32 graphs. After an interruption, the same command goes on where it stopped.
"""

import argparse
from itertools import product
from pathlib import Path

import msgspec

from benchmarks.commands import ood_edge
from ood_edge.calibrate import DetectorEvaluation

DETECTORS = {"fcos": "FCOS", "retinanet": "RetinaNet", "faster-rcnn": "Faster R-CNN"}
LOSSES = {"with AR": 0.5, "without AR": 0}


def measure(
    args: argparse.Namespace, arch: str, weight: float, options: list[str]
) -> DetectorEvaluation:
    folder = args.work / f"{arch}-{weight}"
    checkpoint, bundle, report = folder / "checkpoint", folder / "bundle", folder / "report.json"
    if not checkpoint.exists():
        choices = ("--arch", arch, "--ar-weight", weight)
        ood_edge("train", "detector", args.train, "-o", checkpoint, *choices, *options)
    if not bundle.exists():
        float_only = ("--target", "cpu", "--precision", "fp32")
        ood_edge("export", checkpoint, "-o", bundle, *float_only, "--calibrate", args.calibrate)
    if not report.exists():
        report.write_text(ood_edge("evaluate", bundle, args.test, "--json"))
    return msgspec.json.decode(report.read_bytes(), type=DetectorEvaluation)


def cell(evaluation: DetectorEvaluation, score: str) -> str:
    if score not in evaluation.scores:
        return "-"
    report = evaluation.scores[score]
    return f"{100 * report.auroc:.1f} ({' / '.join(f'{100 * s:.0f}' for s in report.caught)})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("train", "calibrate", "test", "work"):
        parser.add_argument(name, type=Path)
    args, options = parser.parse_known_args()
    found = {
        (loss, arch): measure(args, arch, LOSSES[loss], options)
        for loss, arch in product(LOSSES, DETECTORS)
    }
    for loss in LOSSES:
        columns = [found[loss, arch] for arch in DETECTORS]
        rows = {name: [cell(e, name) for e in columns] for name in columns[0].scores} | {
            "Correct / misclassified boxes": [
                f"{e.correct_boxes} / {e.misclassified_boxes}" for e in columns
            ],
            "mAP50": [f"{e.map50:.3f}" for e in columns],
        }
        print(f"\nAUC (TPR at 5 / 10 / 20% FPR), {loss}:\n")
        print(f"| Score | {' | '.join(DETECTORS.values())} |\n|---|---|---|---|")
        for name, cells in rows.items():
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
