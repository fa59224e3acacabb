"""What scaled JPEG decoding changes, against decoding every pixel and then resizing.

python -m benchmarks.decoding BUNDLE IMAGES
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ood_edge.runtime import Scorer
from ood_edge.runtime.bundle.probes import rank_disagreement


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("images", type=Path)
    args = parser.parse_args()
    with Scorer(args.bundle, backend="cpu") as scorer:
        size = (scorer.bundle.model.preprocessing.size_px,) * 2
        scaled = list(scorer.score_many(args.images))
        pictures = (ImageOps.exif_transpose(Image.open(r.source)).convert("RGB") for r in scaled)
        full = list(scorer.score_many(np.asarray(p.resize(size)) for p in pictures))
        spread = scorer.model.graph.score_scales[scorer.calibration.policy.score][1]
    before, after = (np.array([r.ood_score for r in side]) for side in (full, scaled))
    shift = (after - before) / spread
    print(f"Scores move by {shift.mean():+.2f} on average, at most {np.abs(shift).max():.2f},")
    print("in standard deviations of known images' scores.")
    print(f"Rank correlation: {1 - rank_disagreement(before, after):.3f}")
    for field in ("label", "status"):
        changed = sum(
            getattr(a, field) != getattr(b, field) for a, b in zip(full, scaled, strict=True)
        )
        print(f"{changed} of {len(full)} change their {field}.")


if __name__ == "__main__":
    main()
