"""Evaluations as plain text."""

import textwrap
from collections.abc import Mapping

from ood_edge.calibrate import DetectorEvaluation, Evaluation
from ood_edge.calibrate.evaluation.box_figures import FALSE_ALARM_RATES
from ood_edge.calibrate.evaluation.breakdowns import (
    Breakdowns,
    KnownReport,
    ScoreReport,
    UnknownReport,
    least_caught_first,
    least_familiar_first,
)
from ood_edge.calibrate.evaluation.event_figures import EventReport
from ood_edge.calibrate.evaluation.event_text import event_rows
from ood_edge.calibrate.evaluation.figure_text import MISSING, guess, percent, points, rate, span
from ood_edge.calibrate.evaluation.metrics import Interval, Share
from ood_edge.calibrate.evaluation.summary import evaluation_ending, statements
from ood_edge.cli.text.endings import describe_ending
from ood_edge.cli.text.flaws import describe_flaws
from ood_edge.cli.text.tables import ROWS_SHOWN, some_rows, table
from ood_edge.runtime.printable import printable_copy

_FRAMES = {"known": "known objects, or none", "unknown": "unknown objects only", "both": "both"}


def describe_evaluation(evaluation: Evaluation | DetectorEvaluation) -> str:
    """A few plain sentences, and then the tables behind them."""
    evaluation, words = printable_copy(evaluation), evaluation.words
    opening = (
        f"In detail, for {evaluation.graph} on {evaluation.backend} at a {words.rate} of "
        f"{rate(evaluation.review_rate)}.\nRanges in brackets are 95% intervals."
    )
    parts = [describe_ending(evaluation_ending(evaluation)), opening, _details(evaluation)]
    if events := evaluation.shown_events:
        parts.append(_events(events))
    if evaluation.known:
        parts.append(_known(evaluation, evaluation.known))
    if evaluation.unknown:
        parts.append(_unknown(evaluation, evaluation.unknown))
    if evaluation.flaws:
        parts.append(describe_flaws(evaluation.flaws))
    parts += _labels(evaluation) if isinstance(evaluation, Evaluation) else _boxes(evaluation)
    return "\n\n".join(part for part in parts if part)


def _details(evaluation: Breakdowns) -> str:
    rows = []
    for one in statements(evaluation):
        lines = textwrap.wrap(" ".join([*one.details, one.warning]), 80)
        rows += [[one.title if number == 0 else "", line] for number, line in enumerate(lines)]
    return table(rows)


def _events(events: EventReport) -> str:
    rows = [[f"  {r.title}", _ranged(r.figure, r.interval), r.counts] for r in event_rows(events)]
    sorts = (
        f"{events.known:,} of known species, {events.empty:,} empty and {events.unknown:,} unknown"
    )
    return f"Events: {sorts}.\n{table(rows)}"


def _known(evaluation: Breakdowns, known: KnownReport) -> str:
    def row(name: str, report: KnownReport) -> list[str]:
        unfamiliar = _share(report.unfamiliar)
        if report.above_promise:
            unfamiliar += " above the rate"
        cells = [name, str(report.images), unfamiliar, str(report.sent_to_review)]
        return [*cells, percent(report.accuracy)] if words.has_labels else cells

    words = evaluation.words
    head = ["Known", "Images", "Called unfamiliar", "Sent to review", "Right"]
    if not words.has_labels:
        head = ["Good parts", "Images", "Called unfamiliar", "All false rejects"]
    rows = [head, row("all", known)]
    for title, parts in (("class", evaluation.by_class), ("site", evaluation.by_site)):
        if len(parts) > 1:
            names = least_familiar_first(parts)
            rows += some_rows([row(f"  {title} {name or '(none)'}", parts[name]) for name in names])
    if known.groups == known.images:
        return table(rows)
    return f"{table(rows)}\nCalled unfamiliar: each group counts once, as in the promise."


def _unknown(evaluation: Breakdowns, unknown: UnknownReport) -> str:
    def row(name: str, report: UnknownReport) -> list[str]:
        unfamiliar, sent = percent(report.unfamiliar), _share(report.review)
        missed = guess(report.taken_for) if has_labels else report.images - report.sent_to_review
        return [name, str(report.images), unfamiliar, sent, str(missed)]

    has_labels = evaluation.words.has_labels
    head = ["Unknown", "Images", "Called unfamiliar", "Sent to review", "If accepted, mostly as"]
    if not has_labels:
        head = ["Bad parts", "Images", "Called unfamiliar", "Stopped", "Escapes"]
    rows, parts = [head, row("all", unknown)], evaluation.by_unknown_class
    if any(parts):
        names = least_caught_first(parts)
        rows += some_rows([row(f"  {name or '(no label)'}", parts[name]) for name in names])
    return table(rows)


def _labels(evaluation: Evaluation) -> list[str]:
    scores = _scores("Score", evaluation.scores, evaluation)
    if not evaluation.words.has_labels:
        return [scores]
    overall = Share(evaluation.accuracy, evaluation.accuracy_interval)
    accuracy = (
        f"Accuracy on the known images: {_share(overall)}; "
        f"on those accepted: {_share(evaluation.accuracy_accepted)}."
    )
    return [accuracy, scores]


def _scores(title: str, reports: Mapping[str, ScoreReport], evaluation: Breakdowns) -> str:
    deciding, words = evaluation.deciding_score, evaluation.words
    flagged = [f"{side.capitalize()} flagged" for side in (words.known, words.unknown)]
    rows = [[title, *flagged, "AUROC", "AUPR", "FPR95"]] + [
        [
            f"{name} (deciding)" if name == deciding else name,
            percent(report.known_flagged),
            _ranged(percent(report.unknown_flagged), report.unknown_flagged_interval),
            _ranged(points(report.auroc), report.auroc_interval),
            points(report.aupr),
            percent(report.fpr95),
        ]
        for name, report in reports.items()
    ]
    if reports[deciding].auroc is None:
        columns = 2 if reports[deciding].unknown_flagged is None else 3
        return table([row[:columns] for row in rows])
    key = f"the {words.known} {words.image}s flagged when 95% of the {words.unknown} ones are"
    return f"{table(rows)}\nFPR95: {key}."


def _boxes(evaluation: DetectorEvaluation) -> list[str]:
    lines, cut_off = [], f"the cut-off of {evaluation.min_confidence:g}"
    if "both" in evaluation.frames:
        rows = [["Frames with", "Count", "Called unfamiliar"]]
        for content, report in evaluation.frames.items():
            rows.append([f"  {_FRAMES[content]}", str(report.count), percent(report.flagged)])
        lines.append(table(rows))
        if (auroc := evaluation.frame_auroc) is not None:
            lines.append(f"AUROC, known frames against unknown-only ones: {points(auroc)}.")
    if evaluation.unknown_boxed:
        lines.append(
            f"{evaluation.unknown_objects_boxed} of {evaluation.unknown_objects} unknown objects "
            f"got a box at {cut_off}: {_share(evaluation.unknown_boxed)}."
        )
    if ap50 := evaluation.ap50:
        weakest = sorted(ap50, key=lambda name: ap50[name])
        by_class = [f"{name} {ap50[name]:.3f}" for name in weakest[:ROWS_SHOWN]]
        if len(weakest) > ROWS_SHOWN:
            by_class.append("...")
        lines.append(
            f"On the known frames, mAP50 is {evaluation.map50:.3f} ({', '.join(by_class)}), "
            f"and mAP50-95 {evaluation.map50_95:.3f}.\nAt {cut_off}, precision is "
            f"{percent(evaluation.precision)} and recall {percent(evaluation.recall)}. "
            f"On those accepted, precision is {_share(evaluation.accuracy_accepted)}."
        )
    frame_scores = _scores("Frame score", evaluation.frame_scores, evaluation)
    return ["\n".join(lines), frame_scores, _box_scores(evaluation)]


def _box_scores(evaluation: DetectorEvaluation) -> str:
    counts = (
        f"Boxes with confidence {evaluation.compared_confidence:g} or more: "
        f"{evaluation.correct_boxes} correct, {evaluation.misclassified_boxes} misclassified "
        f"({evaluation.boxes_on_unknown} of them on unknown objects)."
    )
    if not evaluation.scores:
        return counts
    rates = (f"Caught at {rate(share)}" for share in FALSE_ALARM_RATES)
    rows = [["Box score", "AUROC", *rates, "AUROC, unknowns"]]
    for name, report in evaluation.scores.items():
        title = f"{name} (deciding)" if name == evaluation.deciding_score else name
        auroc = _ranged(points(report.auroc), report.auroc_interval)
        rows.append([title, auroc, *map(percent, report.caught), points(report.unknown_auroc)])
    key = "Caught at 5%: the misclassified boxes found by doubting 5% of the correct ones."
    return f"{counts}\n\n{table(rows)}\n{key}"


def _share(share: Share | None) -> str:
    return _ranged(percent(share.value), share.interval) if share else MISSING


def _ranged(figure: str, interval: Interval | None) -> str:
    return f"{figure} ({span(interval)})" if interval else figure
