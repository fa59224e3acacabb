"""What is now true of each photo, given all the rows that were ever written.

A photo keeps one id. Its latest scored row is true of it, and says where its file is. The *holder*
of a path is the photo that was seen there last; for a video, that is its first frame.
"""

import os
from array import array
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from ood_edge.runtime.media.files import UNLISTED, is_stream
from ood_edge.runtime.media.video import MEDIA_SUFFIXES
from ood_edge.runtime.results.hash_index import text_hash
from ood_edge.runtime.results.row import Digest, Result

Row = Digest | Result

_FAILED, _TIMED, _HAS_VERDICT = 1, 2, 4


def path_of(row: Row) -> str | None:
    """The absolute path of the row's file. A camera's frames and a source's faults have none."""
    if row.file is not None:
        return row.file.path
    if row.source is None or is_stream(row.source) or row.scoring_id is not None:
        return None
    if row.error and os.path.splitext(row.source)[1].lower() not in MEDIA_SUFFIXES:
        return None
    return os.path.abspath(row.source)  # A row without `file` is read from where it was run.


def source_folder(row: Result) -> str | None:
    """The `SOURCE` that the file was found in, made absolute; or the folder of one named alone."""
    if (path := path_of(row)) is None:
        return None
    inside = (row.source or "").removeprefix(row.root or "").lstrip("/" + os.sep)
    if not inside:
        return os.path.dirname(path)
    return path.removesuffix(inside).rstrip(os.sep) or os.sep


def picture_key(row: Row) -> int:
    """0 if the file could not be read, or if the row does not say."""
    return text_hash(row.file.picture) if row.file and row.file.picture else 0


def folders_above(path: str, folders: Iterable[str]) -> set[str]:
    return {folder for folder in folders if path.startswith(os.path.join(folder, ""))}


class History:
    """A few numbers for each row, in the order of the rows. Each array has one entry a row.

    Attributes:
        ids, paths, pictures: the `text_hash` of each, or 0.
        unlisted: the folders that could not be listed, and in which nothing was seen since.
        merged: the hashes of the ids that turned out to be another photo's.
        moved_with: for a frame whose video has moved since its row, the first frame's latest row.
    """

    def __init__(self, rows: Iterable[tuple[int, Row]]) -> None:
        self.unlisted: dict[str, list[int]] = {}
        self._listed_again: list[int] = []
        self.merged: set[int] = set()
        table, first_frames = array("q"), {}
        for index, (position, row) in enumerate(rows):
            identifier = holder = text_hash(row.id)
            path = path_of(row)
            path_key = 0 if path is None else text_hash(path)
            if row.frame == 0:
                first_frames[path_key] = identifier
            elif row.frame is not None:
                holder = first_frames.get(path_key, 0)
            if row.earlier_ids:
                self.merged.update(map(text_hash, row.earlier_ids))
            flags = self._flags(row, path, index)
            table.extend(
                (position, identifier, path_key, holder, picture_key(row), row.frame or 0, flags)
            )
        columns = np.frombuffer(table, np.int64).reshape(-1, 7).T
        self.positions, self.ids, self.paths, self._holders = columns[:4]
        self.pictures, self.frames, self._row_flags = columns[4:]
        self.failed = self._row_flags & _FAILED > 0
        self.moved_with = self._move_frames_with_their_videos()

    def _move_frames_with_their_videos(self) -> dict[int, int]:
        """A run at another --fps meets only some of the frames that have rows."""
        frames = np.flatnonzero((self.frames > 0) & (self._holders != 0) & ~self.failed)
        if not len(frames):
            return {}
        order = self.ids.argsort()
        firsts = self.latest[order[self.ids.searchsorted(self._holders[frames], sorter=order)]]
        is_behind = (self.paths[firsts] != self.paths[frames]) & (self.latest[frames] < firsts)
        frames, firsts = frames[is_behind], firsts[is_behind]
        self.paths[frames] = self.paths[firsts]
        return dict(zip(frames.tolist(), firsts.tolist(), strict=True))

    def _flags(self, row: Row, path: str | None, index: int) -> int:
        if row.status != "error":
            if self.unlisted and path:
                for folder in folders_above(path, self.unlisted):
                    self._listed_again += self.unlisted.pop(folder)
            return 0
        flags = _FAILED
        if path and (row.error or "").startswith(UNLISTED):
            self.unlisted.setdefault(path, []).append(index)
        if row.captured_at:
            flags |= _TIMED
        if row.verdict:
            flags |= _HAS_VERDICT
        return flags

    def __len__(self) -> int:
        return len(self.ids)

    def has_path(self, path: str) -> bool:
        key, known = text_hash(path), self._sorted_paths
        return bool(known.searchsorted(key, "right") > known.searchsorted(key))

    @cached_property
    def _sorted_paths(self) -> np.ndarray:
        return np.sort(self.paths)

    @cached_property
    def latest(self) -> np.ndarray:
        """For each row, the index of its photo's latest scored row, else of its latest failure."""
        return _last_with_same(self.ids, prefer=~self.failed)

    @cached_property
    def replaced(self) -> np.ndarray:
        """Whether another picture has been seen under the row's name since."""
        last = _last_with_same(self.paths)
        other_picture = self.failed & (self.pictures != self.pictures[last])
        return (self.paths != 0) & ((self._holders != self._holders[last]) | other_picture)

    def true_rows(self) -> np.ndarray:
        """The index of one row for each photo, and of each failure that is not past."""
        indices = np.arange(len(self))
        is_merged = np.isin(self.ids, np.fromiter(self.merged, np.int64))
        return indices[(self.latest == indices) & ~is_merged & ~self._past_failures()]

    def true_rows_by_file(self) -> tuple[np.ndarray, np.ndarray]:
        """`true_rows` with each video's frames together and in order; and each one's file."""
        rows = self.true_rows()
        files = np.where(self.paths == 0, self.ids, self.paths ^ self._holders)[rows]
        files = _last_with_same(files)
        order = np.lexsort((self.frames[rows], files))
        return rows[order], files[order]

    def _past_failures(self) -> np.ndarray:
        """A failure is past once its name has been read again, unless it stands for a lost picture.

        It does if it has a capture time, or if a part got its verdict from it and the file that
        was there before has not come back.
        """
        flags, indices = self._row_flags, np.arange(len(self))
        _, firsts, holders = np.unique(self._holders, return_index=True, return_inverse=True)
        holder_first_seen = firsts[holders]
        came_back = holder_first_seen[_last_with_same(self.paths)] < indices
        is_lost = (flags & _TIMED > 0) | ((flags & _HAS_VERDICT > 0) & ~came_back)
        past = self.failed & self.replaced & ~is_lost
        past[self._listed_again] = True
        return past


def _last_with_same(keys: np.ndarray, prefer: np.ndarray | None = None) -> np.ndarray:
    """For each key, the index of the last one that equals it; among the `prefer`red, if any is."""
    order = keys.argsort(kind="stable") if prefer is None else np.lexsort((prefer, keys))
    ordered, last = keys[order], np.empty_like(order)
    last[order] = order[ordered.searchsorted(ordered, "right") - 1]
    return last
