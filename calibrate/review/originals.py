"""Finding the very picture that a result was about, wherever it is now."""

import io
import os
import threading
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.frames import as_jpeg
from ood_edge.runtime.media.images import Preprocessing, decode, read_file, size_of
from ood_edge.runtime.media.regions import WHOLE, Region, covering_size
from ood_edge.runtime.media.video import is_video, read_frames
from ood_edge.runtime.results.holding import holds
from ood_edge.runtime.results.pictures import picture_size
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import StrPath

THUMBNAIL_PX = 320
_LARGEST_PX = 16384
_JPEG_START = b"\xff\xd8\xff"
_FRAMES_REMEMBERED = 128
_FRAMES_BEFORE = 20


class Originals:
    """A file counts only if it holds the result's picture, so it is safe to try many places."""

    def __init__(self, results: Path, roots: Sequence[StrPath] = ()) -> None:
        self._beside = results.absolute().parent
        self._roots = [Path(root) for root in roots]
        self._found: set[str] = set()
        self._videos = _VideoFrames()
        for root in self._roots:
            if not root.is_dir():
                raise OodEdgeError(
                    f"--root {root} is not a folder. Check the path, and that the card is mounted."
                )

    def expect(self, rows: Iterable[Result]) -> None:
        """Say which rows will be read, so that each video is decoded once and not once a frame."""
        self._videos.expect(rows)

    def read(self, row: Result) -> bytes:
        """The image file's bytes, or a JPEG of a video's frame.

        Raises:
            ImageError: with the cause and the remedy, in sentences for the reviewer.
        """
        copies = [path for path in self._copies(row) if path.is_file()]
        sources = [path for path in self._sources(row) if path.is_file()]
        content = None
        if row.frame is None and row.source is not None:
            # The source goes first, since its metadata may have been corrected.
            if found := next((path for path in sources + copies if holds(path, row)), None):
                content = read_file(found)
        elif copies:  # A frame's JPEG, or an upload, is known by its name alone.
            content = read_file(copies[0])
        elif found := next((path for path in sources if holds(path, row)), None):
            content = self._videos.jpeg(found, row)
        if not content:
            raise ImageError(_why_missing(row, sources + copies))
        self._found.add(row.id)
        return content

    def was_found(self, row: Result) -> bool:
        return row.id in self._found

    def jpeg(self, row: Result, *, thumbnail: bool, crop: Region = WHOLE) -> bytes:
        """The picture as a browser can show it. A whole JPEG is left as it is, for zooming."""
        content = self.read(row)
        if content.startswith(_JPEG_START) and not thumbnail:
            return content
        size_wh = covering_size(crop, size_of(content))
        width, height = min(
            size_wh, picture_size(size_wh, THUMBNAIL_PX if thumbnail else _LARGEST_PX)
        )
        shown = Preprocessing(width, height_px=height)
        frame = decode(content, shown, crop)
        if frame.bits_used is not None:  # 12 bits in a 16-bit file would look black.
            frame = decode(content, replace(shown, bit_depth=max(8, frame.bits_used)), crop)
        buffer = io.BytesIO()
        Image.fromarray(frame.pixels).save(buffer, "JPEG", quality=85 if thumbnail else 95)
        return buffer.getvalue()

    def _copies(self, row: Result) -> Iterator[Path]:
        if row.kept:
            kept = Path(row.kept)
            yield kept
            for folder in (self._beside, *self._roots):
                yield from (folder.joinpath(*kept.parts[i:]) for i in range(len(kept.parts)))

    def _sources(self, row: Result) -> Iterator[Path]:
        """A relative path started from wherever `run` did: here, or beside the results."""
        if not has_file(row):
            return
        source = Path(row.source or "")
        inside = row.root not in (None, row.source) and source.is_relative_to(row.root or "")
        tail = source.relative_to(row.root or "") if inside else source.name
        yield from (root / tail for root in self._roots)
        if row.file:
            yield Path(row.file.path)
        yield from (source, self._beside / source)


class _VideoFrames:
    """Reads on through one video for as long as its frames are asked for in order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._expected: defaultdict[str | None, set[int]] = defaultdict(set)
        self._video: tuple[Path, int] | None = None
        self._frames: Iterator[tuple[int, np.ndarray]] = iter(())
        self._ahead: set[int] = set()
        self._jpegs: OrderedDict[tuple[object, int], bytes] = OrderedDict()

    def expect(self, rows: Iterable[Result]) -> None:
        with self._lock:
            for row in rows:
                if row.frame is not None and has_file(row):
                    self._expected[row.source].add(row.frame)

    def jpeg(self, path: Path, row: Result) -> bytes | None:
        wanted, video = row.frame or 0, (path, path.stat().st_ctime_ns)
        with self._lock:
            if (video, wanted) in self._jpegs:
                return self._jpegs[video, wanted]
            if video != self._video or wanted not in self._ahead:
                # The page asks for a visit's frames all at once, so those just before are next.
                expected = sorted(self._expected[row.source] | {wanted})
                self._ahead = set(expected[max(0, expected.index(wanted) - _FRAMES_BEFORE) :])
                self._video, self._frames = video, read_frames(path, sorted(self._ahead))
            for number, pixels in self._frames:
                self._ahead.discard(number)
                self._jpegs[video, number] = as_jpeg(pixels)
                if len(self._jpegs) > _FRAMES_REMEMBERED:
                    self._jpegs.popitem(last=False)
                if number >= wanted:
                    break
            return self._jpegs.get((video, wanted))


def has_file(row: Result) -> bool:
    return row.source is not None and (row.frame is None or is_video(row.source))


def _why_missing(row: Result, others: list[Path]) -> str:
    if unreadable := [path for path in others if not os.access(path, os.R_OK)]:
        return f"{unreadable[0]} cannot be read. Check its permissions."
    if others:
        return (
            "The file has changed since it was scored, as when it is damaged or a card is reused. "
            "If you have a copy of the old one, put it back, or give its folder as --root."
        )
    if row.kept and row.frame is not None:
        return "Its saved copy is gone. If that folder has moved, start again with --root FOLDER."
    if has_file(row):
        return "The file is not there. Mount the card, or start again with --root FOLDER."
    return "No picture of this frame was saved. `run --keep` saves them."
