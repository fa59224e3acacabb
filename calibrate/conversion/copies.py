"""Copies of the original files, under names that any drive can hold. No original is touched."""

import os
import re
import shutil
from pathlib import Path, PurePosixPath

from pathvalidate import sanitize_filename
from PIL import ExifTags, Image

from ood_edge.calibrate.conversion.archive import Archive
from ood_edge.calibrate.conversion.clocks import time_of
from ood_edge.calibrate.conversion.omissions import Omissions
from ood_edge.calibrate.conversion.people import blur
from ood_edge.runtime.errors import ImageError
from ood_edge.runtime.media.images import Preprocessing, decode, read_file, size_of
from ood_edge.runtime.media.regions import WHOLE, Region
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.history import path_of
from ood_edge.runtime.results.holding import holds
from ood_edge.runtime.results.photos import Photo

_LONGEST_NAME_BYTES = 200
"""It leaves room for a suffix, and for what tells two names apart."""


def safe_name(text: str) -> str:
    """One name, which is not hidden, leads nowhere else, and is allowed on Windows too."""
    shown = "".join(letter if letter.isprintable() else "_" for letter in text)
    name = sanitize_filename(shown, "_", max_len=_LONGEST_NAME_BYTES)
    return re.sub(r"\.{2,}", "_", name).strip(". ") or "_"


class Copier:
    def __init__(self, archive: Archive, folder: Path) -> None:
        self._archive, self._folder = archive, folder
        self.copied = self._blurred = self._with_people = 0
        self._missing, self._videos = Omissions(), Omissions()

    def copy(self, frames: list[Photo], name: str) -> str | None:
        """Copy the file of `frames` to `name`, or near it. Return where, or None if it was not."""
        first, source = frames[0], path_of(frames[0].result) or ""
        is_labelled = any(photo.label for photo in frames)
        is_unread = all(photo.result.status == "error" for photo in frames)
        may_show_anyone = is_unread and self._archive.people.action != "keep"
        if may_show_anyone or not holds(source, first.result):  # The card may have been reused.
            self._missing.add(source, is_labelled)
            return None
        if not (regions := self._to_blur(frames)):
            target = self._free_path(name)
            shutil.copyfile(source, target)
            if self._archive.is_near_people(first):
                self._with_people += 1
        elif first.result.frame is not None:
            self._videos.add(source, is_labelled)
            return None
        else:
            try:
                picture = blur(_upright(source), regions)
            except ImageError:
                self._missing.add(source, is_labelled)
                return None
            target = self._free_path(name if _is_jpeg(name) else f"{name}.jpg")
            picture.save(target, "JPEG", quality=92, exif=_only_the_time(first))
            self._blurred += 1
        # A video's time may be known only from its file's.
        status = os.stat(source)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        self.copied += 1
        return target.relative_to(self._folder).as_posix()

    def report(self) -> None:
        log.info("Made %d copies, of which %d are blurred.", self.copied, self._blurred)
        if self._with_people:
            log.warning(
                "%d of the copies are of events that show people. Before you share them, convert "
                "again with --people omit or --people blur.",
                self._with_people,
            )
        self._videos.report("videos that show people", "Only stills can be blurred.")
        self._missing.report(
            "files that are gone, changed or unreadable",
            "If they have moved, run on their present folder, and convert again.",
        )

    def _to_blur(self, frames: list[Photo]) -> list[Region]:
        """The model's boxes of people count even where a label has overruled them."""
        people = self._archive.people
        if people.action == "keep":
            return []
        boxes = [region for photo in frames for region in people.regions(photo)]
        return boxes or ([WHOLE] if any(map(self._archive.is_near_people, frames)) else [])

    def _free_path(self, name: str) -> Path:
        path = PurePosixPath(name)
        folder = self._folder.joinpath(*map(safe_name, path.parent.parts))
        folder.mkdir(parents=True, exist_ok=True)
        stem, suffix = safe_name(path.stem), f".{safe_name(path.suffix)}" if path.suffix else ""
        target, number = folder / f"{stem}{suffix}", 1
        while target.exists():  # Only the drive knows which names it takes for the same.
            number += 1
            target = folder / f"{stem}-{number}{suffix}"
        return target


def _is_jpeg(name: str) -> bool:
    return name.lower().endswith((".jpg", ".jpeg"))


def _upright(path: str) -> Image.Image:
    content = read_file(path)
    width, height = size_of(content)
    return Image.fromarray(decode(content, Preprocessing(width, height_px=height)).pixels)


def _only_the_time(photo: Photo) -> Image.Exif:
    """The rest of the original's metadata may hold a sharp thumbnail."""
    exif = Image.Exif()
    if time := time_of(photo.result):
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = (
            f"{time:%Y:%m:%d %H:%M:%S}"
        )
    return exif
