"""People in the pictures: leaving them out, or blurring them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from ood_edge.calibrate.data.samples import loose_key
from ood_edge.runtime.errors import require_choice
from ood_edge.runtime.media.finds import category_named
from ood_edge.runtime.media.regions import Region
from ood_edge.runtime.results.categories import PERSON
from ood_edge.runtime.results.photos import Photo
from ood_edge.runtime.results.row import Result

_MARGIN = 0.15
"""A box often cuts off a head or a hand. It grows by this share on each side."""
_CELLS = 6
"""All that is left of a blurred region is this many colours along its longer side."""


@dataclass(frozen=True)
class People:
    action: str = "keep"
    """`keep`, `omit` or `blur`."""
    labels: tuple[str, ...] = ()
    """What else the survey calls people, such as `hiker`."""

    def __post_init__(self) -> None:
        require_choice("people", self.action, ("keep", "omit", "blur"))

    @cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(map(loose_key, self.labels))

    def are_among(self, labels: Iterable[str | None]) -> bool:
        keys = (loose_key(label) for label in labels if label)
        return any(key in self._keys or category_named(key) == PERSON for key in keys)

    def are_in(self, photo: Photo) -> bool:
        """By a person's label, or else by the model's best guess, even one under review."""
        if (said := photo.label) is None or not said.decided:
            return self.are_among([photo.result.label]) or bool(self._found(photo.result))
        others, boxes = (one.label for one in said.others), (box.label for box in said.boxes or ())
        return self.are_among([said.label, *others, *boxes])

    def regions(self, photo: Photo) -> list[Region]:
        """Wherever the model or a person boxed someone, as shares of the frame."""
        result, drawn = photo.result, photo.label.boxes if photo.label else None
        boxes = self._found(result) + [b.xyxy_px for b in drawn or () if self.are_among([b.label])]
        sides = (result.width or 1, result.height or 1) * 2
        return [tuple(np.divide(box, sides).tolist()) for box in boxes]

    def _found(self, result: Result) -> list[Region]:
        return [
            box.xyxy_px
            for box in result.detections or ()
            if self.are_among([box.label, (box.detector or box).label])
        ]


KEEP_PEOPLE = People()


def blur(picture: Image.Image, regions: Iterable[Region]) -> Image.Image:
    """Each region is shrunk and stretched again. Unlike a filter, that cannot be undone."""
    blurred, size_wh = picture.copy(), np.array(picture.size)
    for region in regions:
        start, end = np.reshape(region, (2, 2))
        margin = _MARGIN * (end - start)
        start = np.floor((start - margin).clip(0, 1) * size_wh).astype(int)
        end = np.ceil((end + margin).clip(0, 1) * size_wh).astype(int)
        if (end > start).all():
            part = blurred.crop((*start.tolist(), *end.tolist()))
            full_size = part.size
            part.thumbnail((_CELLS, _CELLS), Image.Resampling.BOX)
            blurred.paste(part.resize(full_size, Image.Resampling.BILINEAR), tuple(start.tolist()))
    return blurred
