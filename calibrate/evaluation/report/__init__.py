"""`evaluate --report`: one HTML page, with no script and nothing to fetch."""

from datetime import date
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from ood_edge.calibrate.evaluation.classifier import Evaluation
from ood_edge.calibrate.evaluation.detector import DetectorEvaluation
from ood_edge.calibrate.evaluation.figure_text import counted
from ood_edge.calibrate.evaluation.report import reviews, scores
from ood_edge.calibrate.evaluation.report.confusion import confusion
from ood_edge.calibrate.evaluation.report.gallery import gallery
from ood_edge.calibrate.evaluation.report.markup import glossary, label, section, tag
from ood_edge.calibrate.evaluation.report.summary import outcomes, summary
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(trial: ScoredSet, found: Evaluation | DetectorEvaluation, path: Path) -> None:
    reports = found.scores if isinstance(found, Evaluation) else found.frame_scores
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"Test report: {trial.bundle_name}"),
        tag("link", rel="icon", href="data:,"),
        tag("style", files(__name__).joinpath("report.css").read_text(encoding="utf-8")),
    )
    body = tag(
        "main",
        tag("p.note", "ood-edge test report · ", label(trial.bundle_name), f" · {date.today()}"),
        tag("h1", "How far can you trust this model?"),
        summary(trial, found),
        outcomes(trial),
        scores.deciding(trial, reports),
        reviews.unknowns(found),
        reviews.promise(trial, found),
        reviews.trade_off(trial, found),
        confusion(trial, found),
        gallery(trial),
        scores.every_score(trial, reports),
        scores.boxes(trial, found) if isinstance(found, DetectorEvaluation) else None,
        _method(trial),
    )
    page = tostring(tag("html", head, tag("body", body), lang="en"), "unicode", method="html")
    path.write_text(f"<!doctype html>\n{page}\n", encoding="utf-8", errors="backslashreplace")


def _method(trial: ScoredSet) -> Element:
    card, groups = trial.card, int(trial.groups.max()) + 1
    grouping = (
        "Images of one burst, event or part are near copies, so they form a group and count as "
        "one piece of evidence. "
        if groups < len(trial.images)
        else "Each image is a group of its own here. If some are near copies from one burst, the "
        "ranges are too narrow: give the test data a group column. "
    )
    facts = {
        "Model": f"A {card.kind} on {card.backbone}, bundle {trial.bundle_id}",
        "Run as": f"{trial.graph} on {trial.backend}",
        "Threshold": f"{trial.threshold:.4g} on the {trial.policy.score} score, from "
        f"{counted(trial.calibration_groups, 'calibration group')}",
        "Test": f"{counted(len(trial.images), 'image')} in {counted(groups, 'group')}. None is an "
        "exact copy of a training image.",
        "Ranges": f"95% intervals, from resampling groups. {grouping}The ranges do not cover "
        "the luck of training or calibration.",
    }
    return section("method", "How this was measured", glossary(facts))
