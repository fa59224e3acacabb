"""Summaries as plain text."""

import shlex
from pathlib import Path

import msgspec

from ood_edge.calibrate import BundleSummary, summarize
from ood_edge.calibrate.evaluation.ending import calibration_ending
from ood_edge.cli.text.calibrations import describe_calibration
from ood_edge.cli.text.endings import describe_calibrated
from ood_edge.cli.text.tables import table
from ood_edge.runtime.bundle.first_look import FirstLookFacts
from ood_edge.runtime.device.bench import Timing
from ood_edge.runtime.media.regions import region_text
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.predictors.words import words_for
from ood_edge.runtime.printable import printable, printable_copy
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


def to_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def report_new_bundle(path: Path) -> None:
    summary = summarize(path)
    if summary.calibration is None:
        log.info("Wrote %s. Next: ood-edge calibrate %s DATA", path, path)
        return
    print(describe_calibrated(summary, path), flush=True)
    ending = calibration_ending(summary)
    if ending.verdict:
        log.warning("Wrote %s. %s Next: %s", path, ending.verdict, ending.judgement.advice[0])
    else:
        log.info("Wrote %s. Next: ood-edge run %s SOURCE", path, path)


def describe_bundle(summary: BundleSummary, path: StrPath = "BUNDLE") -> str:
    summary = printable_copy(summary)
    if summary.is_starter:
        return _describe_starter(summary, path)
    training, (width, height) = summary.training, summary.preprocessing.size_wh
    counts = ", ".join(f"{name} ({training.train_counts[name]})" for name in summary.classes)
    description = predictor_type(summary.kind).describe(summary)
    model = words_for(summary).model(summary)
    facts = {
        "Bundle": f"{summary.bundle_id}, a {model} in format {summary.format_version}",
        "Backbone": f"{summary.backbone}, {width}x{height} pixels, recipe {training.recipe}",
        "Classes": f"{counts} {description.count_unit}",
        "Trained": f"{training.created_at}, seed {training.seed}",
        **description.facts,
        "Default score": summary.default_score,
        "Fused from": ", ".join(training.fused_scores),
    }
    if summary.calibration:
        facts["Deciding score"] = summary.calibration.score
    parts = [_facts_table(facts, summary)]
    if summary.calibration and summary.calibration.workload.accuracy is not None:
        parts.append(_compare_accuracies(summary))
    if training.validation_auroc:
        aurocs = [(name, f"{100 * value:.1f}") for name, value in training.validation_auroc.items()]
        parts.append(
            f"Validation AUROC, {description.auroc_against}:\n{table(aurocs, '  ')}\n"
            "Only a clear win in resamples displaces `fused`."
        )
    if pruned := [graph.file for graph in summary.graphs if graph.pruned]:
        parts.append(
            f"Lossy speed-ups: {', '.join(summary.pruning.steps)}, in {', '.join(pruned)}."
        )
    if summary.first_look != FirstLookFacts():
        parts.append(_describe_first_look(summary.first_look))
    graphs = [("Graph", description.check_title, "Score rank correlation")]
    for graph in summary.graphs:
        correlation = 1 - graph.checks["score_rank_disagreement"]
        graphs.append((graph.file, f"{graph.checks[description.check]:.1%}", f"{correlation:.4f}"))
    shown = graphs if description.check_title else [row[::2] for row in graphs]
    checks = ["Against PyTorch, on validation images:", table(shown, "  ")]
    checks += [*_explain_changed_labels(summary), *summary.notes]
    describe = describe_calibrated if summary.calibration else describe_calibration
    return "\n\n".join([*parts, "\n".join(checks), describe(summary, path)])


def _compare_accuracies(summary: BundleSummary) -> str:
    validation = "on images that also helped to choose the model"
    if summary.animals:
        validation = "on crops, and counts clear animals most"
    return (
        f"Validation is training's own check, {validation}.\nThe calibration's figures below are "
        "for whole frames, as `run` scores them, so go by those."
    )


def _explain_changed_labels(summary: BundleSummary) -> list[str]:
    changed = [graph for graph in summary.graphs if graph.checks.get("labels_changed")]
    if not changed or not words_for(summary).has_labels:
        return []
    sure = max(graph.checks["confident_labels_changed"] for graph in changed)
    return [
        f"A faster graph tips some close calls, either way. It changed a sure label in {sure:.1%} "
        "of the images.\nCalibration measures each graph as it is, so its promises allow for this."
    ]


def _facts_table(facts: dict[str, str], summary: BundleSummary) -> str:
    roi, masks = summary.preprocessing.roi, summary.preprocessing.ignore_regions
    facts = facts | {
        "Cropped to": region_text(roi) if roi else "",
        "Masked": " and ".join(map(region_text, masks)),
    }
    return table([fact for fact in facts.items() if fact[1]])


def _describe_starter(summary: BundleSummary, path: StrPath) -> str:
    facts = {
        "Bundle": f"{summary.bundle_id}, a starter in format {summary.format_version}",
        "Backbone": summary.backbone,
        "Made": summary.training.created_at,
        "Graphs": ", ".join(graph.file for graph in summary.graphs),
        "Checked": "against PyTorch, on synthetic images only",
    }
    return "\n\n".join([_facts_table(facts, summary), *summary.notes, starter_steps(path)])


def starter_steps(path: StrPath) -> str:
    bundle = printable(shlex.quote(str(path)))
    return (
        f"{bundle} finds animals, but names none and promises nothing: every frame goes to review."
        "\nLabel some visits with it, and build the first model from those:\n"
        f"  ood-edge run {bundle} CARD -o results.jsonl\n"
        "  ood-edge review results.jsonl\n"
        "  ood-edge review results.jsonl --export labelled.csv\n"
        "  ood-edge build labelled.csv -o MODEL"
    )


def _describe_first_look(facts: FirstLookFacts) -> str:
    outcome = "a small network settles easy frames." if facts.gate else f"none, as {facts.note}."
    if not facts.trials:
        return f"First look: {outcome}"
    rows = [["Score up to", "Confidence from", "Settled", "Unknowns caught", "Right labels", ""]]
    for trial in facts.trials:
        limits = f"{trial.gate.max_score:g}", f"{trial.gate.min_confidence:g}"
        losses = trial.catch_lost, trial.accuracy_lost
        changes = [f"{0 - 100 * lost:+.1f} points" for lost in losses]
        in_use = "in use" if trial.gate == facts.gate else ""
        rows.append([*limits, f"{trial.settled:.0%}", *changes, in_use])
    method = "Cross-validated against the ViT alone, with known classes hidden as unknowns."
    return "\n".join([f"First look: {outcome}", table(rows, "  "), method])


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
