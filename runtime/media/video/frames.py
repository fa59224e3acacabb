"""The frames of a video file, each with its number, id and time."""

import math
import os
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import FileFacts, image_id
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
from ood_edge.runtime.storage import StrPath, sha256_file

VIDEO_SUFFIXES = frozenset(
    {".avi", ".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".wmv", ".asf"}
    | {".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
)
MEDIA_SUFFIXES = SUFFIXES | VIDEO_SUFFIXES


def is_video(path: str) -> bool:
    return path[path.rfind(".") :].lower() in VIDEO_SUFFIXES


def frames_of(file: SourceFile, fps: float | None) -> Iterable[SourceFile | Frame]:
    """A video's frames, or else the file itself."""
    return video_frames(file, fps) if is_video(file.path) and not file.problem else [file]


def video_frames(file: SourceFile, fps: float | None) -> Iterator[Frame]:
    """Whatever goes wrong becomes a frame with a `problem`."""
    name, number, facts = b"", 0, FileFacts.of(file.path)
    frame = partial(Frame, source=file.path, root=file.root)
    try:
        require_file(file.path)
        name = sha256_file(Path(file.path)).encode()
        facts = FileFacts.of(file.path, video_hash(file.path))
        event = image_id(file.path, name)[:16]
        for fields in _fields(file.path, RateLimit(fps)):
            number = fields["number"] + 1
            identifier = image_id(file.path, b"%s %d" % (name, fields["number"]))
            yield frame(id=identifier, file=facts, event=event, **fields)
    except OodEdgeError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.strerror}; copy it again"
    else:
        return
    # Under the id of the frame that is missing, so that a later success takes its place.
    identifier = image_id(file.path, b"%s %d" % (name, number))
    problem = f"cannot read the video: {problem}"
    yield frame(id=identifier, file=facts, number=number, problem=problem)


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


def _fields(path: str, limit: RateLimit) -> Iterator[dict[str, Any]]:
    own, stills = video_metadata(path), stills_beside(path)
    began = own.captured_at or inferred_time(path, stills)
    with open_video(path) as container:
        stream = picture_stream(container)
        rate = float(stream.average_rate or stream.guessed_rate or 0) or None
        camera = camera_of(own.camera, began, stills)
        shared: dict[str, Any] = {"frame_rate": rate, "camera": camera}
        step_s = 1 / (rate or math.inf)
        first_s, time_s, number, was_lost = None, -step_s, -1, False
        for number, (frame, garbled) in enumerate(decode_frames(container)):
            if frame is None or (stamp_s := _stamp_s(container, frame)) is None:
                time_s += step_s
            else:
                first_s = stamp_s if first_s is None else first_s
                time_s = stamp_s - first_s
            # Where damage starts is always reported, and does not use up a frame's turn.
            is_new_loss, was_lost = frame is None and not was_lost, frame is None
            if not is_new_loss and not limit.allows(time_s):
                continue
            fields = shared | {"number": number, "damaged": garbled}
            if frame is None:
                fields["problem"] = "this frame of the video is damaged; copy the file again"
            else:
                fields["image"] = partial(to_pixels, frame)
                if began is not None:
                    fields["captured_at"] = began + timedelta(seconds=time_s)
                    fields["time_is_inferred"] = own.captured_at is None
            yield fields
        shown_s, stated_s = time_s + step_s, stated_length_s(container)
        if number < 0 or is_cut_off(path, container, shown_s):
            if shown_s + step_s < stated_s:
                problem = f"the video ends after {shown_s:.1f} of its {stated_s:.1f} s"
            else:
                problem = f"the video is cut off after {shown_s:.1f} s"
            yield shared | {"number": number + 1, "problem": f"{problem}; copy it again"}


def _stamp_s(container: Any, frame: Any) -> float | None:
    # These two store only when a frame is decoded, and FFmpeg's guesses at the rest jump about.
    if container.format.name in ("avi", "asf"):
        return None if frame.dts is None else float(frame.dts * frame.time_base)
    return frame.time
