"""The images that a machine is tried on."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.probes import probe_image
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.boxes import GivenBoxes
from ood_edge.runtime.media.files import find_images
from ood_edge.runtime.media.finds import Find, Finds
from ood_edge.runtime.media.images import decode, read_file
from ood_edge.runtime.progress import log
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.storage import StrPath

MAX_FILES = 200


class _OneAnimal(GivenBoxes):
    def finds(self, path: str | None, frame: int | None = None) -> Finds:
        return (Find("animal", 1.0, (0.25, 0.25, 0.75, 0.75)),)


def trial_scorer(path: StrPath, backend: str) -> Scorer:
    """A bundle that needs `--boxes` is tried with one animal in the middle of each image."""
    bundle = Bundle.open(path)
    boxes = _OneAnimal([]) if bundle.calibration().policy.boxes else None
    return Scorer(bundle, boxes=boxes, backend=backend)


@contextmanager
def sample_files(bundle: Bundle, sources: Sequence[StrPath]) -> Iterator[list[str]]:
    """The first images of `sources` or, with none, synthetic 3-megapixel JPEGs."""
    with tempfile.TemporaryDirectory() as scratch:
        yield _readable(bundle, sources) if sources else _draw(Path(scratch))


def _readable(bundle: Bundle, sources: Sequence[StrPath]) -> list[str]:
    """Unreadable files fail fast, and would flatter the figures."""
    files = []
    for found in islice(find_images(sources), MAX_FILES):
        try:
            decode(read_file(found.path), bundle.model.preprocessing)
            files.append(str(Path(found.path).absolute()))
        except ImageError as error:
            log.warning("Leaving out %s: %s", found.path, error)
    if not files:
        raise OodEdgeError(f"No readable images in {', '.join(map(str, sources))}. Check the path.")
    return files


def _draw(folder: Path) -> list[str]:
    files = [str(folder / f"{index}.jpg") for index in range(8)]
    for index, file in enumerate(files):
        # Tiled, for about as much detail to decode as a real photograph has.
        Image.fromarray(np.tile(probe_image(index, 256), (6, 8, 1))).save(file, quality=90)
    return files
