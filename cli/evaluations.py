"""Evaluations as plain text."""

from ood_edge.calibrate import DetectorEvaluation, Evaluation
from ood_edge.calibrate.box_metrics import PAPER_CONFIDENCE
from ood_edge.calibrate.detector_evaluation import FALSE_ALARM_RATES
from ood_edge.cli.reports import table

_FRAMES = {"known": "known objects, or none", "unknown": "unknown objects only", "both": "both"}


def describe_evaluation(evaluation: Evaluation | DetectorEvaluation) -> str:
    return _classifier(evaluation) if isinstance(evaluation, Evaluation) else _detector(evaluation)


def _classifier(evaluation: Evaluation) -> str:
    rows = [["Score", "Known flagged", "Unknown flagged", "AUROC", "95% interval"]]
    for name, report in evaluation.scores.items():
        row = [
            f"{name} (deciding)" if name == evaluation.deciding_score else name,
            f"{report.known_flagged:.1%}",
        ]
        if report.auroc is not None and report.auroc_interval is not None:
            low, high = report.auroc_interval
            row += [
                f"{report.unknown_flagged:.1%}",
                f"{100 * report.auroc:.1f}",
                f"{100 * low:.1f} to {100 * high:.1f}",
            ]
        rows.append(row)
    rows[0] = rows[0][: len(rows[1])]
    return (
        f"{evaluation.graph} on {evaluation.backend}: {evaluation.known_images} known and "
        f"{evaluation.unknown_images} unknown images, at a review rate of "
        f"{100 * evaluation.review_rate:g}%.\n"
        f"Accuracy on the known images: {evaluation.accuracy:.1%}.\n\n{table(rows)}"
    )


def _detector(e: DetectorEvaluation) -> str:
    by_class = ", ".join(f"{name} {value:.3f}" for name, value in e.ap50.items())
    frames = [("Frames with", "Count", "Called unfamiliar")] + [
        (f"  {_FRAMES[kind]}", str(report.count), f"{report.flagged:.1%}")
        for kind, report in e.frames.items()
    ]
    parts = [
        f"{e.graph} on {e.backend}, at a review rate of {100 * e.review_rate:g}%.",
        table(frames),
    ]
    if e.frame_auroc is not None:
        parts[-1] += f"\nAUROC, known frames against unknown-only ones: {100 * e.frame_auroc:.1f}."
    if e.unknown_classes:
        parts[-1] += f"\nUnknown to the model: {', '.join(e.unknown_classes)}."
    if e.unknown_objects:
        parts[-1] += (
            f"\n{e.unknown_objects_boxed} of {e.unknown_objects} unknown objects got a box at the "
            f"cut-off of {e.min_confidence:g}."
        )
    if e.ap50:
        parts.append(
            f"On the known frames, mAP50 is {e.map50:.3f} ({by_class}).\nAt the cut-off of "
            f"{e.min_confidence:g}, precision is {e.precision:.1%} and recall {e.recall:.1%}."
        )
    parts.append(
        f"Boxes with confidence {PAPER_CONFIDENCE:g} or more: {e.correct_boxes} correct, "
        f"{e.misclassified_boxes} misclassified ({e.boxes_on_unknown} of them on unknown objects)."
    )
    rates = (f"Caught at {rate:.0%}" for rate in FALSE_ALARM_RATES)
    rows = [["Box score", "AUROC", "95% interval", *rates, "AUROC, unknowns"]] + [
        [
            f"{name} (deciding)" if name == e.deciding_score else name,
            f"{100 * report.auroc:.1f}",
            " to ".join(f"{100 * end:.1f}" for end in report.auroc_interval),
            *(f"{share:.1%}" for share in report.caught),
            "-" if report.unknown_auroc is None else f"{100 * report.unknown_auroc:.1f}",
        ]
        for name, report in e.scores.items()
    ]
    key = "Caught at 5%: the misclassified boxes found by doubting 5% of the correct ones."
    return "\n\n".join([*parts, f"{table(rows)}\n{key}"] if e.scores else parts)
