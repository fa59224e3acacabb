"""A worker's share of a run: read a frame, and score it unless its answer is stored."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame, read_still
from ood_edge.runtime.media.identity import FileFacts
from ood_edge.runtime.media.images import read_metadata
from ood_edge.runtime.media.metadata import Metadata
from ood_edge.runtime.media.name_times import NamePattern
from ood_edge.runtime.predictors.prediction import Prediction
from ood_edge.runtime.results.hash_index import HashIndex, frame_key, text_hash
from ood_edge.runtime.results.origin import origin_of
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.scorer import Scorer


@dataclass(frozen=True, slots=True)
class Sighting:
    """A frame as it is now, before anyone has said which photo it is."""

    frame: Frame
    origin: dict[str, Any]
    result: Result | None = None
    stored_at: int | None = None
    """In place of a `result`: the position of a row about the same picture."""
    prediction: Prediction | None = None
    """Only where the frame still has its image."""

    @property
    def file(self) -> FileFacts:
        """Only for a frame that has one."""
        return self.origin["file"]

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.status == "error"


@dataclass(frozen=True)
class Sighter:
    """It changes nothing, so any thread or machine can use it."""

    answers: HashIndex
    """The positions of the rows that need no scoring again, by picture or else by id."""
    name_pattern: NamePattern | None
    keeps_copies: bool
    holds_every_image: bool
    """A station shows each part, and a view that passes may belong to a part that does not."""

    def sight(self, item: SourceFile | Frame, scorer: Scorer) -> Sighting:
        frame = read_still(item) if isinstance(item, SourceFile) else item
        if self.name_pattern:
            frame = self.name_pattern.date(frame)
        if (position := self._stored_at(frame)) is not None:
            with suppress(ImageError):
                return Sighting(frame, origin_of(frame, _metadata(frame)), stored_at=position)
        result, prediction = scorer.examine(frame)
        origin = {name: getattr(result, name) for name in origin_of(frame)}
        if result.status == "error" and frame.image:
            with suppress(ImageError):  # The time of a broken photo says which one it is.
                origin = origin_of(frame, _metadata(frame))
        if self.holds_every_image or (self.keeps_copies and result.is_worth_keeping):
            return Sighting(shareable(frame), origin, result, prediction=prediction)
        # It may wait long for its turn to be written.
        return Sighting(replace(frame, image=None), origin, result)

    def _stored_at(self, frame: Frame) -> int | None:
        if frame.file is None or frame.file.picture is None or frame.problem:
            return None
        position = self.answers.last(frame_key(frame.file.picture, frame.number))
        return self.answers.last(text_hash(frame.id)) if position is None else position


def shareable(frame: Frame) -> Frame:
    """A camera's frame must not be converted to pixels by two threads at once."""
    if frame.image is None or frame.number is None:
        return frame
    lock, convert = threading.Lock(), cache(frame.image)

    def image() -> bytes | np.ndarray:
        with lock:
            return convert()

    return replace(frame, image=image)


def _metadata(frame: Frame) -> Metadata:
    if frame.number is not None or frame.image is None:
        return Metadata()
    content = frame.image()
    assert isinstance(content, bytes)
    return read_metadata(content)
