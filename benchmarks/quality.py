"""Train, export, calibrate and evaluate through the installed CLI, and time each step.

    python -m benchmarks.quality TRAIN CALIBRATE TEST WORK [--unknown DATA] [TRAIN OPTIONS...]

The labels tell which kind of model. Its checkpoint and bundle stay in WORK.
"""

import argparse
from pathlib import Path

from benchmarks.commands import timed
from ood_edge.calibrate.box_metrics import LOWEST_CONFIDENCE, UNKNOWN, Truth
from ood_edge.calibrate.data.formats import has_boxes, read_boxed
from ood_edge.calibrate.data.scan import scan
from ood_edge.calibrate.scoring import predict_images
from ood_edge.runtime import Scorer
from tests.oracles import coco_map50


def map_by_pycocotools(bundle: Path, test: Path) -> float:
    """On the frames with known objects only. To pycocotools, a difficult object is an object."""
    with Scorer(bundle) as scorer:
        classes = scorer.bundle.model.classes
        samples = read_boxed(test, "evaluate", classes)
        known = [s for s in samples if UNKNOWN not in Truth.of(s, classes).labels]
        policy = scorer.calibration.policy
        predictions = predict_images(scorer.model, policy, scan(known), LOWEST_CONFIDENCE)
        found = [one.faint_boxes for one in predictions]
    return coco_map50(found, [Truth.of(sample, classes) for sample in known])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for name in ("train", "calibrate", "test", "work", "--unknown"):
        parser.add_argument(name, type=Path)
    args, train_options = parser.parse_known_args()
    checkpoint, bundle = args.work / "checkpoint", args.work / "bundle"
    kind = "detector" if has_boxes(args.train) else "classifier"
    seconds = {
        "train": timed("train", kind, args.train, "-o", checkpoint, *train_options),
        "export": timed("export", checkpoint, "-o", bundle),
        "calibrate": timed("calibrate", bundle, args.calibrate),
    }
    timed("evaluate", bundle, args.test, *(["--unknown", args.unknown] if args.unknown else []))
    if kind == "detector":
        print(f"\nmAP50 by pycocotools: {map_by_pycocotools(bundle, args.test):.3f}")
    steps = ", ".join(f"{name} {value:.0f} s" for name, value in seconds.items())
    print(f"\n{steps}: {sum(seconds.values()) / 60:.1f} minutes in all.")


if __name__ == "__main__":
    main()
