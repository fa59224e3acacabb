"""Every precision of one checkpoint, each calibrated on its own and then evaluated.

    python -m benchmarks.precisions CHECKPOINT CALIBRATE TEST UNKNOWN WORK [--backend NAME]

On the CPU backend, the GPU graphs' weights and quantisation are real, but most of their FP16
arithmetic is done in float32.
"""

import argparse
from pathlib import Path

import numpy as np

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.scan import scan
from ood_edge.calibrate.evaluation.metrics import auroc
from ood_edge.calibrate.policy import CalibrationOptions, make_policy
from ood_edge.calibrate.scoring import predict_images
from ood_edge.calibrate.thresholds import find_threshold
from ood_edge.export import ExportOptions, export
from ood_edge.runtime import Bundle, OodEdgeError
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.predictors.model import Model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkpoint", "calibrate", "test", "unknown", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--backend", default="cpu")
    args = parser.parse_args()
    parts = [scan(read_samples(data)) for data in (args.calibrate, args.test, args.unknown)]
    backend = open_backend(args.backend)
    print("| Graph | AUROC | Accuracy | Known flagged | Unknown flagged |\n|---|---|---|---|---|")
    for name, options in (("bundle", ExportOptions()), ("gpu-int8", ExportOptions("gpu", "int8"))):
        folder = args.work / name
        try:
            bundle = (
                Bundle.open(folder) if folder.exists() else export(args.checkpoint, folder, options)
            )
        except OodEdgeError as error:
            print(f"| {name} | refused: {error} |")
            continue
        policy = make_policy(bundle.model, CalibrationOptions())
        for graph in bundle.manifest.graphs:
            if options.target not in (None, graph.target):
                continue
            runs_here = graph.target == "gpu" or graph.precision == "fp32"
            chosen = backend if runs_here else open_backend("cpu")
            with Model(bundle, graph, chosen, [policy.score]) as model:
                scored = [list(predict_images(model, policy, part)) for part in parts]
            held_out, known, unknown = (
                np.array([one.scores[policy.score] for one in part]) for part in scored
            )
            threshold = find_threshold(held_out, [image.group for image in parts[0]], 0.05)
            right = [
                one.guesses[0].label == image.sample.label
                for one, image in zip(scored[1], parts[1], strict=True)
            ]
            shares = right, known > threshold, unknown > threshold
            cells = " | ".join(f"{np.mean(share):.1%}" for share in shares)
            print(f"| {graph.file} | {100 * auroc(known, unknown):.2f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
