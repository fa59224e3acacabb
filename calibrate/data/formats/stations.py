"""camtrapR's folders: `Station/Species/image`, or `Station/Camera/Species/image`.

By their shape they could be class folders with subfolders, so it is the names that decide.
"""

import os
import re
from collections import Counter

from ood_edge.calibrate.data.formats.mentions import Filed, Mention, join_copies, settle
from ood_edge.calibrate.data.formats.species_words import names_an_animal, survey_label, words_of
from ood_edge.calibrate.data.samples import (
    FIRST_FOLDER,
    LAST_FOLDER,
    DataSource,
    Sample,
    label_key,
    names_good_parts,
)
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import is_video
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import names_empty

_PLACES = {"station", "stn", "site", "cam", "camera", "trap", "ct", "location", "loc", "plot"}
_CLASSES = {"class", "type", "part", "defect", "grade", "label", "category", "species"}
_DIVISIONS = {"day", "night", "top", "side", "front", "back", "left", "right", "batch", "lot"} | {
    *("train", "val", "test", "images", "old", "new", "male", "female")
}
_OF_A_CAMERA = re.compile(r"dcim|\d{3}[a-z_]\w{4}|\d{4}[\d_-]*|(cam|camera|card|sd)[\W_]*[a-z]?\d*")


def species_level(files: Filed, source: DataSource, labelled: bool) -> int | None:
    """The depth of the species' folders, counted from 0. None if these are class folders."""
    if source.labels_from == FIRST_FOLDER:
        return None
    has_cameras = 2 * sum(len(folders) > 2 for folders in files.values()) > len(files)
    levels = [level for level in ((2, 1) if has_cameras else (1, 2)) if _names_at(files, level)]
    level = max(levels, key=lambda n: sum(map(names_an_animal, _names_at(files, n))), default=None)
    if source.labels_from != LAST_FOLDER:
        return level if level and _are_stations(files, level) else None
    if level is None and labelled:
        raise OodEdgeError(
            f"{source} has no folders of species inside its stations' folders. Give the folder "
            "that holds the stations, or leave out --labels-from."
        )
    return level


def read_stations(source: DataSource, files: Filed, level: int) -> list[Sample]:
    """A photo that is not yet in a species' folder has no label."""
    species = _names_at(files, level).keys()
    mentions = []
    for path, folders in files.items():
        # A station with one camera may have no folder for it.
        name = folders[min(level, len(folders) - 1)] if len(folders) > 1 else ""
        name = next((one for one in (name, *folders[2:3]) if one in species), "")
        mentions.append(
            Mention(Sample(path, survey_label(name), site=folders[0] if folders else None))
        )
    say = log.info if source.labels_from == LAST_FOLDER else log.warning
    say(
        "%s: reading the first folders as %d stations, and %s as species. If the first folders "
        "are the classes, add --labels-from first-folder.",
        source,
        len(_names_at(files, 0)),
        ", ".join(sorted(species)[:5]) + (" and so on" if len(species) > 5 else ""),
    )
    return settle(join_copies(mentions), source)


def _names_at(files: Filed, level: int) -> Counter[str]:
    """Each with the number of first folders that have it. A camera's folders do not count."""
    pairs = {(folders[0], folders[level]) for folders in files.values() if len(folders) > level}
    return Counter(n for _, n in pairs if not (level and _OF_A_CAMERA.fullmatch(label_key(n))))


def _are_stations(files: Filed, level: int) -> bool:
    first, inner = _names_at(files, 0), _names_at(files, level)
    # camtrapR's `imageRename` begins each name with its station.
    renamed = sum(os.path.basename(p).startswith(f"{f[0]}__") for p, f in files.items() if f)
    if 2 * renamed > len(files):
        return True
    if any(names_empty(name) or names_good_parts(name) for name in first):
        return False
    inner_animals, first_animals = (sum(map(names_an_animal, n)) / len(n) for n in (inner, first))
    if inner_animals or first_animals:  # A station may be called Bear Creek.
        is_filed_deep = 2 * sum(len(folders) > level for folders in files.values()) > len(files)
        return (
            first_animals < 0.5
            and inner_animals > first_animals
            and (is_filed_deep or len(inner) > 1)
        )
    are_codes = all(_is_a_station_code(name) for name in first)
    are_species = not any(_divides_a_class(name) for name in inner)
    are_shared = len(inner) > 1 and max(inner.values()) > 1
    are_photos = all(path.lower().endswith((".jpg", ".jpeg")) or is_video(path) for path in files)
    return are_codes and are_species and are_shared and are_photos


def _is_a_station_code(name: str) -> bool:
    words = set(words_of(name))
    is_code = name[0].isalpha() and any(map(str.isdigit, name)) and words.isdisjoint(_CLASSES)
    return is_code or not words.isdisjoint(_PLACES)


def _divides_a_class(name: str) -> bool:
    return any(map(str.isdigit, name)) or not (_DIVISIONS | _PLACES).isdisjoint(words_of(name))
