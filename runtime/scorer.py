"""The front door: a calibrated bundle that turns images into results."""

import hashlib
import os
from collections.abc import Container, Iterable, Iterator
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from ood_edge.runtime.bundle import Bundle
from ood_edge.runtime.decision import DecisionRule
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.images import decode, read_file
from ood_edge.runtime.loading import load_calibrated
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.pictures import save_boxes, save_heatmap
from ood_edge.runtime.results import Result
from ood_edge.runtime.sources import SourceFile, find_images
from ood_edge.runtime.storage import StrPath, require_writable
from ood_edge.runtime.verdict import judge, make_pass_rule

ImageInput = StrPath | SourceFile | bytes | np.ndarray


class Scorer:
    """Scores images with a calibrated bundle. One scorer can serve many threads.

    Example:
        with Scorer("bundle") as scorer:
            for result in scorer.score_many(["/media/card"]):
                print(result.source, result.status, result.label)

    Args:
        bundle: a bundle's folder, or an open `Bundle`.
        backend: `auto`, or the name of the one backend to use.
        workers: images scored at once by `score_many`; by default one a core, up to eight.
        heatmaps: a folder for a classifier's attention overlays of the images that go to review.
        annotate: a folder for a detector's pictures of every image, with its boxes.
        pass_classes: the classes of good parts. With these, each result gets a `verdict`.
        pass_empty: whether a detector's accepted frame with no box is a good part.

    Raises:
        OodEdgeError: if the bundle is damaged or uncalibrated, or the backend cannot run it.
    """

    def __init__(
        self,
        bundle: StrPath | Bundle,
        *,
        backend: str = "auto",
        workers: int | None = None,
        heatmaps: StrPath | None = None,
        annotate: StrPath | None = None,
        pass_classes: Iterable[str] = (),
        pass_empty: bool = False,
    ) -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)
        self.calibration = self.bundle.calibration()
        self.pass_rule = make_pass_rule(self.bundle, self.calibration, pass_classes, pass_empty)
        self._workers = workers
        detects = self.bundle.model.kind == "detector"
        if detects and heatmaps is not None:
            raise OodEdgeError(f"{self.bundle.path} is a detector. Use --annotate, not --heatmaps.")
        if not detects and annotate is not None:
            raise OodEdgeError(
                f"{self.bundle.path} is a classifier. Use --heatmaps, not --annotate."
            )
        folder = annotate if detects else heatmaps
        self._pictures = None if folder is None else Path(folder)
        if self._pictures is not None:
            require_writable(self._pictures)
        self.model, record = load_calibrated(self.bundle, self.calibration, backend)
        self._decide = DecisionRule(self.bundle.model.classes, self.calibration, record)

    def score(self, image: ImageInput, part_id: str | None = None) -> Result:
        """Score a path, an encoded file's bytes, or an RGB or grey array.

        An image that cannot be read gives an `error` result, not an exception.
        """
        result = self._judged(image, skip=())
        assert result is not None
        return msgspec.structs.replace(result, part_id=part_id)

    def score_many(self, images: ImageInput | Iterable[ImageInput]) -> Iterator[Result]:
        """Lazily score images, and every image under any folder, on all cores and in order."""
        return (result for result in self.resume(images, ()) if result is not None)

    def resume(
        self, images: ImageInput | Iterable[ImageInput], scored: Container[str]
    ) -> Iterator[Result | None]:
        """Like `score_many`, but gives `None` for each id in `scored` (see `ResultsFile`)."""
        return ordered_map(partial(self._judged, skip=scored), _expand(images), self._workers)

    def _judged(self, image: ImageInput, skip: Container[str]) -> Result | None:
        result, rule = self._score(image, skip), self.pass_rule
        if result is None or rule is None:
            return result
        return msgspec.structs.replace(result, verdict=judge(rule, result), pass_rule=rule)

    def _score(self, image: ImageInput, skip: Container[str]) -> Result | None:
        if isinstance(image, str | os.PathLike):
            image = SourceFile(os.fspath(image), os.fspath(image))
        elif not isinstance(image, SourceFile | bytes | bytearray | memoryview | np.ndarray):
            raise TypeError(f"Give a path, bytes or a numpy array, not {type(image).__name__}.")
        source = image if isinstance(image, SourceFile) else None
        if source is not None and source.problem:
            return self._blank(source, b"", source.problem)
        try:
            content = read_file(image.path) if isinstance(image, SourceFile) else image
        except ImageError as error:
            return self._blank(source, b"", str(error))
        blank = self._blank(source, content, None)
        if blank.id in skip:
            return None
        try:
            return self._fill(blank, content)
        except ImageError as error:
            return msgspec.structs.replace(blank, error=str(error))

    def _blank(
        self, source: SourceFile | None, content: bytes | np.ndarray, error: str | None
    ) -> Result:
        """The fields that every row has. It stays an `error` unless scoring succeeds."""
        digest = hashlib.sha256(os.fsencode(os.path.normpath(source.path)) if source else b"")
        if isinstance(content, np.ndarray):
            digest.update(f"\0{content.shape}{content.dtype}".encode())
            content = content.tobytes()
        digest.update(b"\0")
        digest.update(content)
        return Result(
            id=digest.hexdigest()[:32],
            source=source.path if source else None,
            root=source.root if source else None,
            status="error",
            error=error,
            threshold=self._decide.threshold,
            processed_at=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
            bundle_id=self.bundle.manifest.id,
            calibration_id=self.calibration.id,
            backend=self.model.backend.name,
            graph=self.model.graph.file,
        )

    def _fill(self, blank: Result, content: bytes | np.ndarray) -> Result:
        card, min_confidence = self.bundle.model, self.calibration.policy.min_confidence
        frame = decode(content, card.preprocessing)
        result = msgspec.structs.replace(
            blank,
            width=frame.size_wh[0],
            height=frame.size_wh[1],
            captured_at=frame.captured_at.isoformat() if frame.captured_at else None,
        )
        # The id keeps equal names from different cameras apart.
        name = f"{Path(blank.source or 'image').stem[:48]}-{blank.id[:12]}.jpg"
        picture = None if self._pictures is None else self._pictures / name
        if min_confidence is not None:
            detected = self.model.detect(frame.pixels, min_confidence)
            result = self._decide.on_boxes(result, frame, detected)
            if picture is not None:
                save_boxes(content, card.preprocessing, result, picture)
        else:
            outputs = self.model.classify(frame.pixels)
            result = self._decide.on_label(result, frame, outputs)
            picture = picture if result.reasons else None
            if picture is not None:
                save_heatmap(content, card.preprocessing, outputs.attention, picture)
        return result if picture is None else msgspec.structs.replace(result, picture=str(picture))

    def close(self) -> None:
        self.model.close()

    def __enter__(self) -> "Scorer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _expand(images: ImageInput | Iterable[ImageInput]) -> Iterator[ImageInput]:
    if isinstance(images, np.ndarray) and images.ndim == 4:
        images = list(images)
    single = isinstance(images, str | os.PathLike | SourceFile | bytes | np.ndarray)
    for image in [images] if single else images:  # type: ignore[union-attr]
        if isinstance(image, str | os.PathLike) and os.path.isdir(image):
            yield from find_images([image])
        elif isinstance(image, np.ndarray):
            yield image.copy()  # A camera's generator may refill its buffer while this one waits.
        else:
            yield image  # type: ignore[misc]
