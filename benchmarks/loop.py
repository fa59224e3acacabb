"""The loop: label one day's reviews of an unknown species, rebuild, and try its other days.

    python -m benchmarks.loop BUNDLE UNKNOWN.csv SPECIES WORK DATA...

UNKNOWN.csv needs a `day` column. The data set's own labels stand in for the reviewer.
"""

import argparse
import csv
import json
from collections import Counter
from pathlib import Path

from benchmarks.commands import ood_edge
from ood_edge.runtime.labels import Label, LabelsFile


def outcomes(bundle: Path, files: list[Path]) -> Counter[str]:
    rows = map(json.loads, ood_edge("-q", "run", bundle, *files).splitlines())
    return Counter(f"{row['status']} as {row['label']}" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "unknown", "species", "work"):
        parser.add_argument(name, type=str if name == "species" else Path)
    parser.add_argument("data", nargs="+")
    args = parser.parse_args()
    days: dict[str, list[Path]] = {}
    for row in csv.DictReader(args.unknown.read_text().splitlines()):
        if row["label"] == args.species:
            days.setdefault(row["day"], []).append(args.unknown.parent / row["file"])
    first, *others = sorted(days)
    later = [file for day in others for file in days[day]]
    results, export, rebuilt = (args.work / n for n in ("results.jsonl", "reviewed.csv", "bundle"))
    if not export.exists():
        ood_edge("run", args.bundle, *days[first], "-o", results)
        rows = map(json.loads, results.read_text().splitlines())
        with LabelsFile(results) as labels:
            doubted = [row for row in rows if row["status"] == "review"]
            labels.add({row["id"]: Label(row["processed_at"], args.species) for row in doubted})
        ood_edge("review", results, "--export", export)
    if not rebuilt.exists():
        ood_edge("build", *args.data, export, "-o", rebuilt, "--target", "cpu")
    print(f"{len(later)} frames from {len(others)} other days.")
    print("Before:", outcomes(args.bundle, later).most_common())
    print("After:", outcomes(rebuilt, later).most_common())


if __name__ == "__main__":
    main()
