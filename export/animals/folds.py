"""Cross-validation, so that every visit both trains and calibrates."""

import random
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ood_edge.calibrate.answers import event_label
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.data.splits import has_enough_sites, sites_by_group

MOST_FOLDS = 20
"""With so many, each fold's model is nearly the one that is deployed."""


@dataclass(frozen=True)
class Folds:
    by: Literal["group", "site"]
    count: int
    of_group: dict[str, int]

    @classmethod
    def of(cls, images: list[ScannedImage], seed: int) -> "Folds":
        """By site if there are enough. The units of a species go to different folds."""
        by_site = has_enough_sites(images)
        unit_of = sites_by_group(images) if by_site else {i.group: i.group for i in images}
        labels = defaultdict(list)
        for image in images:
            labels[unit_of[image.group]].append(image.sample.label)
        units = sorted(labels)
        random.Random(seed).shuffle(units)
        units.sort(key=lambda unit: event_label(labels[unit]))
        count = min(MOST_FOLDS, len(units))
        fold_of = {unit: number % count for number, unit in enumerate(units)}
        of_group = {group: fold_of[unit] for group, unit in unit_of.items()}
        return cls("site" if by_site else "group", count, of_group)

    def numbers(self, images: list[ScannedImage]) -> Tensor:
        return torch.tensor([self.of_group[image.group] for image in images], dtype=torch.long)

    def checkable(self, images: list[ScannedImage]) -> list[bool]:
        """A class that lies in one fold is unknown there, so it says nothing of known ones."""
        folds = defaultdict(set)
        for image in images:
            folds[image.sample.label].add(self.of_group[image.group])
        return [len(folds[image.sample.label]) > 1 for image in images]


def thinned(images: list[ScannedImage], most: int) -> list[ScannedImage]:
    """At most `most` frames of each group, evenly spaced. More of one visit add little."""
    groups = defaultdict(list)
    for image in sorted(images, key=lambda image: image.sample.path):
        groups[image.group].append(image)
    return [
        frames[index]
        for frames in groups.values()
        for index in np.unique(np.linspace(0, len(frames) - 1, most).round().astype(int))
    ]
