"""The frames of a video file, each with its number, id and time."""

import math
import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import GivenBoxes
from ood_edge.runtime.media.files import VIDEO_SUFFIXES, SourceFile, is_video
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import FileFacts, image_id, video_frame_id
from ood_edge.runtime.media.images import SUFFIXES
from ood_edge.runtime.media.video.container import (
    is_cut_off,
    open_video,
    picture_stream,
    require_file,
    stated_length_s,
    video_hash,
)
from ood_edge.runtime.media.video.decoding import RateLimit, decode_frames, to_pixels
from ood_edge.runtime.media.video.metadata import video_metadata
from ood_edge.runtime.media.video.neighbours import camera_of, inferred_time, stills_beside
from ood_edge.runtime.media.video.skipping import Skipper, stamp_s
from ood_edge.runtime.storage import StrPath, sha256_file

MEDIA_SUFFIXES = SUFFIXES | VIDEO_SUFFIXES


def frames_of(
    file: SourceFile, fps: float | None, boxes: GivenBoxes | None = None
) -> Iterable[SourceFile | Frame]:
    """A video's frames, or else the file itself. With `boxes`, only those that they are about."""
    if not is_video(file.path) or file.problem:
        return [file]
    return video_frames(file, fps, boxes.frame_numbers(file.path) if boxes else None)


def video_frames(
    file: SourceFile, fps: float | None, wanted: Container[int | None] | None = None
) -> Iterator[Frame]:
    """Whatever goes wrong becomes a frame with a `problem`."""
    checksum, next_number = "", 0
    blank = Frame(id="", source=file.path, root=file.root, file=FileFacts.of(file.path))

    def with_id(frame: Frame) -> Frame:
        return replace(frame, id=video_frame_id(file.path, checksum, frame.number or 0))

    try:
        require_file(file.path)
        checksum = sha256_file(Path(file.path))
        blank = replace(blank, file=FileFacts.of(file.path, video_hash(file.path)))
        event = image_id(file.path, checksum.encode())[:16]
        for frame in _frames(file.path, replace(blank, event=event), RateLimit(fps), wanted):
            next_number = (frame.number or 0) + 1
            yield with_id(frame)
    except (OodEdgeError, OSError) as error:
        cause = f"{error.strerror}; copy it again" if isinstance(error, OSError) else error
        # Under the id of the frame that is missing, so that a later success takes its place.
        yield with_id(replace(blank, number=next_number, problem=f"cannot read the video: {cause}"))


def read_frames(path: StrPath, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """The pixels that were scored under these frame numbers, in the video's order, in one pass.

    A number that the video lacks, or whose frame would not decode, is left out.

    Raises:
        OodEdgeError: if the file cannot be read.
    """
    wanted = set(numbers)
    try:
        with open_video(os.fspath(path)) as container:
            frames = islice(decode_frames(container), max(wanted, default=-1) + 1)
            for number, (frame, _) in enumerate(frames):
                if number in wanted and frame is not None:
                    yield number, to_pixels(frame)
    except OodEdgeError as error:
        raise OodEdgeError(f"Cannot read the video {path}: {error}.") from error


class _Place:
    """The number of the latest frame, and its time since the first."""

    def __init__(self, step_s: float) -> None:
        self.number, self.time_s, self._step_s = -1, -step_s, step_s
        self._first_s: float | None = None

    def pass_frames(self, stamps_s: Iterable[float | None]) -> None:
        for own_s in stamps_s:
            self.number += 1
            if own_s is None:
                self.time_s += self._step_s
            else:
                self._first_s = own_s if self._first_s is None else self._first_s
                self.time_s = own_s - self._first_s


def _frames(
    path: str, blank: Frame, limit: RateLimit, wanted: Container[int | None] | None
) -> Iterator[Frame]:
    own, stills = video_metadata(path), stills_beside(path)
    began = own.captured_at or inferred_time(path, stills)
    with open_video(path) as container:
        stream = picture_stream(container)
        rate = float(stream.average_rate or stream.guessed_rate or 0) or None
        blank = replace(blank, frame_rate=rate, camera=camera_of(own.camera, began, stills))
        step_s = 1 / (rate or math.inf)
        # Which frames are `wanted` is known only by counting them as they are shown.
        skipper = Skipper(container, limit if wanted is None else RateLimit(None))
        place, was_lost = _Place(step_s), False
        for frame, garbled in decode_frames(container, skipper.needed):
            own_s = None if frame is None else stamp_s(container, frame)
            place.pass_frames([*skipper.shown(own_s), own_s])
            number, time_s = place.number, place.time_s
            # The start of a loss is always reported, and does not use up a frame's turn.
            is_new_loss, was_lost = frame is None and not was_lost, frame is None
            is_wanted = wanted is None or number in wanted
            if not is_new_loss and not (is_wanted and limit.allows(time_s)):
                continue
            if frame is None:
                problem = "this frame of the video is damaged; copy the file again"
                yield replace(blank, number=number, damaged=True, problem=problem)
                continue
            yield replace(
                blank,
                number=number,
                time_s=round(time_s, 3),
                damaged=garbled,
                image=partial(to_pixels, frame),
                captured_at=None if began is None else began + timedelta(seconds=time_s),
                time_is_inferred=began != own.captured_at,
            )
        place.pass_frames(skipper.shown(None))
        number, shown_s, stated_s = place.number, place.time_s + step_s, stated_length_s(container)
        if number < 0 or is_cut_off(path, container, shown_s):
            if shown_s + step_s < stated_s:
                problem = f"the video ends after {shown_s:.1f} of its {stated_s:.1f} s"
            else:
                problem = f"the video is cut off after {shown_s:.1f} s"
            yield replace(blank, number=number + 1, problem=f"{problem}; copy it again")
