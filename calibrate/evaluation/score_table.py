"""`evaluate --scores`: a CSV with one row an image, for analyses of your own."""

import csv
from pathlib import Path

from ood_edge.calibrate.conversion.spreadsheet import as_cell
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_COLUMNS = "file crop group site label kind prediction confidence unfamiliar status"


def write_scores(scored: ScoredSet, path: Path) -> None:
    # The byte order mark is what makes Excel read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*_COLUMNS.split(), *(f"score_{name}" for name in scored.scores)])
        for index, image in enumerate(scored.images):
            sample = image.sample
            said = "; ".join(scored.said(index))
            confidence = max((guess.confidence for guess in scored.guesses(index)), default=None)
            if not scored.words.has_labels:
                said, confidence = "" if scored.review[index] else said, None
            row = (
                sample.path,
                " ".join(f"{side:.6g}" for side in sample.crop or ()),
                image.group if sample.group is None else sample.group,
                sample.site,
                "; ".join(sample.labels),
                scored.contents[index],
                said,
                confidence,
                int(scored.unfamiliar[index]),
                "review" if scored.review[index] else "accept",
                *(float(values[index]) for values in scored.scores.values()),
            )
            writer.writerow(map(as_cell, row))
