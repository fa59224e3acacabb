"""A whole survey with no labels at the start. The data set's labels stand in for the reviewer.

    python -m benchmarks.survey FIRST_CARDS SEASON WORK --truth CSV [--truth CSV] [BUILD OPTIONS]

It labels the first cards with a starter, builds from that export, runs and reviews the season,
audits it, and counts the errors that are left in the table of events. Finished steps are kept.
"""

import argparse
import csv
import os
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.commands import ood_edge
from benchmarks.review import keys_for
from ood_edge.calibrate.answers import event_label
from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.review import Answer, Filter, Review
from ood_edge.runtime import read_results
from ood_edge.runtime.results.history import path_of

Truth = dict[str, str]


def label_visits(results: Path, truth: Truth) -> str:
    groups, frames = [], 0
    with Review(results) as review:
        while group := review.next_group():
            labels = {
                visit.id: event_label([truth[path_of(frame.result)] for frame in visit.frames])
                for visit in group
            }
            review.label({visit: Answer(label) for visit, label in labels.items()})
            groups.append(list(labels.values()))
            frames += sum(len(visit.frames) for visit in group)
    return f"{keys_for(groups)} keys for {sum(map(len, groups))} visits of {frames} frames"


def label_audit(results: Path, truth: Truth) -> str:
    keys = frames = 0
    with Review(results) as review:
        while group := review.next_group(Filter(status="audit")):
            labels = {visit.id: truth[path_of(visit.frames[0].result)] for visit in group}
            review.label({frame: Answer(label) for frame, label in labels.items()}, by_frame=True)
            keys, frames = keys + keys_for([list(labels.values())]), frames + len(group)
    return f"{keys} keys for {frames} frames"


def errors(results: Path, table: Path, truth: Truth) -> str:
    true = defaultdict(list)
    for row in read_results(results):
        true[row.event].append(truth[path_of(row)])
    if not table.exists():
        ood_edge("convert", results, "--to", "events", "-o", table)
    counts: Counter[str] = Counter()
    with table.open(encoding="utf-8-sig", newline="") as file:
        for record in csv.DictReader(file):
            is_right = record["label"] == event_label(true[record["event"]])
            outcome = "waiting" if not record["label"] else "right" if is_right else "wrong"
            counts[f"{outcome}, by {record['labelled_by']}"] += 1
    return f"{len(true)} events of {sum(map(len, true.values()))} frames: {dict(counts)}"


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    for name in ("first", "season", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--truth", type=Path, action="append", required=True)
    parser.add_argument("--audit-events", default="20")
    args, build_options = parser.parse_known_args()
    truth = {os.path.abspath(s.path): s.label for file in args.truth for s in read_samples(file)}
    work = args.work
    work.mkdir(parents=True, exist_ok=True)
    first, season, labels = work / "first.jsonl", work / "season.jsonl", work / "labels.csv"

    def once(output: Path, *command: object) -> None:
        if not output.exists():
            print(ood_edge(*command, output), end="", flush=True)

    once(work / "starter", "starter", "-o")
    ood_edge("run", work / "starter", args.first, "-o", first)
    print("First cards:", label_visits(first, truth), flush=True)
    once(labels, "review", first, "--export")
    once(work / "bundle", "build", labels, *build_options, "-o")
    ood_edge("run", work / "bundle", args.season, "-o", season)
    print("Before review:", errors(season, work / "unreviewed.csv", truth))
    print("Review:", label_visits(season, truth))
    print("After review:", errors(season, work / "reviewed.csv", truth))
    ood_edge("audit", season, "--events", args.audit_events)
    print("Audit:", label_audit(season, truth))
    print(ood_edge("audit", season))
    print("After the audit:", errors(season, work / "events.csv", truth))
    once(work / "records.csv", "convert", season, "--to", "camtrapr", "-o")


if __name__ == "__main__":
    main()
