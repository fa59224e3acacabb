"""Finding the very picture that a result was about, wherever it is now."""

import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.identity import image_id
from ood_edge.runtime.media.images import Preprocessing, decode, read_file
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import StrPath

THUMBNAIL_PX = 256
_LARGEST_PX = 2560
_JPEG_START = b"\xff\xd8\xff"


class Originals:
    """A file counts only if its content gives the result's id, so it is safe to try many places."""

    def __init__(self, results: Path, roots: Sequence[StrPath] = ()) -> None:
        self._beside = results.absolute().parent
        self._roots = [Path(root) for root in roots]
        self._found: set[str] = set()
        for root in self._roots:
            if not root.is_dir():
                raise OodEdgeError(
                    f"--root {root} is not a folder. Check the path, and that the card is mounted."
                )

    def read(self, row: Result) -> bytes:
        """The image file's bytes.

        Raises:
            ImageError: with the cause and the remedy, in sentences for the reviewer.
        """
        problem = None
        for path in dict.fromkeys(self._places(row)):
            if not os.path.isfile(path):
                continue
            try:
                content = read_file(path)
            except ImageError as error:
                problem = f"{path}: {error}."
                continue
            # A frame's id comes from its video, so its JPEG is known by its name alone.
            if row.frame is not None or image_id(row.source, content) == row.id:
                self._found.add(row.id)
                return content
            problem = (
                "The file has changed since it was scored, as when a card is reused. "
                "If you have a copy of the old one, give its folder as --root."
            )
        raise ImageError(problem or _why_missing(row))

    def require(self, row: Result) -> None:
        """Raise as `read` does, unless the picture has been found before."""
        if row.id not in self._found:
            self.read(row)

    def jpeg(self, row: Result, *, thumbnail: bool) -> bytes:
        """The picture as a browser can show it. A whole JPEG is left as it is, for zooming."""
        content = self.read(row)
        if content.startswith(_JPEG_START) and not thumbnail:
            return content
        side = THUMBNAIL_PX if thumbnail else _LARGEST_PX
        side = max(1, min(side, max(row.width or side, row.height or side)))
        frame = decode(content, Preprocessing(side))
        if frame.bits_used is not None:  # 12 bits in a 16-bit file would look black.
            frame = decode(content, Preprocessing(side, bit_depth=max(8, frame.bits_used)))
        width, height = (max(1, length * side // max(frame.size_wh)) for length in frame.size_wh)
        buffer = io.BytesIO()
        picture = Image.fromarray(frame.pixels).resize((width, height))
        picture.save(buffer, "JPEG", quality=85 if thumbnail else 95)
        return buffer.getvalue()

    def _places(self, row: Result) -> Iterator[Path]:
        """A relative path started from wherever `run` did: here, or beside the results."""
        if row.kept:
            kept = Path(row.kept)
            yield kept
            for folder in (self._beside, *self._roots):
                yield from (folder.joinpath(*kept.parts[i:]) for i in range(len(kept.parts)))
        if row.source and row.frame is None:
            source = Path(row.source)
            inside = row.root not in (None, row.source) and source.is_relative_to(row.root or "")
            tail = source.relative_to(row.root or "") if inside else source.name
            yield from (root / tail for root in self._roots)
            yield from (source, self._beside / source)


def _why_missing(row: Result) -> str:
    if row.frame is None and row.source:
        return "The file is not there. Mount the card, or start again with --root FOLDER."
    if row.kept:
        return "Its saved copy is gone. If that folder has moved, start again with --root FOLDER."
    return "No picture of this frame was saved. `run --keep` saves them."
