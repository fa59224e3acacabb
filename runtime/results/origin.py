"""The fields of a row that say where and when its frame is from. No model has a say in them."""

from typing import Any

import msgspec

from ood_edge.runtime.media.files import camera_name, is_stream
from ood_edge.runtime.media.frames import Frame
from ood_edge.runtime.media.metadata import Metadata


def origin_of(frame: Frame, metadata: Metadata | None = None) -> dict[str, Any]:
    """`metadata` is the image's own, or None if the image could not be opened."""
    file, captured_at, is_inferred = frame.file, frame.captured_at, frame.time_is_inferred
    camera = frame.source if is_stream(frame.source) else None
    if frame.source is None:
        camera = frame.camera or None
    if metadata is not None:
        if metadata.captured_at is not None:
            captured_at, is_inferred = metadata.captured_at, False
        if camera is None and frame.source is not None:
            camera = camera_name(frame.source, metadata.camera or frame.camera)
        if file is not None and metadata.orientation != file.orientation:
            file = msgspec.structs.replace(file, orientation=metadata.orientation)
    precision = "auto" if frame.number is None else "milliseconds"
    return {
        "source": frame.source,
        "root": frame.root,
        "file": file,
        "frame": frame.number,
        "frame_rate": frame.frame_rate,
        "frame_time_s": frame.time_s,
        "captured_at": captured_at.isoformat(timespec=precision) if captured_at else None,
        "camera": camera,
        "event": frame.event,
        "warnings": ("time_inferred",) if is_inferred else (),
    }
