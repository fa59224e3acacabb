"""Paths as other tools and the user's tables have them: from the folder that holds every source."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import PureWindowsPath

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import camera_name, is_stream
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.history import folders_above, path_of, source_folder
from ood_edge.runtime.results.photos import Photos
from ood_edge.runtime.results.row import Result

Folder = tuple[str, ...]


class Paths:
    """It reads all the results once.

    Attributes:
        sources: the folders that were given to `run`, made absolute. Streams have none.
        top: the folder that holds them all, or "".
    """

    def __init__(self, photos: Photos) -> None:
        self.sources = {folder for photo in photos if (folder := source_folder(photo.result))}
        self._old_names = _old_names(self.sources, photos)
        self.top = ""
        if self.sources:
            self.top = _common_folder(self.sources - self._old_names)
            log.info("Paths start from %s.", self.top)
            if not os.path.isdir(self.top):
                log.info(
                    "That folder is not there now. If it has moved, the same paths start from "
                    "there."
                )

    def name_of(self, result: Result) -> str | None:
        """With forward slashes. None for a result that has no file."""
        if (path := path_of(result)) is None:
            return None
        start = source_folder(result) if self.has_old_name(result) else self.top
        return path.removeprefix(start or "").lstrip(os.sep).replace(os.sep, "/") or "."

    def has_old_name(self, result: Result) -> bool:
        """A photo that was deleted or overwritten before its folder was renamed still has one."""
        return bool(self._old_names) and source_folder(result) in self._old_names


def camera_of(result: Result) -> str:
    """A file that could not be opened has no `camera`, so its folder stands in."""
    if result.camera or result.source is None:
        return result.camera or ""
    return result.source if is_stream(result.source) else camera_name(result.source, "")


def folder_of(text: str) -> Folder:
    """A folder as it is typed on any system. `.` is `()`."""
    return PureWindowsPath(unicodedata.normalize("NFKC", text).strip("/\\")).parts


def folders_holding(name: str) -> Iterator[Folder]:
    """For a name from `Paths`, the innermost first."""
    parts = tuple(unicodedata.normalize("NFKC", name).split("/"))
    return (parts[:depth] for depth in reversed(range(len(parts))))


def _old_names(folders: set[str], photos: Photos) -> set[str]:
    """The names that the source has had, if there is only one source."""
    left = photos.folders_left if len(folders) > 1 else {}
    renamed = {folder for folder in folders if folder in left and not os.path.isdir(folder)}
    present = list(folders - renamed)
    # A folder that holds the other is not its old name, even if neither is there now.
    if len(present) != 1 or folders_above(present[0], renamed):
        return set()
    return renamed


def _common_folder(folders: set[str]) -> str:
    try:
        return os.path.commonpath(list(folders))
    except ValueError as error:
        raise OodEdgeError(
            "These results are from several drives, and this format has one top folder. Copy the "
            "photos into one folder, run on that, and convert again."
        ) from error
