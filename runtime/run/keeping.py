"""Copies of the frames that go to review, and of the parts that do not pass."""

import queue
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.decoding import opening
from ood_edge.runtime.media.frames import Frame, as_jpeg
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.results.row import Digest, Result
from ood_edge.runtime.run.keep_folder import KeepFolder, number_of
from ood_edge.runtime.run.parts import Seen

MAX_UNSAVED = 32


class _Copy(NamedTuple):
    seen: Seen
    original: str
    marked: str | None
    """The names of the two files."""


class Keeper:
    """`in_background`, a row names its copy before that is saved, so that no verdict waits.

    Attributes:
        refused: how many frames were not saved.
    """

    def __init__(self, folder: KeepFolder, in_background: bool) -> None:
        self._folder, self._failing = folder, LastingFault()
        self.refused = 0
        self._unsaved: queue.Queue[_Copy | None] = queue.Queue(MAX_UNSAVED)
        self._saver = threading.Thread(target=self._keep_saving, daemon=True)
        if in_background:
            self._saver.start()

    def keep(self, row: Result, seen: Seen, *, can_wait: bool) -> Result:
        """`row` with the paths of its copies, or with the warning `not_kept`."""
        if row.kept or seen.frame.image is None or not row.is_worth_keeping:
            return row
        stem = self._folder.stem_for(row.id)
        has_marks = seen.row.verdict in ("reject", "review") and row.picture is None
        copy = _Copy(seen, stem + _suffix(seen.frame), f"{stem}.marked.jpg" if has_marks else None)
        if not (self._queue(copy, can_wait) if self._saver.is_alive() else self._save(copy)):
            return replace(row, warnings=(*row.warnings, "not_kept"))
        picture = row.picture if copy.marked is None else str(self._folder.path / copy.marked)
        return replace(row, kept=str(self._folder.path / copy.original), picture=picture)

    def _queue(self, copy: _Copy, can_wait: bool) -> bool:
        try:
            self._unsaved.put(copy, block=can_wait)
        except queue.Full:
            self._refuse("they come faster than they can be saved. Use a faster drive.")
            return False
        return True

    def _keep_saving(self) -> None:
        while copy := self._unsaved.get():
            self._save(copy)

    def _save(self, copy: _Copy) -> bool:
        seen = copy.seen
        assert seen.frame.image is not None
        try:
            image = seen.frame.image()
            data = as_jpeg(image) if isinstance(image, np.ndarray) else image
            self._folder.save(copy.original, data)
            if copy.marked:
                self._folder.save(copy.marked, seen.marked_jpeg())
        except (OSError, OodEdgeError) as error:
            self._refuse(error)
            return False
        if self._unsaved.empty():
            self._failing.end("Frames are being kept in %s again.", self._folder.path)
        return True

    def _refuse(self, cause: object) -> None:
        self._failing.begin("Frames are not being kept in %s: %s", self._folder.path, cause)
        self.refused += 1

    def report_lost(self, latest_rows: Iterable[Digest]) -> None:
        """Of the copies that a killed station had named, those after the last that it saved."""
        saved = self._folder.last_number
        lost = [
            row
            for row in latest_rows
            if row.kept and Path(row.kept).parent == self._folder.path
            if number_of(row.kept) > saved
        ]
        if lost:
            parts = ", ".join(row.part_id or row.id for row in lost)
            self._failing.begin("The last run ended before it had saved pictures of: %s.", parts)

    @property
    def evicted(self) -> int:
        return self._folder.evicted

    @property
    def is_failing(self) -> bool:
        return self._failing.is_on

    @property
    def is_full(self) -> bool:
        return self._folder.evicting.is_on or self.is_failing

    def close(self) -> None:
        if self._saver.is_alive():
            self._unsaved.put(None)
            self._saver.join()
        self._folder.close()


def _suffix(frame: Frame) -> str:
    if frame.number is not None:
        return ".jpg"
    suffix = Path(frame.source or "").suffix
    if frame.source is None and frame.image and isinstance(data := frame.image(), bytes):
        with suppress(ImageError), opening.as_image_errors():
            kind = str(opening.open_image(data).format).lower()
            suffix = ".jpg" if kind in ("jpeg", "mpo") else f".{kind}"
    return suffix if re.fullmatch(r"\.\w+", suffix) else ""
