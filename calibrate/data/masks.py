"""Masks, which show where a bad part's flaw is: telling them from photos, and finding them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import load_frame
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import is_clutter
from ood_edge.runtime.media.images import SUFFIXES, Preprocessing

_WORDS = r"masks?|gt|ground[ _-]?truths?|seg(?:mentations?)?|labels?|annotations?"
MASK_NAME = re.compile(rf"(?<![a-z])(?:{_WORDS})(?![a-z])", re.IGNORECASE)
_AFFIX = re.compile(rf"^(?:{_WORDS})[ _.-]+|[ _.-]+(?:{_WORDS})[ _-]?\d*$", re.IGNORECASE)
_MASKS_CHECKED = 9
_LEVELS_UP = 3
"""A folder of masks is in the image's own folder, or in one of this many above it."""
_LEVELS_SKIPPED = 2
"""The image's folders that it need not repeat, such as `test` in `test/crack`."""


def masks_among(folder: Path, files: list[str]) -> set[str]:
    """Those that are named as masks and look it. `mask` can be a class of photos too."""
    named: defaultdict[str, list[str]] = defaultdict(list)
    twins: defaultdict[str, list[str]] = defaultdict(list)
    stems = Counter(os.path.splitext(file)[0] for file in files)
    for file in files:
        inner, (stem, suffix) = os.path.relpath(file, folder), os.path.splitext(file)
        if match := MASK_NAME.search(inner):
            named[os.path.dirname(inner[: match.end()]) + os.sep + match[0]].append(file)
        elif stems[stem] > 1:
            twins[suffix.lower()].append(file)
    masks = [file for alike in named.values() if _look_like_masks(alike) for file in alike]
    flat_twins = [alike for alike in twins.values() if _look_like_masks(alike)]
    if len(flat_twins) < len(twins):
        masks += [file for alike in flat_twins for file in alike]
    # With no photos beside them, they are the data.
    return set(masks) if len(masks) < len(files) else set()


def _look_like_masks(files: list[str]) -> bool:
    checked = files[:: max(1, len(files) // _MASKS_CHECKED)]
    return 2 * sum(map(_looks_like_a_mask, checked)) > len(checked)


def _looks_like_a_mask(file: str) -> bool:
    """Flat areas, with black among them."""
    try:
        pixels = load_frame(Sample(file, ""), Preprocessing(size_px=128)).pixels.max(axis=2)
    except OodEdgeError:  # Whatever reads it in earnest will say what is wrong.
        return False
    is_flat = pixels[:, 1:] == pixels[:, :-1]
    return bool(is_flat.mean() > 0.6 and pixels.min() < 8)


def find_masks(samples: Sequence[Sample]) -> list[tuple[str, ...]]:
    """For each sample, the files that make its mask. One that fits two counts for neither."""
    search = _Search()
    found = [() if sample.mask else search.masks_of(sample.path) for sample in samples]
    claims = Counter(found)
    return [
        (sample.mask,) if sample.mask else files if claims[files] == 1 else ()
        for sample, files in zip(samples, found, strict=True)
    ]


class _Search:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._files: dict[Path, dict[str, list[str]]] = {}
        self._folders: dict[Path, set[str]] = {}
        self._verdicts: dict[Path, bool] = {}

    def masks_of(self, file: str) -> tuple[str, ...]:
        image = Path(os.path.abspath(file))
        stem = image.stem.casefold()
        for folder in self._mask_folders(image.parent):
            self._list(folder)
            if stem in self._files[folder] and self._holds_masks(folder):
                return tuple(self._files[folder][stem])
            if image.stem in self._folders[folder]:  # A mask for each flaw, as in MVTec LOCO.
                self._list(folder / image.stem)
                return tuple(self._all_in(folder / image.stem))
        beside = (other for other in self._files[image.parent].get(stem, ()) if other != str(image))
        return tuple(filter(_looks_like_a_mask, beside))

    def _all_in(self, folder: Path) -> list[str]:
        return sorted({file for files in self._files[folder].values() for file in files})

    def _holds_masks(self, folder: Path) -> bool:
        if folder not in self._verdicts:
            self._verdicts[folder] = _look_like_masks(self._all_in(folder))
        return self._verdicts[folder]

    def _mask_folders(self, own: Path) -> Iterator[Path]:
        """Those that repeat the most of the image's own folders come first."""
        for skipped in range(_LEVELS_SKIPPED + 1):
            for above in [own, *own.parents][skipped : _LEVELS_UP + 1]:
                self._list(above)
                inner = own.relative_to(above).parts
                for name in sorted(filter(MASK_NAME.search, self._folders[above])):
                    if (name,) != inner[:1]:
                        yield above.joinpath(name, *inner[skipped:])

    def _list(self, folder: Path) -> None:
        if folder in self._files:
            return
        _, folders, names = next(os.walk(folder), ("", [], []))
        files = defaultdict(list)
        for name in sorted(names):
            stem, suffix = os.path.splitext(name.casefold())
            if suffix in SUFFIXES and not is_clutter(name):
                for key in {stem, _AFFIX.sub("", stem)}:
                    files[key].append(str(folder / name))
        self._files[folder], self._folders[folder] = files, set(folders)
