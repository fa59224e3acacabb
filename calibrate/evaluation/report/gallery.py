"""The worst mistakes, as pictures."""

import base64
import io
import os
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from ood_edge.calibrate.evaluation.figure_text import counted, points
from ood_edge.calibrate.evaluation.report.markup import Content, label, section, tag
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.images import read_file
from ood_edge.runtime.results.pictures import Mark, draw_heat, draw_marks, open_picture

PICTURES_A_KIND = 6
_SIDE_PX = 336


def gallery(trial: ScoredSet) -> Element:
    known, accepted = trial.known, ~trial.review
    if trial.card.detector:
        flaw, badness = "wrong or missing boxes", trial.mistakes
        key = (
            "Left: the true boxes. Right: the model's, with its confidence; one that it doubts is "
            "dashed orange, with a question mark."
        )
    else:
        flaw, badness = "a wrong label", np.array(trial.confidences)
        key = "Left: the image. Right: where the model looked, from violet (a little) to yellow."
    kinds = [
        (
            "Unknown, but accepted",
            "The ones that looked most familiar. Nobody would have checked these.",
            ~known & accepted,
            -trial.score,
        ),
        (
            f"Known, accepted with {flaw}",
            "The ones with the most errors." if trial.card.detector else "The surest ones.",
            known & accepted & (trial.mistakes > 0),
            badness,
        ),
        (
            "Known, but called unfamiliar",
            "The ones that looked strangest. These only cost a person's time.",
            known & trial.unfamiliar,
            trial.score,
        ),
    ]
    folders = {os.path.abspath(os.path.dirname(image.sample.path)) for image in trial.images}
    try:  # Reports get passed around, so they name images by their last folders only.
        root = os.path.commonpath(list(folders))
    except ValueError:  # Several drives.
        root = None
    parts = [
        [
            tag("h3", f"{title}: {int(rows.sum()):,}"),
            tag("p.note", note),
            tag("div.cards", (_card(trial, i, root) for i in _worst(trial, rows, order))),
        ]
        for title, note, rows, order in kinds
        if rows.any()
    ]
    text = (
        f"The pictures cover different mix-ups, with at most one from a burst. {key} Check "
        "the labels too: a mistake may be in the test data."
    )
    return section("mistakes", "The worst mistakes", tag("p", text if parts else "None."), parts)


def _worst(trial: ScoredSet, among: np.ndarray, badness: np.ndarray) -> list[int]:
    """The worst of `among`, one a group. A mix-up repeats only if there is room to spare."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(-badness[rows], kind="stable")]
    ranked = rows[np.sort(np.unique(trial.groups[rows], return_index=True)[1])].tolist()
    firsts: dict[tuple[str, str], int] = {}
    for index in ranked:
        firsts.setdefault(_mix_up(trial, index), index)
        if len(firsts) == PICTURES_A_KIND:
            break
    chosen = set(list(dict.fromkeys([*firsts.values(), *ranked]))[:PICTURES_A_KIND])
    return [index for index in ranked if index in chosen]


def _mix_up(trial: ScoredSet, index: int) -> tuple[str, str]:
    """What the image is labelled as, and what the model said."""
    blank = "nothing" if trial.known[index] else "unknown"
    really, said = sorted(set(trial.images[index].sample.labels)), sorted(set(trial.guesses(index)))
    return ", ".join(really) or blank, ", ".join(said) or "nothing"


def _card(trial: ScoredSet, index: int, root: str | None) -> Element:
    sample = trial.images[index].sample
    try:
        pictures: Content = tag("div", (_embed(*pair) for pair in _pictures(trial, index)))
    except ImageError as error:  # It was moved since it was scored, which is no reason to stop.
        pictures = tag("p.note", f"No picture: {error}.")
    really, said = _mix_up(trial, index)
    detail = ""
    if trial.card.detector and trial.known[index]:
        right, objects = int(trial.right[index]), counted(int(trial.objects[index]), "object")
        wrong = counted(int(trial.answers[index]) - right, "wrong box", "wrong boxes")
        detail = f": {right} of {objects} found, {wrong}"
    elif trial.can_mislabel and not trial.card.detector:
        detail = f" ({points(trial.confidences[index], 0)}% sure)"
    name = os.path.relpath(sample.path, root) if root else os.path.basename(sample.path)
    caption: list[Content] = [
        *("Labelled ", tag("b", label(really)), ". It said ", tag("b", label(said)), f"{detail}."),
        tag("small", f"Score {trial.score[index]:.4g}, threshold {trial.threshold:.4g}"),
        tag("small", label(name)),
    ]
    return tag("figure", pictures, tag("figcaption", caption))


def _pictures(trial: ScoredSet, index: int) -> list[tuple[Image.Image, str]]:
    sample, preprocessing = trial.images[index].sample, trial.card.preprocessing
    data = read_file(sample.path)
    picture = open_picture(data, preprocessing, _SIDE_PX)
    if trial.card.detector:
        found = trial.emitted[index]
        doubts = (found.box_scores[trial.policy.score].astype(float) > trial.threshold).tolist()
        boxes = zip(found.xyxy, trial.guesses(index), found.confidences, doubts, strict=True)
        truths = [Mark(box.xyxy, box.label, "truth") for box in sample.boxes]
        return [
            (draw_marks(picture, truths), "The true boxes"),
            (draw_marks(picture, [Mark.of_box(*box) for box in boxes]), "The model's boxes"),
        ]
    seen = picture
    if sample.crop:
        seen = open_picture(data, preprocessing, _SIDE_PX, sample.crop)
        picture = draw_marks(picture, [Mark(sample.crop, sample.label, "truth")])
    return [(picture, "The image"), (draw_heat(seen, trial.heat[index]), "Where the model looked")]


def _embed(picture: Image.Image, text: str) -> Element:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=80)
    source = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return tag("img", src=source, alt=text)
