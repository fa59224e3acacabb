"""What the benchmarks of scores share: a bundle and its scores from the CLI, and paired figures."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.commands import timed
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.evaluation.metrics import auroc, separation
from ood_edge.runtime import Bundle


def write_labels(file: Path, samples: Iterable[Sample]) -> Path:
    with file.open("w", newline="") as opened:
        rows = [(Path(s.path).absolute(), s.label, s.group) for s in samples]
        csv.writer(opened).writerows([("file", "label", "group"), *rows])
    return file


def default_scores(
    train: Path, calibrate: Path, test: Path, unknown: Path, work: Path
) -> dict[str, dict[str, str]]:
    """File -> its row from `evaluate --scores`, plus `score`. Finished steps are not repeated."""
    checkpoint, bundle, scores = (work / name for name in ("checkpoint", "bundle", "scores.csv"))
    if not checkpoint.exists():
        timed("train", "classifier", train, "-o", checkpoint, "--no-finder")
    if not bundle.exists():
        timed("export", checkpoint, "-o", bundle, "--target", "cpu", "--calibrate", calibrate)
    if not scores.exists():
        timed("evaluate", bundle, test, "--unknown", unknown, "--scores", scores)
    deciding = f"score_{Bundle.open(bundle).model.default_score}"
    with scores.open(encoding="utf-8-sig", newline="") as file:
        return {row["file"]: row | {"score": row[deciding]} for row in csv.DictReader(file)}


@dataclass(frozen=True)
class Contest:
    """Known and unknown images, for any number of scores to be compared on."""

    unknown: np.ndarray
    """Whether each image is."""
    groups: np.ndarray

    def auroc(self, scores: np.ndarray) -> float:
        return auroc(scores[~self.unknown], scores[self.unknown])

    def describe(self, scores: np.ndarray) -> str:
        sides = (
            part[side] for side in (~self.unknown, self.unknown) for part in (scores, self.groups)
        )
        low, high = separation(*sides).auroc_interval or (np.nan, np.nan)
        return f"{100 * self.auroc(scores):.1f} ({100 * low:.1f} to {100 * high:.1f})"

    def lead(self, ours: np.ndarray, theirs: np.ndarray) -> str:
        """The difference in AUROC. Each round gives both scores the same weights for groups."""
        index = np.unique(self.groups, return_inverse=True)[1]
        leads = [
            roc_auc_score(self.unknown, ours, sample_weight=weights[index])
            - roc_auc_score(self.unknown, theirs, sample_weight=weights[index])
            for weights in np.random.default_rng(0).standard_exponential((1000, index.max() + 1))
        ]
        low, high = 100 * np.quantile(leads, [0.025, 0.975])
        return f"{100 * (self.auroc(ours) - self.auroc(theirs)):+.1f} ({low:+.1f} to {high:+.1f})"

    def flagged(self, flags: np.ndarray) -> str:
        return f"{flags[~self.unknown].mean():.1%} / {flags[self.unknown].mean():.1%}"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
