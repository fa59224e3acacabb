"""Which entry of a file of boxes is about an image here. `docs/boxes.md` has the rules.

The file was often written on another machine, and every camera has an `IMG_0001.JPG`. So an entry
may lose the folders that all the entries share, but never the last one that can name a camera.
"""

import filecmp
import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ood_edge.runtime.media.boxes.megadetector import Entry
from ood_edge.runtime.media.files import camera_name

Parts = tuple[str, ...]

_DRIVE = re.compile(r"^(//\?/)?[a-zA-Z]:")


class Match(NamedTuple):
    closeness: tuple[bool, int, bool]
    """Whether the entry leads to the image; the names that they share; whether case agrees."""
    file: Path
    entry: Entry


class Listing:
    """The entries of one file, by the ends of their paths."""

    def __init__(self, file: Path, entries: list[Entry]) -> None:
        self.file, self.example = file, entries[0].name
        self._folder = os.path.dirname(os.path.abspath(file))
        names = [_fold(_parts(entry.name)) for entry in entries]
        folders = [name[:-1] for name in names]
        shared = _count_shared(min(folders), max(folders))
        self._by_ending: dict[Parts, list[Entry]] = defaultdict(list)
        for name, entry in zip(names, entries, strict=True):
            self._by_ending[name[shared:]].append(entry)

    def matches(self, path: str) -> Iterator[Match]:
        """`path` is absolute."""
        written, home = _parts(path), _fold(_parts(self._folder))
        here = _fold(written)
        for start in range(len(here)):
            for entry in self._by_ending.get(here[start:], ()):
                listed = _parts(entry.name)
                shared = _count_shared(here[::-1], _fold(listed)[::-1])
                own_place = os.path.join(self._folder, _with_slashes(entry.name))
                if os.path.isfile(own_place):
                    fits = leads_here = is_same_file(own_place, path)
                else:
                    leads_here = here[:start] == home
                    fits = leads_here or shared >= _camera_depth(listed)
                if fits:
                    has_case = written[-shared:] == listed[-shared:]
                    yield Match((leads_here, shared, has_case), self.file, entry)


def is_same_file(first: str, second: str) -> bool:
    """Or a copy of it."""
    try:
        return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)
    except (OSError, ValueError):
        return False


def _with_slashes(name: str) -> str:
    return name.strip().replace("\\", "/")


def _parts(name: str) -> Parts:
    parts = _DRIVE.sub("", _with_slashes(name)).split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _fold(parts: Parts) -> Parts:
    """Windows ignores letter case, and macOS spells accents its own way."""
    return tuple(unicodedata.normalize("NFC", part).casefold() for part in parts)


def _count_shared(first: Parts, second: Parts) -> int:
    """The names that both start with."""
    return len(list(takewhile(bool, map(operator.eq, first, second))))


def _camera_depth(parts: Parts) -> int:
    """The names from the camera's folder on, past those that a camera makes, such as `DCIM`."""
    above = len(_parts(camera_name("/".join(parts), "")))
    return len(parts) - max(0, above - 1)
