"""What the camera-trap formats share: one entry for each file, by its relative path."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from ood_edge.calibrate.conversion.observations import ObservedFrame, observe
from ood_edge.calibrate.data.samples import list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.history import folders_above, path_of, source_folder
from ood_edge.runtime.results.photos import Photos

_EXAMPLES = 5


@dataclass(frozen=True)
class MediaFile:
    name: str
    """From the folder that holds every source, with forward slashes."""
    frames: list[ObservedFrame]
    """A still's one, or a video's in order."""
    replaced: bool
    """The name now belongs to another picture."""


@dataclass
class Omissions:
    """Files that a format has no place for. Only the first few names are remembered."""

    count: int = 0
    labelled: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, text: str, is_labelled: bool = False) -> None:
        self.count += 1
        if is_labelled:
            self.labelled += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(text)

    def listed(self) -> str:
        return list_some(self.examples, _EXAMPLES, total=self.count)

    def report(self, what: str, remedy: str) -> None:
        if self.count:
            labelled = f" {self.labelled} of them have a person's label." if self.labelled else ""
            log.warning(
                "Left out %d %s.%s %s\n%s", self.count, what, labelled, remedy, self.listed()
            )


def media_files(photos: Photos) -> Iterator[MediaFile]:
    """One file at a time. Results that have no file are left out, with a warning."""
    top, renamed = _find_top(photos)
    fileless, names_taken = Omissions(), set()
    for own in photos.by_file():
        first, replaced = own[0].result, own[0].replaced
        if (path := path_of(first)) is None:
            fileless.add(first.source or first.id, own[0].label is not None)
            continue
        folder = source_folder(first) or ""
        name = path.removeprefix(folder if folder in renamed else top).lstrip(os.sep)
        if folder in renamed and not replaced:
            replaced = name in names_taken or photos.history.has_path(os.path.join(top, name))
            names_taken.add(name)
        yield MediaFile(name.replace(os.sep, "/") or ".", list(map(observe, own)), replaced)
    fileless.report("results that have no file", "--to csv keeps them.")


def _find_top(photos: Photos) -> tuple[str, set[str]]:
    """The folder that holds every source; and the names that it had, if it is the only source.

    A photo that was deleted or overwritten before the folder was renamed still has an old name.
    """
    folders = {folder for photo in photos if (folder := source_folder(photo.result))}
    if not folders:
        raise OodEdgeError(
            "These results are from streams or uploads, and this format lists files. Use --to csv."
        )
    left = photos.folders_left if len(folders) > 1 else {}
    renamed = {folder for folder in folders if folder in left and not os.path.isdir(folder)}
    present = list(folders - renamed)
    # A folder that holds the other is not its old name, even if neither is there now.
    if len(present) != 1 or folders_above(present[0], renamed):
        renamed = set()
    try:
        top = os.path.commonpath(list(folders - renamed))
    except ValueError as error:
        raise OodEdgeError(
            "These results are from several drives, and this format has one top folder. Copy the "
            "photos into one folder, run on that, and convert again."
        ) from error
    log.info("Paths start from %s.", top)
    if not os.path.isdir(top):
        log.info("That folder is not there now. If it has moved, the same paths start from there.")
    return top, renamed
