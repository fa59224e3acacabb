"""Summaries as plain text."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ood_edge.calibrate import BundleSummary, summarize
from ood_edge.calibrate.evaluation.figure_text import rate
from ood_edge.calibrate.summary import CalibrationSummary
from ood_edge.calibrate.workload import Shares, Workload
from ood_edge.runtime.bundle.manifest import Loss, Pruning
from ood_edge.runtime.device.bench import Timing
from ood_edge.runtime.media.regions import region_text
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.printable import printable, printable_copy
from ood_edge.runtime.progress import log


def to_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(indent + line for line in lines)


def report_new_bundle(path: Path) -> None:
    summary = summarize(path)
    if summary.calibration:
        print(describe_calibration(summary), flush=True)
    step = f"run {path} SOURCE" if summary.calibration else f"calibrate {path} DATA"
    log.info("Wrote %s. Next: ood-edge %s", path, step)


def describe_bundle(summary: BundleSummary) -> str:
    summary = printable_copy(summary)
    training, (width, height) = summary.training, summary.preprocessing.size_wh
    counts = ", ".join(f"{name} ({training.train_counts[name]})" for name in summary.classes)
    description = predictor_type(summary.kind).describe(summary)
    facts = {
        "Bundle": f"{summary.bundle_id}, a {summary.kind} in format {summary.format_version}",
        "Backbone": f"{summary.backbone}, {width}x{height} pixels, recipe {training.recipe}",
        "Classes": f"{counts} {description.count_unit}",
        "Trained": f"{training.created_at}, seed {training.seed}",
        **description.facts,
        "Default score": summary.default_score,
        "Fused from": ", ".join(training.fused_scores),
    }
    if summary.calibration:
        facts["Deciding score"] = summary.calibration.score
    if roi := summary.preprocessing.roi:
        facts["Cropped to"] = region_text(roi)
    if regions := summary.preprocessing.ignore_regions:
        facts["Masked"] = " and ".join(map(region_text, regions))
    parts = [table(list(facts.items()))]
    if training.validation_auroc:
        aurocs = [(name, f"{100 * value:.1f}") for name, value in training.validation_auroc.items()]
        parts.append(
            f"Validation AUROC, {description.auroc_against}:\n{table(aurocs, '  ')}\n"
            "Only a clear win in resamples displaces `fused`."
        )
    if summary.pruning != Pruning():
        parts.append(_describe_pruning(summary))
    graphs = [("Graph", description.check_title, "Score rank correlation")]
    for graph in summary.graphs:
        correlation = 1 - graph.checks["score_rank_disagreement"]
        graphs.append((graph.file, f"{graph.checks[description.check]:.1%}", f"{correlation:.4f}"))
    checks = ["Against PyTorch, on validation images:", table(graphs, "  "), *summary.notes]
    return "\n\n".join([*parts, "\n".join(checks), describe_calibration(summary)])


def _describe_pruning(summary: BundleSummary) -> str:
    pruning, pruned = summary.pruning, [graph.file for graph in summary.graphs if graph.pruned]
    kept = f"{', '.join(pruning.steps)}, in {', '.join(pruned)}" if pruned else "none"
    rows = [("Step", "Images", "AUROC lost", "Accuracy lost", "")]
    for trial in pruning.trials:
        end = "passed" if trial.passed else "refused"
        rows.append((trial.step, str(trial.images), _loss(trial.auroc), _loss(trial.accuracy), end))
    rule = "A step passes if its 95% intervals end within 0.5 AUROC and 1 point of accuracy."
    evidence = [table(rows, "  "), rule] if pruning.trials else []
    return "\n".join([f"Lossy speed-ups: {kept}. {pruning.note}".strip(), *evidence])


def _loss(loss: Loss) -> str:
    return f"{100 * loss.value:.2f} ({100 * loss.low:.2f} to {100 * loss.high:.2f})"


def describe_calibration(summary: BundleSummary) -> str:
    summary = printable_copy(summary)
    calibration = summary.calibration
    if calibration is None:
        return "Not calibrated: run `ood-edge calibrate BUNDLE DATA` with held-out known images."
    load = calibration.workload
    parts = [_promise(calibration), _workload(load), _threshold_images(load)]
    if calibration.idle_graphs:
        parts.append(
            f"The pruned {' and '.join(calibration.idle_graphs)} will not run: pruning was checked "
            f"for the score `{summary.default_score}` only. The slower float32 graph runs instead. "
            "Export with --no-prune for a fast graph that suits any score."
        )
    if calibration.classify:
        parts.append(
            f"This is the pair's calibration. By its score `{calibration.classifier_score}`, the "
            f"classifier judges the boxes of: {', '.join(calibration.classify)}."
        )
    if calibration.sizes_wh:
        sizes = " or ".join(f"{width}x{height}" for width, height in calibration.sizes_wh)
        parts.append(
            f"The frames were {sizes} pixels. With a model of good parts only, or with verdicts, "
            "a frame of another size goes to review: the camera has changed."
        )
    if load.objects_unseen is not None:
        parts.append(
            f"{load.objects_unseen:.1%} of the frames with known objects are accepted with no box. "
            "With --pass-empty, those defects would pass."
        )
    if load.missing_classes:
        parts.append(
            f"No calibration image shows {', '.join(load.missing_classes)}: "
            "nothing is promised for them."
        )
    if load.groups < load.groups_advised:
        parts.append(
            f"With only {load.groups} groups, a few odd frames set the threshold. More groups "
            f"({load.groups_advised} or more) would catch more unknowns."
        )
    if load.groups == load.images:
        parts.append(
            "No bursts were found, so each image counted as its own group. If some show one visit "
            "or one part, name their `group` in a CSV or their `seq_id` in COCO."
        )
    return "\n\n".join(parts)


def _promise(calibration: CalibrationSummary) -> str:
    load, confidence = calibration.workload, calibration.confidence
    if load.accuracy is None:
        quality = (
            f"precision {load.precision:.1%} and recall {load.recall:.1%} at the confidence "
            f"cut-off of {calibration.min_confidence:g}"
        )
    else:
        unsure = f"low confidence is under {calibration.review_below:g}"
        quality = f"{load.accuracy:.1%} labelled correctly; {unsure}"
    how = "on average" if confidence is None else f"with {rate(confidence)} confidence"
    thresholds = [(r.graph, r.backend, f"threshold {r.threshold:.4g}") for r in calibration.records]
    return (
        f"Calibrated on {load.images} images in {load.groups} groups ({quality}), by the score "
        f"`{calibration.score}`.\nAt most {rate(calibration.review_rate)} of known frames will be "
        f"called unfamiliar, {how}, on these cameras and in these conditions.\n"
        f"{table(thresholds, '  ')}"
    )


def _workload(load: Workload) -> str:
    def row(name: str, shares: Shares) -> list[str]:
        return [f"  {name}", *(f"{share:.1%}" for share in msgspec.structs.astuple(shares))]

    reasons = ["unfamiliar", "low confidence only", "crowded or damaged only", "all reviews"]
    rows = [
        ["Expected workload", *reasons],
        row("known frames", load.per_frame),
        row("events with such a frame", load.per_event),
    ]
    return f"{table(rows)}\nUnknown things and unreadable files come on top."


def _threshold_images(load: Workload) -> str:
    rows = []
    for image in load.threshold_images:
        guess = f", looks like {image.predicted}" if image.predicted else ""
        labels = f"labelled {image.label or 'background'}{guess}"
        rows.append((f"{image.score:.4g}", image.name, labels))
    return f"These images set the threshold. Check their labels:\n{table(rows, '  ')}"


def describe_timings(timings: list[Timing]) -> str:
    rows = [["Pipeline", "Graph", "Images/s", "p50 ms", "p99 ms", "Peak MB"]]
    failures = []
    for t in timings:
        name = f"plain ONNX Runtime, {t.backend}" if t.plain else f"ood-edge, {t.backend}"
        figures = (t.images_per_s, t.p50_ms, t.p99_ms, t.peak_memory_mb)
        rows.append(
            [name, t.graph or "failed", *("-" if f is None else f"{f:.1f}" for f in figures)]
        )
        if t.error:
            failures.append(f"{name}: {t.error}")
    return "\n\n".join([table(rows), *failures])
