"""Finding the images under the files and folders that a user names."""

import errno
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import SUFFIXES, UNREADABLE_SUFFIXES
from ood_edge.runtime.storage import StrPath

PIPELINE_PREFIX = "gst:"
UNLISTED = "cannot list the folder"
VIDEO_SUFFIXES = frozenset(
    {".avi", ".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".wmv", ".asf"}
    | {".mts", ".m2ts", ".ts", ".mpg", ".mpeg"}
)

_SYSTEM_FOLDERS = frozenset(
    {"system volume information", "$recycle.bin", "recycler", "__macosx", "lost+found", "@eadir"}
)
# DCIM/100RECNX, and dates such as 20270102 or 2027/01/02.
_DATE = r"20\d\d[-_/\\]?(0[1-9]|1[0-2])[-_/\\]?(0[1-9]|[12]\d|3[01])"
_ROLLOVER = re.compile(rf"([/\\](DCIM([/\\]\d{{3}}\w{{5}})?|{_DATE}))+$")


@dataclass(frozen=True)
class SourceFile:
    path: str
    """Starts with `root`."""
    root: str
    """The file or folder as the user typed it."""
    problem: str | None = None
    """Set for what cannot be listed or examined, so that it does not pass as an empty folder."""


class Drive:
    """What holds a folder. An unplugged drive can leave its mount point behind, empty."""

    def __init__(self, folder: str) -> None:
        self._folder, self._is_mount = folder, os.path.ismount(os.path.realpath(folder))

    def is_there(self) -> bool:
        is_mount = os.path.ismount(os.path.realpath(self._folder))
        self._is_mount |= is_mount
        return os.path.isdir(self._folder) and is_mount == self._is_mount


def camera_name(path: str, exif_camera: str) -> str:
    """The file's folder, less the subfolders that cameras make as they fill, and EXIF's name."""
    folder = _ROLLOVER.sub("", os.sep + os.path.dirname(os.path.normpath(path)))[1:] or "."
    return f"{folder} ({exif_camera})" if exif_camera else folder


def is_stream(source: str | None) -> bool:
    starts = "rtsp://", "rtsps://", "/dev/video", "/dev/v4l/", PIPELINE_PREFIX
    return (source or "").startswith(starts)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def is_video(path: str) -> bool:
    return path[path.rfind(".") :].lower() in VIDEO_SUFFIXES


def camera_order(path: str) -> tuple[str, str]:
    """A key that sorts by the camera's count, whatever letters it puts before that."""
    name = os.path.basename(path)
    return re.sub(r"\D", "", os.path.splitext(name)[0]), name


def find_images(
    roots: Iterable[StrPath], skipped: Counter[str] | None = None, suffixes: Set[str] = SUFFIXES
) -> Iterator[SourceFile]:
    """Yield image files in name order, each folder once however many links lead to it.

    Stills and videos that share a folder come in `camera_order`, so that an event's files are
    together. A file named outright is always yielded. `skipped` counts what was passed over,
    by kind.

    Raises:
        OodEdgeError: at once, if a root does not exist.
    """
    typed = list(dict.fromkeys(os.fspath(root) for root in roots))
    for root in typed:
        if not os.path.exists(root):
            raise OodEdgeError(
                f"{root} does not exist. Check the path, and that the card or drive is mounted."
            )
    return _walk(typed, Counter() if skipped is None else skipped, suffixes)


def _walk(roots: list[str], skipped: Counter[str], suffixes: Set[str]) -> Iterator[SourceFile]:
    visited: set[str] = set()
    for root in roots:
        if not os.path.isdir(root):
            yield SourceFile(root, root)
            continue
        stack = [root]
        while stack:
            folder = stack.pop()
            if (real := os.path.realpath(folder)) in visited:
                continue
            visited.add(real)
            try:
                folders, files = _list_folder(folder, root, skipped, suffixes)
            except OSError as error:
                yield SourceFile(folder, root, f"{UNLISTED}: {error.strerror}")
                continue
            yield from files
            stack.extend(reversed(folders))


def _list_folder(
    folder: str, root: str, skipped: Counter[str], suffixes: Set[str]
) -> tuple[list[str], list[SourceFile]]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    folders, files = [], []
    for entry in entries:
        suffix = os.path.splitext(entry.name)[1].lower()
        if is_clutter(entry.name):
            skipped["hidden or system"] += 1
            continue
        try:
            is_folder = entry.is_dir()
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                skipped["broken link"] += 1
            else:  # It may be a folder of images.
                problem = f"cannot examine it: {error.strerror}"
                files.append(SourceFile(entry.path, root, problem))
            continue
        if is_folder:
            folders.append(entry.path)
        elif suffix in suffixes:
            files.append(SourceFile(entry.path, root))
        else:
            skipped[suffix or "no extension"] += 1
    if 0 < sum(is_video(file.path) for file in files) < len(files):
        files.sort(key=lambda file: camera_order(file.path))
    return folders, files


def describe_skipped(skipped: Counter[str]) -> str:
    kinds = ", ".join(f"{count} {kind}" for kind, count in skipped.most_common(8))
    message = f"Skipped {skipped.total()} files or folders that are not images: {kinds}."
    if unreadable := sorted(UNREADABLE_SUFFIXES & skipped.keys()):
        message += f" Pictures in {', '.join(unreadable)} cannot be read; convert them to JPEG."
    return message
