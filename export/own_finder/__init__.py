"""`build --finder`: the user's own ONNX detector, made fit for a bundle."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from ood_edge.export.own_finder import wrapping
from ood_edge.export.own_finder.layouts import choose_outputs, find_layout
from ood_edge.export.own_finder.naming import MEGADETECTOR, categories_of
from ood_edge.runtime.backends import Session, open_backend
from ood_edge.runtime.bundle.own_finder import OwnFinderFacts
from ood_edge.runtime.errors import BackendError, ImageError, OodEdgeError
from ood_edge.runtime.media.finds import Finds
from ood_edge.runtime.media.images import Original, Preprocessing
from ood_edge.runtime.predictors.own_finder import OwnFinder, fit
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath

TRIAL_FRAMES = 12

_REMEDY = (
    "Give an ONNX export of MegaDetector, YOLO or RT-DETR, which takes RGB from 0 to 1. Or run "
    "the detector yourself, and give its output as --boxes."
)


class PreparedFinder(NamedTuple):
    graph: bytes
    """A whole ONNX file, for the bundle."""
    facts: OwnFinderFacts

    @contextmanager
    def open(self, preprocessing: Preprocessing) -> Iterator[OwnFinder]:
        """On the CPU, for finding the animals to train on."""
        with _session(self.graph) as session:
            yield OwnFinder(session, self.facts, preprocessing)


def prepare_finder(
    file: StrPath, animals: Sequence[Original], preprocessing: Preprocessing
) -> PreparedFinder:
    """Work out how to read the detector from what it gives, and prove that it finds animals.

    Args:
        animals: about `TRIAL_FRAMES` frames that each show an animal, from different visits.

    Raises:
        OodEdgeError: if its layout is not known, or it finds none of them.
    """
    path = Path(file)
    try:
        prepared = _prepare(path, animals, preprocessing)
        with prepared.open(preprocessing) as finder:
            _require_animals([finder.find(frame) for frame in animals], path)
    except (wrapping.Unfit, BackendError, ImageError) as error:
        cause = " ".join(str(error).split())[:500].rstrip(".")
        raise OodEdgeError(f"--finder {path} cannot be used: {cause}. {_REMEDY}") from error
    if not prepared.facts.has_fixed_shapes:
        log.warning(
            "%s chooses its boxes inside the graph, so it will run on the CPU. For a GPU, export "
            "it without NMS.",
            path,
        )
    return prepared


def _prepare(
    path: Path, animals: Sequence[Original], preprocessing: Preprocessing
) -> PreparedFinder:
    model = wrapping.load(path)
    named = categories_of(model)
    size_wh, takes_size = wrapping.take_pixels(model)
    with _session(model.SerializeToString()) as session:
        inputs = (fit(frame, preprocessing, size_wh, with_bars=False)[0] for frame in animals)
        trials = [session.run(pixels[None]) for pixels in inputs]
    sources = choose_outputs(trials[0])
    trials = [{name: trial[source] for name, source in sources.items()} for trial in trials]
    categories = named or MEGADETECTOR
    layout = find_layout(trials, len(categories), takes_size)
    is_fixed = wrapping.has_fixed_shapes(model, trials)
    wrapping.give_floats(model, sources, trials[0] if is_fixed else None)
    if not named:
        log.info("%s names no classes, so they are taken as animal, person and vehicle.", path)
    facts = OwnFinderFacts(path.name, size_wh, layout, categories, is_fixed)
    return PreparedFinder(model.SerializeToString(), facts)


def _require_animals(frames: list[Finds], path: Path) -> None:
    """Classes in another order, or pixels on another scale, show up here."""
    seen = [{find.category for find in finds} for finds in frames]
    found = sum("animal" in categories for categories in seen)
    others = sum(bool(categories) for categories in seen) - found
    if others > found or not found:
        instead = f", and only a person or a vehicle in {others}" if others else ""
        raise wrapping.Unfit(
            f"it finds an animal in {found} of {len(frames)} frames that are labelled with "
            f"one{instead}"
        )
    say = log.warning if 2 * found < len(frames) else log.info
    say("%s finds an animal in %d of %d trial frames.", path, found, len(frames))


@contextmanager
def _session(graph: bytes) -> Iterator[Session]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "finder.onnx")
        file.write_bytes(graph)
        with closing(open_backend("cpu").load(file, "")) as session:
            yield session
