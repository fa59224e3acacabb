"""The promises over random splits of a bundle's stored calibration scores. It runs no model.

python -m benchmarks.promises BUNDLE [--labels FILE.csv --by day] [--splits 200]

Each split sets the limits on some sites, days or groups, and measures them on the others.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import PurePath

import numpy as np

from ood_edge.calibrate.answers import Answers, event_answers, frame_answers
from ood_edge.calibrate.limits import sites_needed
from ood_edge.calibrate.sureness import find_limits
from ood_edge.calibrate.thresholds import find_threshold, groups_needed
from ood_edge.cli.text.tables import table
from ood_edge.runtime import Bundle
from ood_edge.runtime.bundle.calibration import Calibration, Policy

Counts = dict[str, tuple[float, float]]
"""For each figure, its count and the total that it is a share of."""


def calibrated_on(answers: Answers, policy: Policy):
    threshold = find_threshold(answers.score, answers.units, policy.review_rate, policy.confidence)
    return find_limits(answers, policy, threshold)


def count(answers: Answers, accepted: np.ndarray, threshold: float) -> Counts:
    """Every frame counts once here, as it does for a user."""
    cleared, empty = accepted & answers.says_empty, answers.is_empty
    return {
        "accepted": (accepted.sum(), len(accepted)),
        "wrong": (answers.wrong[accepted].sum(), answers.given[accepted].sum()),
        "lost": (cleared[~empty].sum(), (~empty).sum()),
        "cleared": (cleared[empty].sum(), empty.sum()),
        "unfamiliar": ((answers.score > threshold).sum(), len(accepted)),
    }


def shares(trials: list[Counts], figure: str) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's share, which is 0 where there was nothing to count, and each one's total."""
    part, whole = np.array([trial[figure] for trial in trials], float).T
    return part / np.where(whole > 0, whole, 1), whole


def run_splits(
    answers: Answers, keys: np.ndarray, policy: Policy, splits: int, share: float
) -> list[Counts]:
    random, names, trials = np.random.default_rng(0), np.unique(keys), []
    for _ in range(splits):
        chosen = np.isin(keys, random.permutation(names)[: round(share * len(names))])
        first, test = answers.take(chosen), answers.take(~chosen)
        if len(set(first.groups)) < groups_needed(policy.review_rate, policy.confidence):
            continue  # `calibrate` would refuse it.
        if len(set(first.units)) < sites_needed(policy):
            first = Answers(**vars(first) | {"units": first.groups})
        limits = calibrated_on(first, policy)
        trials.append(count(test, test.accepted(limits), limits.threshold))
    return trials


def describe(trials: list[Counts]) -> str:
    rows = [["", "Mean", "SD", "5%", "95%", "Splits with any to count", "Their mean", "Pooled"]]
    for figure in trials[0]:
        each, whole = shares(trials, figure)
        if whole.any():
            spread = each.mean(), each.std(), *np.quantile(each, [0.05, 0.95])
            others = (whole > 0).mean(), each[whole > 0].mean(), np.average(each, weights=whole)
            rows.append([figure, *(f"{value:.1%}" for value in (*spread, *others))])
        else:
            rows.append([figure, *["-"] * 7])
    return table(rows, "  ")


def keys_by_group(calibration: Calibration, labels: str | None, column: str) -> dict[int, str]:
    """What to split by: a column of `labels`, else the sites, else the groups."""
    images = calibration.images
    keys = [str(one) for one in images.sites or images.groups]
    if labels:
        found = defaultdict(set)
        with open(labels, newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file):
                parts = PurePath(row["file"]).parts
                for start in range(len(parts)):  # A bundle keeps only the ends of paths.
                    found[parts[start:]].add(row[column])
        matches = [found[PurePath(name).parts] for name in images.names]
        if any(len(match) != 1 for match in matches):
            raise SystemExit(f"{labels} does not give one {column} for every calibration image.")
        keys = [min(match) for match in matches]
    return dict(zip(images.groups, keys, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    parser.add_argument("--labels", help="A CSV with a `file` column, and the one to split by.")
    parser.add_argument("--by", default="day")
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--share", type=float, default=0.75, help="The share that calibrates.")
    options = parser.parse_args()
    bundle = Bundle.open(options.bundle)
    calibration = bundle.calibration()
    record, keys = calibration.records[0], keys_by_group(calibration, options.labels, options.by)
    print(f"{record.graph}: {len(keys)} groups, split into {len(set(keys.values()))} parts.")
    for name, answers in {
        "Frames": frame_answers(calibration, record, bundle.model.classes),
        "Events": event_answers(calibration, record),
    }.items():
        if answers is not None:
            own = np.array([keys[group] for group in answers.groups])
            trials = run_splits(answers, own, calibration.policy, options.splits, options.share)
            print(f"\n{name}, in {len(trials)} splits")
            print(describe(trials) if trials else "  Too few groups. Raise --share.")


if __name__ == "__main__":
    main()
