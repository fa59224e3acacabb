"""Frames of video files, through PyAV; and the decoding that streams share."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ood_edge.runtime.errors import OodEdgeError, require_extra
from ood_edge.runtime.media.files import SourceFile
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.identity import FileFacts, hash_pieces, image_id
from ood_edge.runtime.media.images import SUFFIXES
from ood_edge.runtime.media.opening import MAX_PIXELS
from ood_edge.runtime.storage import StrPath, sha256_file

VIDEO_SUFFIXES = frozenset(
    {".avi", ".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".wmv", ".asf"}
    | {".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
)
MEDIA_SUFFIXES = SUFFIXES | VIDEO_SUFFIXES

# A playlist with a video's name would have FFmpeg fetch whatever it lists.
_CONTAINERS = {"format_whitelist": "avi,mov,matroska,mpegts,mpeg,asf", "protocol_whitelist": "none"}
_MISSING_S = 0.5
"""A video that ends this much sooner than its header says was cut off."""


def is_video(path: str) -> bool:
    return path[path.rfind(".") :].lower() in VIDEO_SUFFIXES


def require_video() -> None:
    require_extra("video", ("av",), "Videos and cameras need")


class RateLimit:
    """Lets through the first frame of each 1/`fps` seconds."""

    def __init__(self, fps: float | None) -> None:
        self._fps, self._slot = fps, -math.inf

    def allows(self, time_s: float) -> bool:
        if self._fps is None:
            return True
        previous, self._slot = self._slot, math.floor(time_s * self._fps + 1e-3)
        return self._slot != previous


def decode_frames(container: Any) -> Iterator[tuple[Any, bool]]:
    """Each frame, and whether it may be garbled. None stands for a frame that would not decode."""
    import av

    if (stream := container.streams.best("video")) is None or stream.codec_context is None:
        raise OodEdgeError("it has no video that can be decoded")
    # By default, decoders paper over lost data and say nothing.
    stream.codec_context.options = {"err_detect": "explode", "max_pixels": str(MAX_PIXELS)}
    stream.codec_context.thread_count = 1  # Slice threads skip that check.
    garbled = False
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.FFmpegError:
            garbled = True
            yield None, True
            continue
        for frame in frames:
            # Frames are built on one another, so damage lasts until the next key frame.
            garbled = frame.is_corrupt or packet.is_corrupt or (garbled and not frame.key_frame)
            yield frame, garbled


def to_pixels(frame: Any) -> np.ndarray:
    """Upright RGB."""
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def frames_of(file: SourceFile, fps: float | None) -> Iterable[SourceFile | Frame]:
    """A video's frames, or else the file itself."""
    return video_frames(file, fps) if is_video(file.path) and not file.problem else [file]


def video_frames(file: SourceFile, fps: float | None) -> Iterator[Frame]:
    """Whatever goes wrong becomes a frame with a `problem`."""
    name, number, facts = b"", 0, FileFacts.of(file.path)
    frame = partial(Frame, source=file.path, root=file.root)
    try:
        _require_file(file.path)
        name = sha256_file(Path(file.path)).encode()
        facts = FileFacts.of(file.path, video_hash(file.path))
        with _open(file.path) as container:
            for fields in _fields(container, RateLimit(fps)):
                number = fields["number"] + 1
                identifier = image_id(file.path, b"%s %d" % (name, fields["number"]))
                event = image_id(file.path, name)[:16]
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
        with _open(os.fspath(path)) as container:
            frames = islice(decode_frames(container), max(wanted, default=-1) + 1)
            for number, (frame, _) in enumerate(frames):
                if number in wanted and frame is not None:
                    yield number, to_pixels(frame)
    except OodEdgeError as error:
        raise OodEdgeError(f"Cannot read the video {path}: {error}.") from error


def video_hash(path: str) -> str:
    """A hash of a video's picture data, without the metadata around it. Nothing is decoded."""
    with _open(path) as container:
        return hash_pieces(_packets(container))


def _packets(container: Any) -> Iterator[memoryview]:
    import av

    if (stream := container.streams.best("video")) is None:
        raise OodEdgeError("it has no video that can be decoded")
    with suppress(av.FFmpegError):  # The frames before the damage are still scored.
        for packet in container.demux(stream):
            if packet.size:
                yield memoryview(packet)


def _require_file(path: str) -> None:
    if not os.path.isfile(path):
        raise OodEdgeError("it is gone, or is not a regular file")


@contextmanager
def _open(path: str) -> Iterator[Any]:
    _require_file(path)
    require_video()
    import av

    try:
        with (
            open(path, "rb") as file,
            av.open(
                file, "r", container_options=_CONTAINERS, metadata_errors="ignore"
            ) as container,
        ):
            yield container
    except av.FFmpegError as error:
        raise OodEdgeError(
            f"it is damaged or no video ({error.strerror}); copy it again"
        ) from error
    except OSError as error:
        raise OodEdgeError(f"{error.strerror}; copy it again") from error


def _fields(container: Any, limit: RateLimit) -> Iterator[dict[str, Any]]:
    stream = container.streams.best("video")
    rate = float((stream and (stream.average_rate or stream.guessed_rate)) or 0) or None
    began, step_s = _creation_time(container), 1 / (rate or math.inf)
    first_s, time_s, number = None, -step_s, -1
    for number, (frame, garbled) in enumerate(decode_frames(container)):
        if frame is not None and frame.time is not None:
            first_s = frame.time if first_s is None else first_s
            time_s = frame.time - first_s
        else:
            time_s += step_s
        if not limit.allows(time_s):
            continue
        fields = {"number": number, "frame_rate": rate, "damaged": garbled}
        if frame is None:
            yield fields | {"problem": "this frame of the video is damaged; copy the file again"}
        else:
            captured_at = began and began + timedelta(seconds=time_s)
            yield fields | {"image": partial(to_pixels, frame), "captured_at": captured_at}
    stated_s = _stated_length_s(container, stream, step_s)
    if number < 0 or time_s + 2 * step_s + _MISSING_S < stated_s:
        problem = (
            f"the video ends after {max(0, time_s):.1f} of its {stated_s:.1f} s; copy it again"
        )
        yield {"number": number + 1, "frame_rate": rate, "problem": problem}


def _stated_length_s(container: Any, stream: Any, step_s: float) -> float:
    if container.format.name == "avi":  # FFmpeg shortens a cut-off AVI's duration, not its count.
        return float(stream.frames * step_s)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return 0 if container.streams.audio else (container.duration or 0) / 1e6


def _creation_time(container: Any) -> datetime | None:
    """Cameras write their own clock here, though the format calls it UTC."""
    try:
        return datetime.fromisoformat(container.metadata.get("creation_time", "")[:19])
    except ValueError:
        return None
