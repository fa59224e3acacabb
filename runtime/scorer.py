"""The front door: a calibrated bundle that turns images into results."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.boxes import BoxFiles, GivenBoxes, open_boxes
from ood_edge.runtime.media.files import SourceFile, find_images
from ood_edge.runtime.media.frames import Frame, loose_frame, read_still
from ood_edge.runtime.media.identity import picture_number
from ood_edge.runtime.media.images import Original, decode, open_original
from ood_edge.runtime.media.video import MEDIA_SUFFIXES, frames_of, is_video
from ood_edge.runtime.parallel import default_workers, ordered_map
from ood_edge.runtime.predictors.decision import DecisionRule, scoring_id
from ood_edge.runtime.predictors.given_boxes import require_calibrated_way
from ood_edge.runtime.predictors.kinds import predictor_type
from ood_edge.runtime.predictors.loading import load_calibrated
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.predictors.verdict import make_pass_rule
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.results.appearance import Appearance
from ood_edge.runtime.results.origin import origin_of
from ood_edge.runtime.results.pictures import save_picture
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import StrPath, require_writable

ImageInput = StrPath | SourceFile | Frame | bytes | np.ndarray


class Scorer:
    """Scores images with a calibrated bundle. One scorer can serve many threads.

    Example:
        with Scorer("bundle") as scorer:
            for result in scorer.score_many(["/media/card"]):
                print(result.source, result.status, result.label)

    Args:
        bundle: a bundle's folder, or an open `Bundle`.
        classifier: a bundle that labels and scores each of this detector's boxes.
        boxes: MegaDetector's output for the images, if the bundle was calibrated with such.
        backend: `auto`, or the name of the one backend to use.
        workers: images scored at once by `score_many`; by default enough to fill every core.
        heatmaps: a folder for the images that go to review, each with its flaw map or attention.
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
        classifier: StrPath | None = None,
        boxes: BoxFiles | None = None,
        backend: str = "auto",
        workers: int | None = None,
        heatmaps: StrPath | None = None,
        annotate: StrPath | None = None,
        pass_classes: Iterable[str] = (),
        pass_empty: bool = False,
    ) -> None:
        if isinstance(bundle, Bundle) and classifier is not None:
            bundle = bundle.path
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle, classifier)
        self.calibration = self.bundle.calibration()
        require_calibrated_way(self.bundle, self.calibration.policy, bool(boxes))
        self.boxes = open_boxes(boxes)
        self.pass_rule = make_pass_rule(self.bundle, self.calibration, pass_classes, pass_empty)
        self._picture_failed = LastingFault()
        self._pictures = _picture_folder(self.bundle, heatmaps=heatmaps, annotate=annotate)
        self._draws_reviews_only = heatmaps is not None
        self.model, record = load_calibrated(self.bundle, self.calibration, backend)
        self.workers = workers or default_workers(self.model.backend.slot_count)
        self._rule = DecisionRule(self.bundle, self.calibration, record, self.pass_rule)
        self._seen = self.bundle.seen_hashes()
        self._scoring_id = scoring_id(
            self.bundle, self.model.graph.file, self.model.backend.name, self.calibration.policy
        )

    def score(self, image: ImageInput, part_id: str | None = None) -> Result:
        """Score a path, an encoded file's bytes, or an RGB or grey array.

        An image that cannot be read gives an `error` result, not an exception.
        """
        return self.examine(image, part_id)[0]

    def examine(
        self, image: ImageInput, part_id: str | None = None
    ) -> tuple[Result, Prediction | None]:
        """The same result, with the prediction behind it, from which a picture can be drawn."""
        frame, policy = _read(image), self.calibration.policy
        blank = self._blank_row(frame, part_id)
        if frame.image is None:
            return self._rule.judge(blank), None
        try:
            preprocessing = self.bundle.model.preprocessing
            original = open_original(frame.image(), preprocessing)
            decoded = decode(original, preprocessing)
            if frame.damaged:
                decoded = dataclasses.replace(decoded, damaged=True)
            width, height = decoded.size_wh
            row = replace(blank, width=width, height=height, **origin_of(frame, decoded.metadata))

            finds = self.boxes.finds(frame.source, frame.number) if self.boxes else None
            prediction = self.model.predict(decoded, original, policy, finds=finds)
            row = self._rule.judge(prediction.fill(row, policy.score, decoded.size_wh))

            if row.status == "review" and prediction.is_finite:
                prediction = self.model.predictor.for_reviewer(prediction, decoded.pixels)
                looks = Appearance.of(
                    prediction.features, prediction.heat, prediction.flaw_map, prediction.region
                )
                row = replace(row, looks=looks)
            return replace(row, picture=self._save_picture(original, prediction, row)), prediction
        except ImageError as error:
            return self._rule.judge(replace(blank, error=str(error))), None

    def score_many(self, images: ImageInput | Iterable[ImageInput]) -> Iterator[Result]:
        """Lazily score images, videos and folders of them, on all cores and in order."""
        return ordered_map(self.score, _expand(images, self.boxes), self.workers)

    def _blank_row(self, frame: Frame, part_id: str | None) -> Result:
        """The fields that every row has. It stays an `error` unless scoring succeeds."""
        picture = frame.file.picture if frame.file else None
        return Result(
            id=frame.id,
            status="error",
            error=frame.problem,
            threshold=self._rule.threshold,
            part_id=part_id,
            trained_on=picture is not None and picture_number(picture) in self._seen,
            processed_at=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
            bundle_id=self.bundle.manifest.id,
            classifier_id=self.bundle.classifier_id,
            scoring_id=self._scoring_id,
            calibration_id=self.calibration.id,
            backend=self.model.backend.name,
            graph=self.model.graph.file,
            **origin_of(frame),
        )

    def _save_picture(self, original: Original, prediction: Prediction, row: Result) -> str | None:
        if self._pictures is None or (self._draws_reviews_only and row.status != "review"):
            return None
        picture = self.model.predictor.draw(original, prediction, row)
        if picture is None:
            return None
        # The id keeps equal names from different cameras apart.
        stem = re.sub(r"[^\w-]", "_", Path(row.source or "image").stem[:48])
        path = self._pictures / f"{stem}-{row.id[:12]}.jpg"
        try:
            save_picture(picture, path)
        except OodEdgeError as error:  # The result matters more than its picture.
            self._picture_failed.begin("%s Until then, results have no picture.", error)
            return None
        self._picture_failed.end("Pictures are being saved again.")
        return str(path)

    def close(self) -> None:
        self.model.close()

    def __enter__(self) -> "Scorer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _picture_folder(bundle: Bundle, **folders: StrPath | None) -> Path | None:
    """`folders` are by option. Most kinds of model take only one of them."""
    own = predictor_type(bundle.kind).picture_options
    given = {option: folder for option, folder in folders.items() if folder is not None}
    if misplaced := sorted(given.keys() - set(own)):
        raise OodEdgeError(
            f"{bundle.path} is a {bundle.model.kind}. Use --{own[0]}, not --{misplaced[0]}."
        )
    if len(given) > 1:
        raise OodEdgeError("--annotate saves all that --heatmaps does. Give only one of them.")
    if not given:
        return None
    (folder,) = given.values()
    require_writable(Path(folder))
    return Path(folder)


def _read(image: ImageInput) -> Frame:
    if isinstance(image, Frame):
        return image
    if isinstance(image, SourceFile):
        return read_still(image)
    if isinstance(image, str | os.PathLike):
        return read_still(SourceFile(os.fspath(image), os.fspath(image)))
    if isinstance(image, bytes | bytearray | memoryview | np.ndarray):
        return loose_frame(image)
    raise TypeError(f"Give a path, bytes or a numpy array, not {type(image).__name__}.")


def _expand(
    images: ImageInput | Iterable[ImageInput], boxes: GivenBoxes | None
) -> Iterator[ImageInput]:
    if isinstance(images, np.ndarray) and images.ndim == 4:
        images = list(images)
    single = isinstance(images, str | os.PathLike | SourceFile | Frame | bytes | np.ndarray)
    for image in [images] if single else images:  # type: ignore[union-attr]
        if isinstance(image, str | os.PathLike) and os.path.isdir(image):
            if boxes:
                listed = find_images([image], suffixes=MEDIA_SUFFIXES)
                boxes.match_all((file.path for file in listed), os.fspath(image))
            for file in find_images([image], suffixes=MEDIA_SUFFIXES):
                yield from frames_of(file, None, boxes)
        elif isinstance(image, str | os.PathLike) and is_video(path := os.fspath(image)):
            yield from frames_of(SourceFile(path, path), None, boxes)
        elif isinstance(image, np.ndarray):
            yield image.copy()  # A camera's generator may refill its buffer while this one waits.
        else:
            yield image  # type: ignore[misc]
