"""The scores: how the deciding one sorts the images, and all of them side by side."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from ood_edge.calibrate.box_metrics import PAPER_CONFIDENCE
from ood_edge.calibrate.evaluation.breakdowns import ScoreReport
from ood_edge.calibrate.evaluation.detector import (
    DOUBTED_SHARE,
    FALSE_ALARM_RATES,
    DetectorEvaluation,
)
from ood_edge.calibrate.evaluation.figure_text import percent, points, rate, rounded
from ood_edge.calibrate.evaluation.metrics import Separation
from ood_edge.calibrate.evaluation.report import charts
from ood_edge.calibrate.evaluation.report.markup import (
    Content,
    estimate,
    glossary,
    label,
    long_table,
    section,
    table,
    tag,
)
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_SEPARATION = ("AUROC", "AUPR", "FPR95")


def deciding(trial: ScoredSet, reports: Mapping[str, ScoreReport]) -> Element:
    name = trial.policy.score
    auroc, plotted = reports[name].auroc, (name, trial.score, trial.known, trial.threshold)
    overlap = " Where the two rows overlap, no threshold can tell them apart."
    figures = [
        tag(
            "figure",
            charts.histogram(*plotted),
            tag("figcaption", "Taller bars hold more images.", None if auroc is None else overlap),
        )
    ]
    if auroc is not None:
        caption = (
            "Every possible threshold (the ROC curve); the top left corner is best. Pick one "
            f"unknown and one known image at random: {rounded(auroc)} of the time, the unknown "
            "one scores higher. That figure is called AUROC."
        )
        figures.append(tag("figure", charts.roc(*plotted), tag("figcaption", caption)))
    return section(
        "threshold",
        "How does it decide?",
        tag(
            "p",
            "The model scores how strange each image looks. Past the threshold, the image is "
            "called unfamiliar and goes to a person. The threshold was set before this test, "
            "from other known images.",
        ),
        tag("div.pair", figures),
    )


def every_score(trial: ScoredSet, reports: Mapping[str, ScoreReport]) -> Element:
    both = reports[trial.policy.score].auroc is not None
    head = ["Score", "Known flagged", "Unknown flagged", *_SEPARATION]
    rows = [
        [
            _name(trial, name),
            estimate(report.known_flagged, report.known_flagged_interval),
            estimate(report.unknown_flagged, report.unknown_flagged_interval),
            *_separation(report),
        ]
        for name, report in reports.items()
    ]
    columns = len(head) if both else 2 if trial.known.all() else 3
    figures = []
    for name, values in trial.scores.items():
        plotted = name, values, trial.known, trial.thresholds[name]
        pair = [charts.histogram(*plotted), charts.roc(*plotted) if both else None]
        if name != trial.policy.score:
            figures.append(tag("figure", tag("h3", name), tag("div.pair", pair)))
    terms = {
        "Flagged": "Past the threshold that the score would get at a review rate of "
        f"{rate(trial.policy.review_rate)}. Each image counts once.",
        "AUROC": "How often an unknown image scores above a known one. 50 is guessing; "
        "100 is best.",
        "AUPR": "The share of flagged images that are really unknown, averaged over thresholds. "
        f"Guessing would get {points(float((~trial.known).mean()))} here; 100 is best.",
        "FPR95": "The share of known images flagged when the threshold is lowered to catch 95% of "
        "the unknown ones; 0 is best. Some papers swap the two sides.",
    }
    return section(
        "scores",
        "For specialists: every score",
        tag(
            "p",
            "The model computes several scores, and one decides. Under each figure is its likely "
            "range.",
            " An image takes the higher of its own score and that of its strangest box."
            if trial.card.detector
            else None,
            " If you switch to the winner, test it again on new images: some of its lead is luck."
            if both
            else None,
        ),
        table(head[:columns], (row[:columns] for row in rows)),
        glossary(terms if both else {"Flagged": terms["Flagged"]}),
        tag("details", tag("summary", "Charts of the other scores"), figures),
    )


def boxes(trial: ScoredSet, found: DetectorEvaluation) -> Element:
    parts: list[Content] = []
    if found.ap50:
        weakest = sorted(found.ap50, key=found.ap50.__getitem__)
        text = (
            f"On the known images, mAP50 is {found.map50:.3f} and mAP50-95 is "
            f"{found.map50_95:.3f}, as COCO computes them; 1 is best. At the confidence cut-off "
            f"of {found.min_confidence:g}, precision is {percent(found.precision)} and recall "
            f"{percent(found.recall)}."
        )
        rows: list[list[Content]] = [[label(name), f"{found.ap50[name]:.3f}"] for name in weakest]
        parts += [tag("p", text), tag("div.pair", tag("div", long_table(["Class", "AP50"], rows)))]
    text = (
        f"Of the boxes on objects, with a confidence of {PAPER_CONFIDENCE:g} or more, "
        f"{found.correct_boxes:,} are correct and {found.misclassified_boxes:,} misclassified, "
        f"{found.boxes_on_unknown:,} of those on unknown objects."
    )
    if not found.scores:
        text += " Box scores can be compared only where there are some of each."
        return section("boxes", "For specialists: boxes", parts, tag("p", text))
    before = found.correct_boxes / (found.correct_boxes + found.misclassified_boxes)
    rates = " / ".join(f"{100 * share:g}" for share in FALSE_ALARM_RATES)
    head = ["Box score", *_SEPARATION, f"Caught at {rates}%", "AUROC, unknowns", "Precision"]
    scored = (
        [
            _name(trial, name),
            *_separation(report),
            " / ".join(points(share, 0) for share in report.caught),
            points(report.unknown_auroc),
            f"{points(report.precision_kept)} / {points(report.precision_doubted)}",
        ]
        for name, report in found.scores.items()
    )
    terms = {
        "Caught": "Misclassified boxes found by doubting that share of the correct ones.",
        "Precision": f"With the strangest {rate(DOUBTED_SHARE)} of the boxes set aside: the share "
        f"of the rest that are correct ({points(before)} before), and of those set aside that are "
        "misclassified.",
    }
    text += " The table shows how well each score tells misclassified boxes from correct ones."
    parts += [tag("p", text), table(head, scored), glossary(terms)]
    return section("boxes", "For specialists: boxes", parts)


def _name(trial: ScoredSet, score: str) -> Content:
    if score == trial.policy.score:
        return [tag("b", score), tag("small", "decides")]
    reason = trial.card.unusable_scores.get(score)
    return [score, tag("small", "cannot decide", title=reason) if reason else None]


def _separation(report: Separation) -> list[Content]:
    return [
        estimate(report.auroc, report.auroc_interval, unit=False),
        estimate(report.aupr, report.aupr_interval, unit=False),
        estimate(report.fpr95, report.fpr95_interval),
    ]
