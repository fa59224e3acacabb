"""The top of the page: what happened, in words that need no statistics."""

from xml.etree.ElementTree import Element

import numpy as np

from ood_edge.calibrate.evaluation.breakdowns import Breakdowns, KnownReport
from ood_edge.calibrate.evaluation.classifier import Evaluation
from ood_edge.calibrate.evaluation.detector import DetectorEvaluation
from ood_edge.calibrate.evaluation.figure_text import counted, rate, rounded
from ood_edge.calibrate.evaluation.metrics import Share
from ood_edge.calibrate.evaluation.report.markup import Content, label, section, tag
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

_CLASSES_NAMED = 8


def summary(trial: ScoredSet, found: Evaluation | DetectorEvaluation) -> Element:
    cautions = tag("ul", (tag("li", caution) for caution in found.cautions))
    return tag(
        "section",
        tag("p.lead", _introduction(trial, found)),
        tag("aside", tag("b", "Read these figures with care"), cautions)
        if found.cautions
        else None,
        _unknown(trial, found),
        _known(trial, found.known, found.by_site) if found.known else None,
        _labels(trial, found) if isinstance(found, Evaluation) else _boxes(trial, found),
        tag(
            "p.note",
            "“Likely” ranges show how far a figure could move on other images like these. "
            "Another camera, season or kind of unknown can move it further.",
        ),
        id="summary",
    )


def outcomes(trial: ScoredSet) -> Element:
    """One bar for the known images and one for the unknown, split by what became of them."""
    known, accepted, flawed = trial.known, ~trial.review, trial.mistakes > 0
    doubts = "crowded or damaged" if trial.card.detector else "unsure, or a damaged file"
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


def _introduction(trial: ScoredSet, found: Breakdowns) -> Content:
    classes = trial.card.classes
    things: list[Content] = [counted(len(classes), "kind"), " of thing"]
    if len(classes) <= _CLASSES_NAMED:
        things += [" (", ([", " * bool(i), label(name)] for i, name in enumerate(classes)), ")"]
    job = "find and box" if trial.card.detector else "recognise"
    tested: list[Content] = [
        f"The model was tested on {found.known_images:,} ",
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
        *(f"This model was taught to {job} ", things, ". "),
        "When an image looks unfamiliar, or there is another doubt, it goes to a person for "
        "review. Any other image is accepted, and nobody checks it. ",
        tested,
        ". Each image here is one object, cut out of its frame." if cropped else ".",
    ]


def _unknown(trial: ScoredSet, found: Breakdowns) -> Element:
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
        if named[hardest].review.interval[1] < review.value:
            caught = rounded(named[hardest].review.value)
            rest += [" Its clearest weak spot is ", label(hardest), f", with {caught} caught."]
    claim = "of the unknown images were caught and sent to a person."
    return _finding(review, claim, rest)


def _known(trial: ScoredSet, known: KnownReport, sites: dict[str, KnownReport]) -> Element:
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
    if above := [name for name in sites if name and sites[name].above_promise and len(sites) > 1]:
        worst = max(above, key=lambda name: sites[name].unfamiliar.interval[0])
        there = f", at {rounded(sites[worst].unfamiliar.value)}."
        verdict = [verdict, " The site that stands out is ", label(worst), there]
    return _finding(observed, "of the known images were wrongly called unfamiliar.", verdict)


def _labels(trial: ScoredSet, found: Evaluation) -> Content:
    if not trial.can_mislabel:
        return None
    unchecked = f"With no review at all, {rounded(found.accuracy)} would have been right."
    if not found.accuracy_accepted:
        return _finding("0", "known images were accepted.", unchecked)
    claim = "of the known images that it accepted had the right label."
    return _finding(found.accuracy_accepted, claim, unchecked)


def _boxes(trial: ScoredSet, found: DetectorEvaluation) -> Content:
    parts = []
    if found.recall_interval:
        claim = "of the objects in the known images were found and rightly named."
        rest = "It drew no box there."
        if found.precision_interval:
            rest = f"Of the boxes that it drew there, {rounded(found.precision)} were right."
        if unseen := int((trial.known & ~trial.review & _unseen(trial)).sum()):
            rest += f" It saw nothing at all in {counted(unseen, 'accepted image')} with objects."
        parts.append(_finding(Share(found.recall, found.recall_interval), claim, rest))
    if found.unknown_boxed:
        rest = "An image can be caught without one, but the person then has to find the object."
        parts.append(_finding(found.unknown_boxed, "of the unknown objects got a box.", rest))
    return parts


def _unseen(trial: ScoredSet) -> np.ndarray:
    """A detector's frames that hold objects and got no box."""
    return np.array([not len(found.labels) for found in trial.emitted]) & (trial.objects > 0)


def _finding(figure: Share | str, claim: str, *rest: Content) -> Element:
    likely = None
    if isinstance(figure, Share):
        low, high = (rounded(end, figure.value) for end in figure.interval)
        figure, likely = rounded(figure.value), tag("small", f"Likely {low} to {high}")
    return tag(
        "div.finding", tag("div.figure", figure, " ", likely), tag("p", tag("b", claim), " ", rest)
    )
