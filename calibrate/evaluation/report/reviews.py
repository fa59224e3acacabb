"""Who goes to review: the unknowns caught, the promise, and what another rate would do."""

from itertools import compress
from xml.etree.ElementTree import Element

import numpy as np

from ood_edge.calibrate.evaluation.breakdowns import Breakdowns, KnownReport
from ood_edge.calibrate.evaluation.figure_text import counted, guess, percent, rate
from ood_edge.calibrate.evaluation.report import charts
from ood_edge.calibrate.evaluation.report.markup import (
    Content,
    estimate,
    label,
    long_table,
    section,
    table,
    tag,
)
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_RANGES = (
    "Under each figure is its likely range. A group is one burst, event or part: the fewer groups, "
    "the wider the range."
)


def unknowns(found: Breakdowns) -> Element | None:
    if not found.by_unknown_class.keys() - {""}:
        return None
    rows = [
        [
            label(name or "(no label)"),
            _size(report.images, report.groups),
            estimate(report.review.value, report.review.interval),
            charts.range_bar(report.review, 1),
            label(guess(report.taken_for)),
        ]
        for name, report in sorted(found.by_unknown_class.items(), key=lambda p: p[1].review.value)
    ]
    return section(
        "unknowns",
        "Which unknowns slip through?",
        tag("p", "The hardest come first. Look-alikes of a known class are the usual trouble."),
        long_table(["Unknown", "Images", "Caught", "", "If missed, mostly called"], rows),
        tag("p.note", _RANGES),
    )


def promise(trial: ScoredSet, found: Breakdowns) -> Element | None:
    if not found.known:
        return None
    right = "Boxes right" if trial.card.detector else "Labels right"
    columns = 6 if trial.can_mislabel else 5
    no_class = "(no object)" if trial.card.detector else "(no label)"
    reports = [found.known, *found.by_class.values(), *found.by_site.values()]
    reach = min(1.0, max(2 * found.review_rate, *(r.unfamiliar.interval[1] for r in reports)))

    def row(name: Content, report: KnownReport) -> list[Content]:
        return [
            [
                name,
                tag("small", tag("strong", "▲ clearly above")) if report.above_promise else None,
            ],
            _size(report.images, report.groups),
            estimate(report.unfamiliar.value, report.unfamiliar.interval),
            charts.range_bar(report.unfamiliar, reach, found.review_rate),
            f"{report.sent_to_review:,}",
            percent(report.accuracy),
        ][:columns]

    def breakdown(title: str, parts: dict[str, KnownReport], unnamed: str) -> Content:
        assert found.known
        worst = sorted(
            parts, key=lambda n: (not parts[n].above_promise, -parts[n].unfamiliar.value)
        )
        rows = [row(label(name or unnamed), parts[name]) for name in worst if len(parts) > 1]
        head = [title, "Images", "Called unfamiliar", "", "Sent to review", right][:columns]
        return long_table(head, [row(tag("b", "All known"), found.known), *rows])

    return section(
        "promise",
        "Does it keep its promise?",
        tag(
            "p",
            f"Calibration promised that, on average, at most {rate(found.review_rate)} of known "
            "images are called unfamiliar, on the cameras and in the conditions that it was "
            "calibrated on. The promise covers all classes together, so a rare or varied class "
            "can be above it, and so can a new site. Each group of images counts once here, "
            "as it does in the promise.",
        ),
        breakdown("Class", found.by_class, no_class),
        breakdown("Site", found.by_site, "(no site)") if len(found.by_site) > 1 else None,
        tag("p.note", _RANGES, tag("span.wide", " The dashed line is the promise.")),
    )


def trade_off(trial: ScoredSet, found: Breakdowns) -> Element | None:
    if not found.known:
        return None
    sets = [
        (trial.known, found.accuracy_accepted, "line.known", "known images only"),
        (
            np.ones_like(trial.known),
            found.accuracy_accepted_with_unknown,
            "line.unknown",
            f"with the {found.unknown_images:,} unknown ones too",
        ),
    ][: 2 if found.unknown else 1]
    sent = found.known.sent_to_review / found.known.images
    curves = [
        (accuracy_curve(trial, among), (sent, now.value) if now else None)
        for among, now, _, _ in sets
    ]
    chart, answers = None, "boxes" if trial.card.detector else "labels"
    if (trial.can_mislabel or found.unknown) and all(len(xs) for (xs, _), _ in curves):
        key = (tag("li", tag(f"i.{style}"), text) for _, _, style, text in sets)
        chart = tag("figure", charts.accuracy_curves(curves, answers), tag("ul.key", key))
    shown = [True, True, found.unknown is not None, trial.can_mislabel]
    rows: list[list[Content]] = [
        ["Review rate", "Known sent to review", "Unknown caught", "Accuracy, known accepted"]
    ]
    rows += [
        [
            [
                rate(s.review_rate),
                tag("b", "\N{NO-BREAK SPACE}(now)") if s.review_rate == found.review_rate else None,
            ],
            *map(percent, (s.known_review, s.unknown_review, s.accuracy_accepted)),
        ]
        for s in found.settings
    ]
    head, *body = (list(compress(cells, shown)) for cells in rows)
    return section(
        "trade-off",
        "What would more reviewing buy?",
        tag(
            "p",
            "A higher review rate catches more, and costs a person more time. To change it, run ",
            tag("code", "ood-edge calibrate"),
            " again with another ",
            tag("code", "--review-rate"),
            ". That needs no new training.",
            " The dashed curve depends on the mix: where unknowns are rarer than in this test, it "
            "lies nearer the solid one."
            if chart is not None and found.unknown
            else None,
        ),
        tag("div.pair", chart, table(head, body)),
    )


def accuracy_curve(trial: ScoredSet, among: np.ndarray) -> charts.Curve:
    """As the threshold falls: known images sent to review, and accuracy on the rest of `among`."""
    order = np.argsort(trial.score, kind="stable")
    ends = np.flatnonzero(np.diff(trial.score[order], append=np.inf))[::-1]
    known, right, answers = (
        (column * (among & ~trial.doubted))[order].cumsum()[ends]
        for column in (trial.known, trial.right, trial.answers)
    )
    left = answers > 0
    return 1 - known[left] / trial.known.sum(), right[left] / answers[left]


def _size(images: int, groups: int) -> Content:
    return [f"{images:,}", tag("small", counted(groups, "group")) if groups < images else None]
