"""A calibration as plain text."""

import shlex

from ood_edge.calibrate import BundleSummary
from ood_edge.calibrate.evaluation.figure_text import rate
from ood_edge.calibrate.evaluation.standing import word_for_nothing
from ood_edge.calibrate.summary import CalibrationSummary
from ood_edge.calibrate.workload import Shares, Workload
from ood_edge.cli.text.catching import describe_catching, describe_cost, how_surely
from ood_edge.cli.text.promises import describe_cover, describe_label_promises, describe_limits
from ood_edge.cli.text.tables import table
from ood_edge.runtime.predictors.words import Words, words_for
from ood_edge.runtime.printable import printable, printable_copy
from ood_edge.runtime.storage import StrPath


def describe_calibration(summary: BundleSummary, path: StrPath = "BUNDLE") -> str:
    """`path` stands for the bundle in the commands that this suggests."""
    summary, words = printable_copy(summary), words_for(summary)
    calibration, command = (
        summary.calibration,
        f"ood-edge calibrate {shlex.quote(printable(str(path)))}",
    )
    if calibration is None:
        return f"Not calibrated: run `{command} DATA` with held-out {words.known} {words.image}s."
    if calibration.camera is not None:
        command += f" --camera {shlex.quote(calibration.camera)}"
    parts = [
        _promise(calibration, words, word_for_nothing(summary)),
        _workload(calibration.workload, words),
        _strangest_images(calibration, words),
        *_remarks(summary, calibration, words),
    ]
    if calibration.unknown:
        parts += describe_catching(calibration, calibration.unknown, words)
    elif not words.has_labels:
        parts.append(
            f"Only {words.false_alarms} are promised: at most {rate(calibration.review_rate)}. "
            f"{words.misses.capitalize()} are unmeasured until the model is shown {words.unknown} "
            f"{words.image}s. To count them, and with --catch 0.95 to set the threshold by them:\n"
            f"  {command} --unknown BAD_PARTS"
        )
    return "\n\n".join(parts)


def _promise(calibration: CalibrationSummary, words: Words, nothing: str) -> str:
    load, known = calibration.workload, f"{words.known} {words.frame}s"
    if load.accuracy is not None:
        quality = f"{load.accuracy:.1%} labelled correctly"
    elif load.precision is not None:
        quality = (
            f"precision {load.precision:.1%} and recall {load.recall:.1%} at the confidence "
            f"cut-off of {calibration.min_confidence:g}"
        )
    else:
        quality = known
    promise = (
        f"At most {rate(calibration.review_rate)} of {known} will be {words.false_alarm}, "
        f"{how_surely(calibration)}."
    )
    if calibration.is_overruled:
        assert calibration.unknown is not None
        promise = (
            f"The {words.rate} of {rate(calibration.review_rate)} is not promised, because "
            "--catch needs a stricter threshold. Expect "
            f"{describe_cost(calibration.unknown.cost, words)} to be {words.false_alarm}."
        )
    lines = [
        f"Calibrated on {load.images} images in {load.groups} groups ({quality}), by the score "
        f"`{calibration.score}`.",
        promise,
        *(describe_label_promises(calibration, nothing) if words.has_labels else ()),
        describe_cover(calibration),
        describe_limits(calibration, nothing),
    ]
    return "\n".join(lines)


def _workload(load: Workload, words: Words) -> str:
    def row(name: str, shares: Shares) -> list[str]:
        others = shares.low_confidence_only, shares.crowded_or_damaged_only
        figures = shares.unfamiliar, *others, shares.review
        return [f"  {name}", *(f"{share:.1%}" for share in figures)]

    if not words.has_labels:
        return (
            f"The threshold stops {load.per_frame.review:.1%} of these images. They set it, so "
            "measure false rejects on other parts, with `ood-edge evaluate`."
        )
    reasons = ["unfamiliar", "low confidence only", "crowded or damaged only", "all reviews"]
    rows = [
        ["Expected workload", *reasons],
        row("known frames", load.per_frame),
        row("events with such a frame", load.per_event),
    ]
    return f"{table(rows)}\nUnknown things and unreadable files come on top."


def _strangest_images(calibration: CalibrationSummary, words: Words) -> str:
    rows = []
    for image in calibration.workload.threshold_images:
        disagrees = image.predicted and image.predicted != image.label
        guess = f", looks like {image.predicted}" if disagrees else ""
        labels = f"labelled {image.label or 'background'}{guess}" if words.has_labels else ""
        rows.append((f"{image.score:.4g}", image.name, labels))
    title = "These images set the threshold"
    if calibration.is_overruled:
        title = f"These {words.known} {words.image}s are at or past the threshold"
    return f"{title}. {words.check}:\n{table(rows, '  ')}"


def _remarks(summary: BundleSummary, calibration: CalibrationSummary, words: Words) -> list[str]:
    load, parts = calibration.workload, []
    if calibration.idle_graphs:
        parts.append(
            f"The pruned {' and '.join(calibration.idle_graphs)} will not run: pruning was checked "
            f"for the score `{summary.default_score}` only. The slower float32 graph runs instead. "
            "Export with --no-prune for a fast graph that suits any score."
        )
    if calibration.boxes:
        parts.append(
            "These thresholds are for animals that were found by another tool, so `run` and "
            "`evaluate` need --boxes too."
        )
    if calibration.classify:
        parts.append(
            f"This is the pair's calibration. By its score `{calibration.classifier_score}`, the "
            f"classifier judges the boxes of: {', '.join(calibration.classify)}."
        )
    if calibration.sizes_wh and not summary.animals:
        sizes = " or ".join(f"{width}x{height}" for width, height in calibration.sizes_wh)
        when = "In a run that gives verdicts, a" if words.has_labels else "A"
        parts.append(
            f"The frames were {sizes} pixels. {when} frame of another size goes to review: the "
            "camera has changed."
        )
    if load.objects_unseen is not None:
        parts.append(
            f"{load.objects_unseen:.1%} of the frames with known objects are accepted with no box. "
            "With --pass-empty, those defects would pass."
        )
    if load.missing_classes:
        unit = "camera" if summary.training.left_out_by == "site" else "visit"
        why = f" Each needs two {unit}s or more, so that one can check the other."
        # A detector's people and vehicles are never learnt, so no number of visits checks them.
        are_learnt = set(load.missing_classes) & set(summary.training.train_counts)
        parts.append(
            f"No calibration image shows {', '.join(load.missing_classes)}: "
            f"nothing is promised for them.{why if summary.animals and are_learnt else ''}"
        )
    if load.groups < load.groups_advised and not calibration.is_overruled:
        parts.append(
            f"With only {load.groups} groups, a few odd frames set the threshold. More groups "
            f"({load.groups_advised} or more) would catch more {words.kind}s."
        )
    if load.groups == load.images and not calibration.has_named_groups:
        parts.append(
            "No bursts were found, so each image counted as its own group. If some show one visit "
            "or one part, name their `group` in a CSV or their `seq_id` in COCO."
        )
    return parts
