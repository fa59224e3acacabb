"""One pass over labelled images, before any work: prove them readable, hash them, group them."""

import hashlib
import os
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from ood_edge.calibrate.data.samples import Sample, label_key, list_some
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.images import DecodedImage, Preprocessing, decode, read_file
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.progress import track
from ood_edge.runtime.results.events import EVENT_GAP

# Fixed, so that a hash means the same to every bundle.
_FOR_HASHING = Preprocessing(size_px=224)


@dataclass(frozen=True, slots=True)
class ScannedImage:
    sample: Sample
    group: str
    grouped: bool
    """False if neither labels nor times gave a group, so that the image is its own."""
    hashes: tuple[int, int]
    """Of the file and of its pixels. The second survives renaming and edits to metadata."""
    bits_used: int | None
    size_wh: tuple[int, int]

    @property
    def portable_sample(self) -> Sample:
        """For a list that is read from anywhere, and gives the same groups without the rest."""
        return replace(self.sample, path=os.path.abspath(self.sample.path), group=self.group)


@dataclass(frozen=True, slots=True)
class _Reading:
    image: ScannedImage
    captured_at: datetime | None
    camera: str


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
    """Groups come from the labels, else from EXIF times within one camera, else are single images.

    Raises:
        OodEdgeError: listing the images that cannot be read.
    """
    outcomes = list(track(ordered_map(_read, samples), "Checking images", len(samples)))
    if problems := [outcome for outcome in outcomes if isinstance(outcome, str)]:
        raise OodEdgeError(
            f"{len(problems)} of {len(samples)} labelled images cannot be read. Replace them, or "
            f"take them out of the data:\n{list_some(problems, most=20)}"
        )
    readings = [outcome for outcome in outcomes if isinstance(outcome, _Reading)]
    events = _events(readings)
    return [
        replace(r.image, group=events[index], grouped=True) if index in events else r.image
        for index, r in enumerate(readings)
    ]


def _read(sample: Sample) -> _Reading | str:
    try:
        data = read_file(sample.path)
        frame = decode(data, _FOR_HASHING)
    except ImageError as error:
        return f"{sample.path}: {error}"
    hashes = (_hash(data), _hash(frame.pixels.tobytes()))
    group = f"file {sample.path}" if sample.group is None else f"group {label_key(sample.group)}"
    grouped = sample.group is not None
    image = ScannedImage(sample, group, grouped, hashes, frame.bits_used, frame.size_wh)
    return _Reading(
        image, frame.metadata.captured_at, label_key(sample.site or frame.metadata.camera)
    )


def _hash(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "big")


def _events(readings: list[_Reading]) -> dict[int, str]:
    """Name the event of each image that has a capture time and no labelled group."""
    cameras: defaultdict[str, list[tuple[datetime, int]]] = defaultdict(list)
    for index, reading in enumerate(readings):
        if reading.captured_at and not reading.image.grouped:
            cameras[reading.camera].append((reading.captured_at, index))
    events = {}
    for camera, frames in cameras.items():
        frames.sort()
        start = previous = frames[0][0]
        for time, index in frames:
            if time - previous > EVENT_GAP:
                start = time
            events[index] = f"event {camera} {start}"
            previous = time
    return events
