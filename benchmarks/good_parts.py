"""One known class, and small flaws: the default classifier beside anomalib's PatchCore.

    python -m benchmarks.good_parts STEEL WORK [--good CLASS] [--coreset SHARE]

One class of steel stands for good parts. Each of its test frames is scored as it is, and with two
of the flaws in `flaws.py`. Needs anomalib, so run it in an environment of its own.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from anomalib.models import Patchcore
from PIL import Image
from torchvision.transforms.functional import to_tensor

from benchmarks.comparing import Contest, default_scores, print_row, write_labels
from benchmarks.flaws import FLAWS, paste
from benchmarks.peers import Pipeline, python_api
from ood_edge.calibrate.data.samples import Sample
from ood_edge.runtime import Bundle

DEFAULT_CORESET = 0.1
TIMED_IMAGES = 16


def draw_test(good: list[Sample], folder: Path) -> tuple[list[Sample], list[float]]:
    """The good frames and then the flawed ones, saved alike; and each flaw's share of its frame."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)

    def save(pixels: np.ndarray, label: str, frame: str) -> Sample:
        Image.fromarray(pixels).save(file := folder / f"{frame}.{label}.png")
        return Sample(str(file), label, frame)

    clean, flawed, areas = [], [], []
    for number, sample in enumerate(good):
        grey, frame = np.asarray(Image.open(sample.path).convert("L")), Path(sample.path).stem
        clean.append(save(grey, sample.label, frame))
        for flaw in range(number % 2, len(FLAWS), 2):
            pixels, area = paste(grey, flaw, random)
            flawed.append(save(pixels, FLAWS[flaw].__name__, frame))
            areas.append(area)
    return clean + flawed, areas


class Peer:
    """PatchCore with anomalib's default backbone, layers and preprocessing."""

    def __init__(self, files: list[str], coreset: float) -> None:
        torch.manual_seed(0)
        self._transform = Patchcore.configure_pre_processor().transform
        self.model = Patchcore().model.train()
        for file in files:
            self.model(self._load(file))
        self.model.subsample_embedding(coreset)
        self.model.eval()

    def _load(self, file: str) -> torch.Tensor:
        return self._transform(to_tensor(Image.open(file).convert("RGB")))[None]

    def __call__(self, files: list[str]) -> np.ndarray:
        return np.array([self.model(self._load(file)).pred_score.item() for file in files])


def images_per_second(pipeline: Pipeline, files: list[str]) -> str:
    pipeline(files[:2])
    started = time.perf_counter()
    pipeline(files)
    return f"{len(files) / (time.perf_counter() - started):.1f}"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steel", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--good", default="rolled-in_scale")
    parser.add_argument("--coreset", type=float, default=DEFAULT_CORESET)
    args = parser.parse_args()
    work, pattern = args.work.absolute(), f"JPEGImages/{args.good}_*"
    train, calibrate, good = (
        [Sample(str(file), "good") for file in sorted((args.steel / part).glob(pattern))]
        for part in ("train", "calibrate", "test")
    )
    tested, areas = draw_test(good, work / "frames")
    parts = {"train": train, "calibrate": calibrate, "test": tested[: len(good)]}
    parts["flawed"] = tested[len(good) :]
    listings = [write_labels(work / f"{name}.csv", samples) for name, samples in parts.items()]
    rows = default_scores(*listings, work)

    files, labels = [s.path for s in tested], np.array([s.label for s in tested])
    peer = Peer([sample.path for sample in train], args.coreset)
    scores = {"PatchCore": peer(files)} | {
        name: np.array([float(rows[file][name]) for file in files])
        for name in rows[files[0]]
        if name.startswith("score")
    }
    contest = Contest(labels != "good", np.array([s.group for s in tested]))
    kinds = {flaw.__name__: labels == flaw.__name__ for flaw in FLAWS}
    kinds["under 1%"] = np.append(np.zeros(len(good), bool), np.array(areas) < 0.01)
    print(f"\nFlaws cover {min(areas):.2%} to {max(areas):.2%} of a frame.")
    print_row("Score", "AUROC", *(f"{name} ({kind.sum()})" for name, kind in kinds.items()))
    for name, values in scores.items():
        by_kind = (
            Contest(kind[among], contest.groups[among]).auroc(values[among])
            for kind in kinds.values()
            for among in [kind | ~contest.unknown]
        )
        print_row(name, contest.describe(values), *(f"{100 * value:.1f}" for value in by_kind))
    print("Our lead:", contest.lead(scores["score"], scores["PatchCore"]))

    timed = files[:TIMED_IMAGES]
    ours = python_api(Bundle.open(work / "bundle"), work)
    print("Images a second: ood-edge", images_per_second(ours, timed))
    print(f"PatchCore, coreset {args.coreset}:", images_per_second(peer, timed))
    if (times := round(DEFAULT_CORESET / args.coreset)) > 1:
        # Only the bank's size matters to speed, and choosing a large one is slow.
        peer.model.memory_bank = peer.model.memory_bank.repeat(times, 1)
        print(f"PatchCore, a bank {times} times as large:", images_per_second(peer, timed))


if __name__ == "__main__":
    main()
