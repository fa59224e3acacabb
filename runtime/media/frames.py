"""One picture to be scored, whether it is a still, a frame of a video or an array."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from PIL import Image

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.identity import FileFacts, image_id, picture_hash
from ood_edge.runtime.media.images import read_file


@dataclass(frozen=True, kw_only=True)
class Frame:
    """With a `problem` instead of an `image`, it is the report that a picture is missing."""

    id: str
    source: str | None
    root: str | None
    image: Callable[[], bytes | np.ndarray] | None = None
    """Gives a file's bytes, or pixels. It is called on a worker's thread, and only if needed."""
    file: FileFacts | None = None
    number: int | None = None
    """Its place in a video or stream."""
    frame_rate: float | None = None
    time_s: float | None = None
    """When a video shows it. Cameras skip frames, so its number and the rate cannot tell."""
    camera: str = ""
    captured_at: datetime | None = None
    """The image's own metadata goes before these two."""
    time_is_inferred: bool = False
    behind_s: float = 0.0
    """How much longer than usual a camera's frame took to arrive."""
    event: str | None = None
    damaged: bool = False
    problem: str | None = None
    rewritten: bool = False
    """It was written to a watched name that has held a file before."""
    touched: bool = False
    """Its watched file was seen to get new times and nothing else."""


def read_still(still: SourceFile) -> Frame:
    """A file that cannot be read gives a frame with a `problem`."""
    try:
        if still.problem:
            raise ImageError(still.problem)
        content = read_file(still.path)
    except ImageError as error:
        return Frame(
            id=image_id(still.path, b""),
            source=still.path,
            root=still.root,
            file=FileFacts.of(still.path),
            problem=str(error),
        )
    return still_frame(still, content)


def still_frame(still: SourceFile, content: bytes) -> Frame:
    return Frame(
        id=image_id(still.path, content),
        source=still.path,
        root=still.root,
        image=lambda: content,
        file=FileFacts.of(still.path, picture_hash(content)),
    )


def loose_frame(image: bytes | np.ndarray) -> Frame:
    """An image that comes with no file."""
    if isinstance(image, np.ndarray):
        content = f"{image.shape}{image.dtype}\0".encode() + image.tobytes()
    else:
        content = image
    return Frame(id=image_id(None, content), source=None, root=None, image=lambda: image)


def as_jpeg(pixels: np.ndarray) -> bytes:
    """A file for a frame that has none, close enough to its pixels to train on."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()
