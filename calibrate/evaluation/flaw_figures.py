"""The figures of any model with a flaw map: whether it shows where the flaw is."""

import os
from statistics import median

import msgspec
import numpy as np
from msgspec.structs import asdict

from ood_edge.calibrate.evaluation.figure_text import counted, rate
from ood_edge.calibrate.evaluation.metrics import Share, share
from ood_edge.calibrate.evaluation.scored_flaws import TIGHT_SHARE, TIGHT_TIMES
from ood_edge.calibrate.evaluation.scored_set import ScoredSet

TIGHT_MEANS = (
    f"A tight box overlaps the mask, and its area is at most {TIGHT_TIMES} times that of the "
    f"mask's bounding box, or {rate(TIGHT_SHARE)} of the frame if that is more."
)


class BoxAim(msgspec.Struct, frozen=True, kw_only=True):
    """The first flaw of each stopped image whose mask marks something. None if there are none."""

    stopped: int
    on_flaw: Share | None
    tight: Share | None
    median_iou: float | None
    """With the mask's bounding box."""


class FlawReport(BoxAim, frozen=True, kw_only=True):
    masks: int
    missing_masks: int
    """Unknown images with no mask that can be read. They are in none of these figures."""
    outside_region: int
    """Images whose whole flaw is outside the region that the model sees."""
    pixel_auroc: float | None
    aupro: float | None
    by_unknown_class: dict[str, BoxAim]


def measure_flaws(scored: ScoredSet, classes: dict[str, np.ndarray]) -> FlawReport | None:
    """`classes` are the rows of each unknown class. None without flaw maps, or without masks."""
    if not (masks := sum(bool(image.masks) for image in scored.mapped)):
        return None
    return FlawReport(
        **asdict(_box_aim(scored, np.flatnonzero(~scored.known))),
        masks=masks,
        missing_masks=int(np.sum(~scored.known)) - masks,
        outside_region=sum(image.out_of_sight for image in scored.mapped),
        pixel_auroc=scored.pixels.auroc(),
        aupro=scored.pixels.aupro(),
        by_unknown_class={name: _box_aim(scored, rows) for name, rows in classes.items()},
    )


def _box_aim(scored: ScoredSet, rows: np.ndarray) -> BoxAim:
    aims = {row: aim for row in rows[scored.review[rows]] if (aim := scored.mapped[row].aim)}
    groups = scored.groups[list(aims)]
    return BoxAim(
        stopped=len(aims),
        on_flaw=share([aim.on_flaw for aim in aims.values()], groups),
        tight=share([aim.tight for aim in aims.values()], groups),
        median_iou=median(aim.iou for aim in aims.values()) if aims else None,
    )


def mask_cautions(scored: ScoredSet) -> list[str]:
    if not any(image.masks or image.unreadable for image in scored.mapped):
        return []
    unknown = {row: scored.mapped[row] for row in np.flatnonzero(~scored.known).tolist()}
    left_out = "They are left out of the figures for where flaws are."
    cases = [
        ([r for r, i in unknown.items() if not i.masks and not i.unreadable], "no mask", left_out),
        ([r for r, i in unknown.items() if i.unreadable], "a mask that cannot be read", left_out),
        (
            [r for r, i in unknown.items() if i.masks and not i.aim],
            "a mask that marks nothing",
            "All their pixels count as sound.",
        ),
        (
            [r for r, i in unknown.items() if i.out_of_sight],
            "a flaw wholly outside the region that the model sees",
            "Such flaws count as missed. Build with a wider --roi.",
        ),
    ]
    cautions, words = [], scored.words
    among = counted(len(unknown), f"{words.unknown} {words.image}")
    for rows, what, effect in cases:
        if rows:
            # Reports get passed around, so a file is named by its last folder only.
            example = os.path.join(*scored.images[rows[0]].sample.path.split(os.sep)[-2:])
            cautions.append(f"{len(rows):,} of {among} had {what}, such as {example}. {effect}")
    return cautions
