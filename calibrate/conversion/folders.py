"""`--to folders`: copies of the files, in a folder for each species that their event holds."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from ood_edge.calibrate.conversion.archive import Archive, Event
from ood_edge.calibrate.conversion.copies import Copier, safe_name
from ood_edge.calibrate.conversion.omissions import Omissions
from ood_edge.calibrate.conversion.spreadsheet import open_table
from ood_edge.calibrate.data.formats.own_exports import SORTED, SORTED_COLUMNS
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import track
from ood_edge.runtime.results.categories import EMPTY, NEEDS_REVIEW, names_empty
from ood_edge.runtime.results.photos import Photo


def write_folders(archive: Archive, folder: Path) -> None:
    archive.require_files()
    folder.mkdir()
    with open_table(folder / SORTED, list(SORTED_COLUMNS)) as note:
        _copy_events(archive, Copier(archive, folder), note)


def _copy_events(archive: Archive, copier: Copier, note: Callable[[list[object]], object]) -> None:
    folders = _Folders()
    fileless, unread = Omissions(), Omissions()
    videos_copied: set[tuple[str, str]] = set()  # A long one is in several events.
    for event in track(archive.events(), "Copying events", None):
        for name, frames in _files(event, archive):
            first = frames[0].result
            if name is None:
                fileless.add(first.source or first.id, frames[0].label is not None)
            elif all(photo.result.status == "error" for photo in frames):
                unread.add(name)
            else:
                for place in folders.of(event, frames):
                    target = f"{place}/{name}"
                    key = target, str(first.file and first.file.picture)
                    if key not in videos_copied and (copy := copier.copy(frames, target)):
                        note([copy, *folders.whose(place, frames[0]), event.id, first.camera])
                    if first.frame is not None:
                        videos_copied.add(key)
    copier.report()
    fileless.report("results that have no file", "--to csv keeps them.")
    unread.report("files that could not be read", "--to csv says why.")
    if not copier.copied:
        raise OodEdgeError("There is no file to copy. The messages above say why.")


def _files(event: Event, archive: Archive) -> Iterator[tuple[str | None, list[Photo]]]:
    """A video's frames go together. Two photos that have had one name do not."""
    files: defaultdict[tuple[str | None, object], list[Photo]] = defaultdict(list)
    for photo in event.photos:
        name = archive.paths.name_of(photo.result)
        is_video = name is not None and photo.result.frame is not None
        files[name, photo.replaced if is_video else photo.index].append(photo)
    return ((name, frames) for (name, _), frames in files.items())


class _Folders:
    """Labels that differ never share a folder, though their safe names may be the same."""

    def __init__(self) -> None:
        self._by_label: dict[str, str] = {}
        self._taken = {NEEDS_REVIEW}

    def of(self, event: Event, frames: list[Photo]) -> list[str]:
        if all(_is_labelled_empty(photo) for photo in frames):
            return [self._name(EMPTY)]
        return [self._name(species.label) for species in event.call.species] or [NEEDS_REVIEW]

    def whose(self, place: str, photo: Photo) -> tuple[str, str | None]:
        """`labelled_by` and `unseen`. Only a label of this very frame makes a copy a person's."""
        if (said := photo.label) is None:
            return "machine", None
        labels = [said.label] if said.label else []
        labels += [one.label for one in said.others] + [box.label for box in said.boxes or ()]
        own = map(self._name, [EMPTY] if _is_labelled_empty(photo) else labels)
        return "human" if place in own else "machine", "yes" if said.unseen else None

    def _name(self, label: str) -> str:
        key = EMPTY if names_empty(label) else label_key(label)
        if key not in self._by_label:
            name = EMPTY if key == EMPTY else safe_name(label)
            while label_key(name) in self._taken or (names_empty(name) and key != EMPTY):
                name += "_"
            self._by_label[key] = name
            self._taken.add(label_key(name))
        return self._by_label[key]


def _is_labelled_empty(photo: Photo) -> bool:
    said = photo.label
    return said is not None and (names_empty(said.label) or (not said.label and said.boxes == ()))
