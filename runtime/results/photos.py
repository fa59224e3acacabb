"""Reading results: each photo once, as it is now, with what a person said about it."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import groupby

import msgspec
import numpy as np

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import Label, LabelledBox, labels_path, read_labels
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.events import LONGEST_EVENT
from ood_edge.runtime.results.file import ResultsReader
from ood_edge.runtime.results.hash_index import text_hash
from ood_edge.runtime.results.history import History, path_of, source_folder
from ood_edge.runtime.results.row import Digest, Result
from ood_edge.runtime.storage import StrPath

# How each EXIF orientation moves a stored pixel, measured from the frame's centre.
_TURNS = {
    1: ((1, 0), (0, 1)),
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}


@dataclass(frozen=True, slots=True)
class Photo:
    """A still, one frame of a video or camera, or a failure to get one."""

    result: Result
    label: Label | None
    replaced: bool
    """Another picture has been seen under its name since."""
    index: int = -1
    """Its row's place in the `History`, by which `Photos.at` finds it again."""


class Photos:
    """The results as they are when this is made. Only a few numbers a row are held in memory.

    Args:
        scan: for a caller that takes its own notes of every row, in the same pass.
    """

    def __init__(
        self,
        results: StrPath,
        scan: Callable[[ResultsReader], Iterable[tuple[int, Digest]]] = ResultsReader.scan,
    ) -> None:
        with ExitStack() as stack:
            self._reader = stack.enter_context(closing(ResultsReader(results)))
            self.history = History(scan(self._reader))
            if not len(self.history):
                raise OodEdgeError(
                    f"{results} holds no results. Give the file that `ood-edge run -o` wrote."
                )
            stack.pop_all()
        self._labels: dict[str, Label] = {}

    def with_labels(self) -> "Photos":
        self._labels = read_labels(self._reader.path)
        keys = np.fromiter(map(text_hash, self._labels), np.int64)
        if strays := int(np.isin(keys, self.history.ids, invert=True).sum()):
            log.warning(
                "Left out %d labels of %s, whose results are not in %s or its earlier parts.",
                strays,
                labels_path(self._reader.path),
                self._reader.path,
            )
        return self

    def __iter__(self) -> Iterator[Photo]:
        """In the order of their latest rows."""
        return self.at(self.history.true_rows())

    def by_file(self) -> Iterator[list[Photo]]:
        """A still alone, or all of a video's frames in order."""
        rows, files = self.history.true_rows_by_file()
        for _, own in groupby(zip(files, rows, strict=True), key=lambda pair: pair[0]):
            if photos := list(self.at(row for _, row in own)):
                yield photos

    @cached_property
    def folders_left(self) -> dict[str | None, int]:
        """Each source folder in which photos have moved, with the last row that showed it."""
        history, folders = self.history, dict[str | None, int]()
        for index in np.flatnonzero(history.paths != history.paths[history.latest]):
            if row := self._reader.row_at(int(history.positions[index])):
                folder = source_folder(row)
                folders[folder] = max(folders.get(folder, 0), int(history.latest[index]))
        return folders

    def at(self, indices: Iterable[int]) -> Iterator[Photo]:
        for index in indices:
            result = self._row(index)
            if result is not None and not self._has_moved_on(result, index):
                is_replaced = bool(self.history.replaced[index])
                yield Photo(result, label_of(result, self._labels), is_replaced, int(index))

    def _row(self, index: int) -> Result | None:
        row = self._reader.row_at(int(self.history.positions[index]))
        first_index = self.history.moved_with.get(index)
        if row and first_index is not None and (first := self._row(first_index)):
            place = {name: getattr(first, name) for name in ("source", "root", "file", "camera")}
            into_video = timedelta(seconds=(row.frame or 0) / (row.frame_rate or math.inf))
            if row.captured_at is None or into_video <= LONGEST_EVENT:
                place["event"] = first.event
            return msgspec.structs.replace(row, **place)
        return row

    def _has_moved_on(self, result: Result, index: int) -> bool:
        """A file that failed may have no picture to follow it by. It went with those around it."""
        if result.status != "error" or result.verdict or result.captured_at:
            return False
        if (path := path_of(result)) is None or os.path.lexists(path):
            return False
        return self.folders_left.get(source_folder(result), 0) > index

    def __enter__(self) -> "Photos":
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()


def read_results(path: StrPath) -> Iterator[Result]:
    """The row that is now true of each photo, in order. Rows appended meanwhile are left out."""
    photos = Photos(path)

    def rows() -> Iterator[Result]:
        with photos:
            yield from (photo.result for photo in photos)

    return rows()


def label_of(result: Result, labels: dict[str, Label]) -> Label | None:
    """What a person said of the photo, under any id that it has had."""
    if result.status != "error":
        for identifier in (result.id, *result.earlier_ids):
            if identifier in labels:
                return _turned_like(labels[identifier], result)
    return None


def _turned_like(label: Label, result: Result) -> Label:
    """`label`, with its boxes still on their objects after a change of EXIF orientation."""
    now = result.file.orientation if result.file else None
    if not label.boxes or now is None or label.orientation in (None, now):
        return label
    turn = np.array(_TURNS[now]) @ np.array(_TURNS[label.orientation or 1]).T
    centre = np.array([result.width or 0, result.height or 0]) / 2
    old_centre = np.abs(turn.T @ centre)
    boxes = []
    for box in label.boxes:
        corners = (np.reshape(box.xyxy_px, (2, 2)) - old_centre) @ turn.T + centre
        left, top, right, bottom = np.sort(corners, axis=0).ravel().round(2).tolist()
        boxes.append(LabelledBox((left, top, right, bottom), box.label))
    return msgspec.structs.replace(label, boxes=tuple(boxes), orientation=now)
