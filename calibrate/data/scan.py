"""One pass over labelled images, before any work: prove them readable, hash them, group them."""

import hashlib
import os
from dataclasses import dataclass, field, replace

import numpy as np

from ood_edge.calibrate.data.groups import Clues, name_groups
from ood_edge.calibrate.data.near_copies import sketch_of
from ood_edge.calibrate.data.samples import Sample, label_key, list_some
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.identity import picture_hash, picture_number
from ood_edge.runtime.media.images import DecodedImage, Preprocessing, decode, read_file
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import track

# Fixed, so that a hash means the same to every bundle.
_FOR_HASHING = Preprocessing(size_px=224)


@dataclass(frozen=True, slots=True)
class ScannedImage:
    sample: Sample
    group: str
    hashes: tuple[int, int]
    """Of the file and of its pixels. The second survives renaming and edits to metadata."""
    bits_used: int | None
    size_wh: tuple[int, int]
    top_byte_hash: int | None = field(default=None, kw_only=True)
    """Of a deep image's top 8 bits, which is all that earlier bundles remember of its pixels."""
    site: str | None = field(default=None, kw_only=True)
    """Where its camera stood, as its labels say."""
    picture: int = field(default=0, kw_only=True)
    """Its `picture_number`, by which `run` knows a training image at no cost."""

    def is_among(self, seen: set[int]) -> bool:
        """Whether a bundle with these hashes was trained on this image, or on a copy."""
        return not seen.isdisjoint(self.hashes) or self.top_byte_hash in seen

    @property
    def portable_sample(self) -> Sample:
        """For a list that is read from anywhere, and gives the same groups without the rest."""
        return replace(self.sample, path=os.path.abspath(self.sample.path), group=self.group)


def to_remember(images: list[ScannedImage]) -> np.ndarray:
    """Every hash of these images, for `Bundle.seen_hashes`."""
    return np.unique(np.array([(*image.hashes, image.picture) for image in images], np.uint64))


def load_frame(sample: Sample, preprocessing: Preprocessing) -> DecodedImage:
    """Decode a labelled image; unlike in a run, a failure stops the job."""
    try:
        return decode(read_file(sample.path), preprocessing, sample.crop)
    except ImageError as error:
        raise OodEdgeError(f"{sample.path}: {error}.") from error


def crops_of(frames: list[ScannedImage]) -> list[ScannedImage]:
    """One image for each clear box, in its frame's group and with its frame's hashes."""
    return [
        replace(frame, sample=replace(frame.sample, label=box.label, boxes=(), crop=box.xyxy))
        for frame in frames
        for box in frame.sample.boxes
        if box.kind == "object"
    ]


def scan(samples: list[Sample]) -> list[ScannedImage]:
    """Read every image, and give each its group.

    Raises:
        OodEdgeError: listing the images that cannot be read.
    """
    outcomes = list(track(ordered_map(_read, samples), "Checking images", len(samples)))
    if problems := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise OodEdgeError(
            f"{len(problems)} of {len(samples)} labelled images cannot be read. Replace them, or "
            f"take them out of the data:\n{list_some(problems, most=20)}"
        )
    readings = [outcome for outcome in outcomes if not isinstance(outcome, str)]
    groups = name_groups([clues for _, clues in readings])
    return [replace(image, group=group) for (image, _), group in zip(readings, groups, strict=True)]


def _read(sample: Sample) -> tuple[ScannedImage, Clues] | str:
    try:
        data = read_file(sample.path)
        frame = decode(data, _FOR_HASHING)
        pixels = frame.pixels
        if frame.bits_used is not None:
            # At 16 bits, every dim image is the same black square.
            own_depth = Preprocessing(_FOR_HASHING.size_px, bit_depth=max(8, frame.bits_used))
            pixels = decode(data, own_depth).pixels
    except ImageError as error:
        return f"{sample.path}: {error}"
    hashes = (_hash(data), _hash(pixels.tobytes()))
    site = label_key(sample.site) if sample.site else None
    picture = picture_number(picture_hash(data))
    image = ScannedImage(
        sample, "", hashes, frame.bits_used, frame.size_wh, site=site, picture=picture
    )
    if frame.bits_used is not None and frame.pixels.min() < frame.pixels.max():
        image = replace(image, top_byte_hash=_hash(frame.pixels.tobytes()))
    captured_at = frame.metadata.captured_at
    sketch = sketch_of(pixels) if sample.group is None and captured_at is None else None
    return image, Clues(sample, hashes[1], captured_at, frame.metadata.camera, sketch)


def _hash(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big")
