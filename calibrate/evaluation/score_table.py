"""`evaluate --scores`: a CSV with one row an image, for analyses of your own."""

import csv
from pathlib import Path

from ood_edge.calibrate.conversion.spreadsheet import as_cell
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_COLUMNS = (
    *("file", "crop", "group", "site", "label", "kind"),
    *("prediction", "confidence", "unfamiliar", "status"),
)


def write_scores(trial: ScoredSet, path: Path) -> None:
    # The byte order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*_COLUMNS, *(f"score_{name}" for name in trial.scores)])
        for index, image in enumerate(trial.images):
            sample = image.sample
            if trial.card.detector:
                confidence = max(trial.emitted[index].confidences, default=None)
            else:
                confidence = trial.confidences[index]
            row = (
                sample.path,
                " ".join(f"{side:.6g}" for side in sample.crop or ()),
                image.group if sample.group is None else sample.group,
                sample.site,
                "; ".join(sample.labels),
                trial.kinds[index],
                "; ".join(trial.guesses(index)),
                confidence,
                int(trial.unfamiliar[index]),
                "review" if trial.review[index] else "accept",
                *(float(values[index]) for values in trial.scores.values()),
            )
            writer.writerow(map(as_cell, row))
