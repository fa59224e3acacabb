"""The top of the page: what happened, in words that need no statistics."""

from xml.etree.ElementTree import Element

import numpy as np

from ood_edge.calibrate.classifier_evaluation import Evaluation
from ood_edge.calibrate.detector_evaluation import DetectorEvaluation
from ood_edge.calibrate.figures import counted, rate, rounded
from ood_edge.calibrate.findings import Findings, KnownReport
from ood_edge.calibrate.metrics import Share
from ood_edge.calibrate.report.markup import Content, label, section, tag
from ood_edge.calibrate.trial import Trial

_CLASSES_NAMED = 8


def summary(trial: Trial, found: Evaluation | DetectorEvaluation) -> Element:
    cautions = tag("ul", (tag("li", caution) for caution in found.cautions))
    return tag(
        "section",
        tag("p.lead", _introduction(trial, found)),
        tag("aside", tag("b", "Read these figures with care"), cautions)
        if found.cautions
        else None,
        _unknown(trial, found),
        _known(trial, found.known) if found.known else None,
        _labels(trial, found) if isinstance(found, Evaluation) else _boxes(found),
        tag(
            "p.note",
            "“Likely” ranges show how far a figure could move on other images like these. "
            "Another camera, season or kind of unknown can move it further.",
        ),
        id="summary",
    )


def outcomes(trial: Trial) -> Element:
    """One bar for the known images and one for the unknown, split by what became of them."""
    known, accepted, flawed = trial.known, ~trial.review, trial.mistakes > 0
    doubts = "crowded or damaged" if trial.card.detector else "unsure of the label, or damaged"
    reviews = [
        ("review", "sent to a person as unfamiliar", trial.unfamiliar),
        ("unsure", f"sent to a person: {doubts}", trial.review & ~trial.unfamiliar),
    ]
    right, wrong = (
        ("every box right", "a wrong or missing box")
        if trial.card.detector
        else ("the right label", "a wrong label")
    )
    on_known = [
        ("right", f"accepted with {right}", accepted & ~flawed),
        *reviews,
        ("wrong", f"accepted with {wrong}", accepted & flawed),
    ]
    on_unknown = [*reviews, ("wrong", "accepted, so nobody would see them", accepted)]
    return section(
        "outcomes",
        "Where the images went",
        _bar("known", known, on_known),
        _bar("unknown", ~known, on_unknown),
    )


def _bar(name: str, side: np.ndarray, parts: list[tuple[str, str, np.ndarray]]) -> Content:
    counts = [(style, text, int(rows[side].sum())) for style, text, rows in parts]
    counts = [part for part in counts if part[2]]
    if not counts:
        return None
    pieces = (tag(f"i.{style}", style=f"flex-grow:{count}") for style, _, count in counts)
    key = (
        tag("li", tag(f"i.{style}"), tag("b", f"{count:,}"), f" {text}")
        for style, text, count in counts
    )
    title = tag("h3", counted(int(side.sum()), f"{name} image"))
    return tag("figure", title, tag("div.bar", pieces), tag("ul.key", key))


def _introduction(trial: Trial, found: Findings) -> Content:
    classes = trial.card.classes
    things: list[Content] = [counted(len(classes), "kind"), " of thing"]
    if len(classes) <= _CLASSES_NAMED:
        things += [" (", ([", " * bool(i), label(name)] for i, name in enumerate(classes)), ")"]
    job = "find and box" if trial.card.detector else "recognise"
    tested: list[Content] = [
        f"It was tested on {found.known_images:,} ",
        tag("b", "known"),
        " images, of what it was taught",
    ]
    if found.unknown:
        tested += [
            f", and {found.unknown_images:,} ",
            tag("b", "unknown"),
            " ones, of other things",
        ]
    cropped = any(image.sample.crop for image in trial.images)
    return [
        *(f"This model was taught to {job} ", things, ". When it doubts an image it sends it to "),
        "a person for review. Otherwise the image is accepted, and nobody checks it. ",
        tested,
        ". Each image here is one object, cut out of its frame." if cropped else ".",
    ]


def _unknown(trial: Trial, found: Findings) -> Element:
    if not found.unknown:
        return _finding(
            "?",
            "Nothing unknown was tested.",
            "So this page cannot say how many new things the model would catch. To find out, add ",
            tag("code", "--unknown"),
            " with images of things that it was never taught.",
        )
    review = found.unknown.review
    missed = int((~trial.known & ~trial.review).sum())
    rest: list[Content] = [
        f"It let {missed:,} of {found.unknown_images:,} through unchecked."
        if missed
        else "It let none through."
    ]
    named = {name: report for name, report in found.by_unknown_class.items() if name}
    if missed and len(named) > 1:
        hardest = min(named, key=lambda name: named[name].review.interval[1])
        caught = rounded(named[hardest].review.value)
        rest += [" Its clearest weak spot is ", label(hardest), f", with {caught} caught."]
    claim = "of the unknown images were caught and sent to a person."
    return _finding(review, claim, rest)


def _known(trial: Trial, known: KnownReport) -> Element:
    promised, observed = trial.policy.review_rate, known.unfamiliar
    if known.above_promise:
        verdict: Content = [
            tag("strong", f"That is clearly more than the {rate(promised)} it was set to. "),
            "Calibrate it again, on more images like these.",
        ]
    elif observed.value > promised:
        verdict = f"It was set to {rate(promised)} at most; a gap of this size can be chance."
    else:
        verdict = f"That is within the {rate(promised)} it was set to."
    total = f" In all, {known.sent_to_review:,} of {known.images:,} went to a person"
    unsure = int((trial.known & trial.doubted & ~trial.unfamiliar).sum())
    verdict = [verdict, total, f", {unsure:,} of them over other doubts." if unsure else "."]
    if rounded(float(trial.unfamiliar[trial.known].mean())) != rounded(observed.value):
        verdict = [verdict, " The share counts each burst or event once."]
    return _finding(observed, "of the known images were wrongly called unfamiliar.", verdict)


def _labels(trial: Trial, found: Evaluation) -> Content:
    if len(trial.card.classes) == 1:
        return None
    unchecked = f"With no review at all, {rounded(found.accuracy)} would have been right."
    if not found.accuracy_accepted:
        return _finding("0", "known images were accepted.", unchecked)
    claim = "of the known images that it accepted had the right label."
    return _finding(found.accuracy_accepted, claim, unchecked)


def _boxes(found: DetectorEvaluation) -> Content:
    parts = []
    if found.ap50:
        claim = "of the objects in the known images were found and rightly named."
        rest = f"Of the boxes that it drew there, {rounded(found.precision)} were right"
        if found.accuracy_accepted:
            rest += f", and {rounded(found.accuracy_accepted.value)} in the images that it accepted"
        parts.append(_finding(rounded(found.recall), claim, f"{rest}."))
    if found.unknown_boxed:
        rest = "An image can be caught without one, but the person then has to find the object."
        parts.append(_finding(found.unknown_boxed, "of the unknown objects got a box.", rest))
    return parts


def _finding(figure: Share | str, claim: str, *rest: Content) -> Element:
    likely = None
    if isinstance(figure, Share):
        low, high = map(rounded, figure.interval)
        figure, likely = rounded(figure.value), tag("small", f"Likely {low} to {high}")
    return tag(
        "div.finding", tag("div.figure", figure, " ", likely), tag("p", tag("b", claim), " ", rest)
    )
