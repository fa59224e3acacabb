"""The finds of any image or video frame, from the files that `--boxes` names."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ood_edge.runtime.errors import ImageError, OodEdgeError
from ood_edge.runtime.media.boxes.matching import Listing, Match, is_same_file
from ood_edge.runtime.media.boxes.megadetector import read_megadetector
from ood_edge.runtime.media.finds import Finds
from ood_edge.runtime.printable import printable
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath

_MOVE_IT = "Put the file in the folder that the detector was run on"


class GivenBoxes:
    """Many threads may ask it at once, and it can be sent to another machine."""

    def __init__(self, files: Sequence[StrPath]) -> None:
        self.files = list(dict.fromkeys(map(Path, files)))
        self.name = " or ".join(map(str, self.files))
        self._listings = []
        for file in self.files:
            entries, cut_off = read_megadetector(file)
            log.info("%s: using boxes with a confidence of %g or more.", file, cut_off)
            self._listings.append(Listing(file, entries))
        self._matches: dict[str, Match | str] = {}
        """By absolute path: its entry, or why it has none."""
        self._owners: dict[tuple[Path, str], tuple[str, Match]] = {}
        """By entry: the image that it is about."""

    def match_all(self, paths: Iterable[str], name: str) -> None:
        """Give each entry to the image that it fits best, before any of them is asked for.

        Raises:
            OodEdgeError: if two images fit one entry equally well, or none is listed.
        """
        found = {path: self._best_match(path) for path in map(os.path.abspath, paths)}
        fitting = [(path, match) for path, match in found.items() if isinstance(match, Match)]
        if found and not fitting:
            raise OodEdgeError(
                f"{self.name} lists none of the images in {name}. It has paths such as "
                f"{printable(self._listings[0].example)}, and they have "
                f"{printable(next(iter(found)))}. {_MOVE_IT}, or run that on these images."
            )
        for path, match in sorted(fitting, key=lambda pair: pair[1].closeness, reverse=True):
            if rival := self._rival(path, match):
                problem = found[path] = _taken(match, rival[0])
                if rival[1].closeness <= match.closeness:
                    raise OodEdgeError(f"{printable(path)}: {problem}. {_MOVE_IT}.")
        self._matches.update(found)

    def finds(self, path: str | None, frame: int | None = None) -> Finds:
        """Raises `ImageError` if there is no answer, which is not the same as an empty frame."""
        if path is None:
            raise ImageError("--boxes knows images by their paths, and this one has none")
        match = self._match(path)
        if isinstance(match, str):
            raise ImageError(match)
        if failure := match.entry.failure:
            raise ImageError(
                f"{match.file} lists it as failed ({printable(failure[:200])}); run the detector "
                "on it again"
            )
        if frame not in match.entry.frames:
            raise ImageError(f"{match.file} has no answer for this frame")
        return match.entry.frames[frame]

    def frame_numbers(self, video: str) -> Collection[int | None]:
        """The frames to score. With no answer for any, the first stands for the whole video."""
        match = self._match(video)
        return (isinstance(match, Match) and match.entry.frames.keys()) or {0}

    def _match(self, path: str) -> Match | str:
        path = os.path.abspath(path)
        if path not in self._matches:
            match = self._best_match(path)
            if isinstance(match, Match) and (rival := self._rival(path, match)):
                match = _taken(match, rival[0])
            self._matches[path] = match
        return self._matches[path]

    def _best_match(self, path: str) -> Match | str:
        matches = [match for listing in self._listings for match in listing.matches(path)]
        if not matches:
            return f"{self.name} does not list it; run the detector on it"
        closest = max(match.closeness for match in matches)
        best = [match for match in matches if match.closeness == closest]
        # A second try at an image that failed adds a second entry.
        first, *others = [match for match in best if not match.entry.failure] or best
        if any(other.entry.frames != first.entry.frames for other in others):
            return f"{self.name} has two different answers for it; keep one"
        return first

    def _rival(self, path: str, match: Match) -> tuple[str, Match] | None:
        """The other image that has this entry, if there is one. Otherwise `path` now has it."""
        owner = self._owners.setdefault((match.file, match.entry.name), (path, match))
        is_other = owner[0] != path and os.path.exists(owner[0])
        return owner if is_other and not is_same_file(owner[0], path) else None


def _taken(match: Match, owner: str) -> str:
    return f"the entry {printable(match.entry.name)} of {match.file} also fits {printable(owner)}"


BoxFiles = StrPath | Sequence[StrPath] | GivenBoxes
"""One file of MegaDetector's output or several, or what has been read from them."""


def open_boxes(boxes: BoxFiles | None) -> GivenBoxes | None:
    if boxes is None or isinstance(boxes, GivenBoxes):
        return boxes
    files = [boxes] if isinstance(boxes, str | os.PathLike) else boxes
    return GivenBoxes(files) if files else None
