"""Evaluations as plain text."""

from collections.abc import Mapping

from ood_edge.calibrate import DetectorEvaluation, Evaluation
from ood_edge.calibrate.box_metrics import PAPER_CONFIDENCE
from ood_edge.calibrate.evaluation.breakdowns import Breakdowns, KnownReport, ScoreReport
from ood_edge.calibrate.evaluation.detector import FALSE_ALARM_RATES
from ood_edge.calibrate.evaluation.figure_text import MISSING, guess, percent, points, rate, span
from ood_edge.calibrate.evaluation.metrics import Interval, Share
from ood_edge.cli.text.summaries import table

_FRAMES = {"known": "known objects, or none", "unknown": "unknown objects only", "both": "both"}
_ROWS_SHOWN = 12


def describe_evaluation(e: Evaluation | DetectorEvaluation) -> str:
    opening = (
        f"{e.graph} on {e.backend}: {e.known_images} known and {e.unknown_images} unknown images, "
        f"at a review rate of {rate(e.review_rate)}.\nRanges in brackets are 95% intervals."
    )
    details = _classifier(e) if isinstance(e, Evaluation) else _detector(e)
    return "\n\n".join(part for part in (opening, _known(e), _unknown(e), *details) if part)


def _known(e: Breakdowns) -> str:
    if not e.known:
        return ""

    def row(name: str, report: KnownReport) -> list[str]:
        unfamiliar = _share(report.unfamiliar) + " above the rate" * report.above_promise
        return [
            name,
            str(report.images),
            unfamiliar,
            str(report.sent_to_review),
            percent(report.accuracy),
        ]

    rows = [
        ["Known", "Images", "Called unfamiliar", "Sent to review", "Right"],
        row("all", e.known),
    ]
    for kind, parts in (("class", e.by_class), ("site", e.by_site)):
        worst = sorted(
            parts.items(), key=lambda p: (not p[1].above_promise, -p[1].unfamiliar.value)
        )
        if len(worst) > 1:
            rows += _some([row(f"  {kind} {name or '(none)'}", report) for name, report in worst])
    key = "\nCalled unfamiliar: each group counts once, as in the promise."
    return table(rows) + key * (e.known.groups < e.known.images)


def _unknown(e: Breakdowns) -> str:
    if not e.unknown:
        return "No unknown images were given. Add --unknown DATA to see how many are caught."
    worst = sorted(e.by_unknown_class.items(), key=lambda pair: pair[1].review.value)
    parts = [
        (f"  {name or '(no label)'}", report) for name, report in worst if name or len(worst) > 1
    ]
    total, *rows = (
        [name, str(r.images), percent(r.unfamiliar), _share(r.review), guess(r.taken_for)]
        for name, r in (("all", e.unknown), *parts)
    )
    head = ["Unknown", "Images", "Called unfamiliar", "Sent to review", "If accepted, mostly as"]
    return table([head, total, *_some(rows)])


def _classifier(e: Evaluation) -> list[str]:
    accuracy = (
        f"Accuracy on the known images: {_share(Share(e.accuracy, e.accuracy_interval))}; "
        f"on those accepted: {_share(e.accuracy_accepted)}."
    )
    if e.unknown:
        accuracy += (
            f"\nOn all accepted images, unknown too: {_share(e.accuracy_accepted_with_unknown)}."
        )
    return [accuracy, _scores("Score", e.scores, e.deciding_score)]


def _scores(title: str, reports: Mapping[str, ScoreReport], deciding: str) -> str:
    rows = [[title, "Known flagged", "Unknown flagged", "AUROC", "AUPR", "FPR95"]] + [
        [
            f"{name} (deciding)" if name == deciding else name,
            percent(r.known_flagged),
            _ranged(percent(r.unknown_flagged), r.unknown_flagged_interval),
            _ranged(points(r.auroc), r.auroc_interval),
            points(r.aupr),
            percent(r.fpr95),
        ]
        for name, r in reports.items()
    ]
    if reports[deciding].auroc is None:
        return table([row[: 2 if reports[deciding].unknown_flagged is None else 3] for row in rows])
    return f"{table(rows)}\nFPR95: the known images flagged when 95% of the unknown ones are."


def _detector(e: DetectorEvaluation) -> list[str]:
    lines = []
    if "both" in e.frames:
        frames = [
            [f"  {_FRAMES[k]}", str(r.count), percent(r.flagged)] for k, r in e.frames.items()
        ]
        lines.append(table([["Frames with", "Count", "Called unfamiliar"], *frames]))
        if e.frame_auroc is not None:
            lines.append(f"AUROC, known frames against unknown-only ones: {points(e.frame_auroc)}.")
    if e.unknown_boxed:
        lines.append(
            f"{e.unknown_objects_boxed} of {e.unknown_objects} unknown objects got a box at the "
            f"cut-off of {e.min_confidence:g}: {_share(e.unknown_boxed)}."
        )
    if e.ap50:
        weakest = sorted(e.ap50, key=e.ap50.__getitem__)
        by_class = [f"{name} {e.ap50[name]:.3f}" for name in weakest[:_ROWS_SHOWN]]
        by_class += ["..."] * (len(weakest) > _ROWS_SHOWN)
        lines.append(
            f"On the known frames, mAP50 is {e.map50:.3f} ({', '.join(by_class)}), and mAP50-95 "
            f"{e.map50_95:.3f}.\nAt the cut-off of {e.min_confidence:g}, precision is "
            f"{percent(e.precision)} and recall {percent(e.recall)}. On those accepted, precision "
            f"is {_share(e.accuracy_accepted)}."
        )
    boxes = (
        f"Boxes with confidence {PAPER_CONFIDENCE:g} or more: {e.correct_boxes} correct, "
        f"{e.misclassified_boxes} misclassified ({e.boxes_on_unknown} of them on unknown objects)."
    )
    rates = (f"Caught at {rate(share)}" for share in FALSE_ALARM_RATES)
    rows = [["Box score", "AUROC", *rates, "AUROC, unknowns"]] + [
        [
            f"{name} (deciding)" if name == e.deciding_score else name,
            _ranged(points(report.auroc), report.auroc_interval),
            *map(percent, report.caught),
            points(report.unknown_auroc),
        ]
        for name, report in e.scores.items()
    ]
    key = "Caught at 5%: the misclassified boxes found by doubting 5% of the correct ones."
    return [
        "\n".join(lines),
        _scores("Frame score", e.frame_scores, e.deciding_score),
        boxes,
        f"{table(rows)}\n{key}" if e.scores else "",
    ]


def _some(rows: list[list[str]]) -> list[list[str]]:
    if len(rows) <= _ROWS_SHOWN + 1:
        return rows
    more = f"  {len(rows) - _ROWS_SHOWN} more in --json"
    return [*rows[:_ROWS_SHOWN], [more, *[""] * (len(rows[0]) - 1)]]


def _share(share: Share | None) -> str:
    return _ranged(percent(share.value), share.interval) if share else MISSING


def _ranged(figure: str, interval: Interval | None) -> str:
    return f"{figure} ({span(interval)})" if interval else figure
