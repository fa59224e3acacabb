"""The worst mistakes, and the flaws that were found, as pictures."""

import base64
import io
import os
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ood_edge.calibrate.conversion.people import KEEP_PEOPLE, People, blur
from ood_edge.calibrate.evaluation.scored_flaws import bounds_of, read_masks
from ood_edge.calibrate.evaluation.scored_set import ScoredSet
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.images import read_file
from ood_edge.runtime.media.regions import WHOLE, Region
from ood_edge.runtime.predictors.prediction import with_labels
from ood_edge.runtime.results.appearance import unpack_flaw_levels
from ood_edge.runtime.results.drawing import Mark, draw_flaw_map, draw_heat, draw_marks, draw_mask
from ood_edge.runtime.results.pictures import flaw_marks, open_picture, region_marks
from ood_edge.runtime.results.reasons import Evidence, review_reasons

PICTURES_A_KIND = 6
_SIDE_PX = 336


@dataclass(frozen=True)
class Card:
    index: int
    really: str
    said: str
    file: str
    pictures: dict[str, str]
    """What each shows, and its JPEG in base64."""
    problem: str
    """Why there are no pictures."""


@dataclass(frozen=True)
class Gallery:
    count: int
    cards: list[Card]
    """The worst few."""


def choose_galleries(scored: ScoredSet, people: People = KEEP_PEOPLE) -> dict[str, Gallery]:
    known, accepted = scored.known, ~scored.review
    if scored.boxes:
        how_wrong = scored.labels_given + scored.labels_wanted - 2 * scored.labels_right
    else:
        how_wrong = np.array([one.confidence for one in scored.evidence])
    folders = {os.path.abspath(os.path.dirname(image.sample.path)) for image in scored.images}
    try:  # Reports get passed around, so they name images by their last folders only.
        root = os.path.commonpath(list(folders))
    except ValueError:  # Several drives.
        root = None

    private = _with_people(scored, people) & (people.action != "keep")

    def gallery(among: np.ndarray, badness: np.ndarray) -> Gallery:
        shown = _worst(scored, among & ~private if people.action == "omit" else among, badness)
        cards = [_card(scored, index, root, bool(private[index])) for index in shown]
        return Gallery(int(among.sum()), cards)

    mapped = np.full(len(known), bool(scored.mapped))
    aims = [image.aim for image in scored.mapped] or [None] * len(known)
    astray = np.array([aim is not None and not aim.tight for aim in aims])
    stopped = mapped & ~known & scored.review
    return {
        "stopped": gallery(stopped & ~astray, -scored.score),
        "astray": gallery(stopped & astray, -np.array([aim.iou if aim else 0 for aim in aims])),
        "unknown": gallery(~known & accepted, -scored.score),
        "wrong": gallery(known & accepted & scored.is_wrong, how_wrong),
        "unfamiliar": gallery(known & scored.unfamiliar, scored.score),
    }


def _with_people(scored: ScoredSet, people: People) -> np.ndarray:
    """The images of each group in which the labels or the model have someone."""
    named = [
        people.are_among([*image.sample.labels, *scored.said(index)])
        or people.are_among(label.best.label for label in scored.predictions[index].box_labels)
        for index, image in enumerate(scored.images)
    ]
    return np.isin(scored.groups, scored.groups[named])


def _worst(scored: ScoredSet, among: np.ndarray, badness: np.ndarray) -> list[int]:
    """The worst of `among`, one a group. A mix-up repeats only if there is room to spare."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(-badness[rows], kind="stable")]
    ranked = rows[np.sort(np.unique(scored.groups[rows], return_index=True)[1])].tolist()
    firsts: dict[tuple[str, str], int] = {}
    for index in ranked:
        firsts.setdefault(_mix_up(scored, index), index)
        if len(firsts) == PICTURES_A_KIND:
            break
    chosen = set(list(dict.fromkeys([*firsts.values(), *ranked]))[:PICTURES_A_KIND])
    return [index for index in ranked if index in chosen]


def _mix_up(scored: ScoredSet, index: int) -> tuple[str, str]:
    """What the image is labelled as, and what the model said."""
    blank = "nothing" if scored.known[index] else "unknown"
    really, said = sorted(set(scored.images[index].sample.labels)), sorted(set(scored.said(index)))
    return ", ".join(really) or blank, ", ".join(said) or "nothing"


def _card(scored: ScoredSet, index: int, root: str | None, is_blurred: bool) -> Card:
    path, pictures, problem = scored.images[index].sample.path, {}, ""
    try:
        for text, picture in _draw(scored, index).items():
            pictures[text] = _encode(blur(picture, [WHOLE]) if is_blurred else picture)
    except ImageError as error:  # It was moved since it was scored, which is no reason to stop.
        problem = str(error)
    really, said = _mix_up(scored, index)
    file = os.path.relpath(path, root) if root else os.path.basename(path)
    return Card(index, really, said, file, pictures, problem)


def _draw(scored: ScoredSet, index: int) -> dict[str, Image.Image]:
    sample, prediction = scored.images[index].sample, scored.predictions[index]
    data, preprocessing = read_file(sample.path), scored.card.preprocessing
    whole, size_wh = open_picture(data, preprocessing, _SIDE_PX), scored.images[index].size_wh
    mapped = scored.mapped[index] if scored.mapped else None
    region = [] if sample.crop else region_marks(preprocessing)

    truths = [Mark(box.xyxy, box.label, "truth") for box in sample.boxes]
    if sample.crop:
        truths = [Mark(sample.crop, sample.label, "truth")]
    labelled = draw_marks(whole, truths + region)
    spot = None
    if mapped and mapped.masks:
        mask = read_masks(mapped.masks, size_wh, whole.size)
        labelled, spot = draw_mask(labelled, mask), bounds_of(mask) if mask.any() else None
    pictures = {"The image as it is labelled": labelled}

    marks = _box_marks(scored, index) if prediction.boxes else []
    if mapped:
        tinted = draw_flaw_map(whole, unpack_flaw_levels(mapped.packed_map), prediction.region)
        flaws = flaw_marks(mapped.flaws if scored.review[index] else (), size_wh)
        pictures["What the model found strange"] = draw_marks(tinted, marks + flaws + region)
        if spot := spot or next((flaw.xyxy for flaw in flaws), None):
            close = _around(spot, size_wh)
            pictures["The flaw, close up"] = open_picture(data, preprocessing, _SIDE_PX, close)
    elif prediction.boxes:
        pictures["The model's boxes"] = draw_marks(whole, marks + region)
    elif prediction.heat is not None:
        seen = open_picture(data, preprocessing, _SIDE_PX, sample.crop or prediction.region)
        pictures["Where the model looked"] = draw_heat(seen, prediction.heat)
    return pictures


def _around(box: Region, size_wh: tuple[int, int]) -> Region:
    """A square with `box` in its middle, as far as the frame allows."""
    start, end = np.reshape(box, (2, 2)) * size_wh
    side_px = max(2 * (end - start).max(), np.sqrt(np.prod(size_wh)) / 6)
    sides = np.minimum(side_px, size_wh)
    corner = ((start + end - sides) / 2).clip(0, size_wh - sides)
    return tuple((np.append(corner, corner + sides) / (size_wh * 2)).clip(0, 1).tolist())


def _box_marks(scored: ScoredSet, index: int) -> list[Mark]:
    prediction, policy, marks = scored.predictions[index], scored.policy, []
    assert prediction.boxes is not None
    scores = prediction.boxes.box_scores[policy.score].tolist()
    for xyxy, label, score in zip(
        prediction.boxes.xyxy, prediction.box_labels, scores, strict=True
    ):
        evidence = with_labels(Evidence(score), (), [label])
        doubtful = bool(review_reasons(evidence, scored.limits))
        marks.append(Mark.of_box(xyxy, label.best.label, label.best.confidence, doubtful))
    return marks


def _encode(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()
