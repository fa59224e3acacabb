"""What labelling tools' exports have in common: named splits, and paths from another machine."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from ood_edge.calibrate.data.samples import Use
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.progress import log

_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "calibrate": "val",
    "test": "test",
    "testing": "test",
    "test_public": "test",
}
# For each use, the splits to read: the first choice that the data has.
_CHOICES: dict[Use, list[set[str]]] = {
    "build": [{"train", "val"}, {"train"}],
    "train": [{"train"}],
    "calibrate": [{"val"}, {"train"}],
    "evaluate": [{"test"}, {"val"}, {"train"}],
}


def split_of(name: str) -> str | None:
    """`train`, `val` or `test`, for any of their spellings. COCO adds a year."""
    return _SPLITS.get(name.lower().rstrip("0123456789"))


def choose_splits(data: Path, subsets: list[tuple[str, Path]], use: Use) -> list[Path]:
    """The files or folders to read, of those that `subsets` names.

    A subset that is no known split, such as CVAT's `default`, is for training.
    """
    splits = {name: split_of(name) or "train" for name, _ in subsets}
    for wanted in _CHOICES[use]:
        if wanted.issubset(splits.values()):
            names = [name for name, split in splits.items() if split in wanted]
            log.info("%s: reading %s.", data, " and ".join(f"`{name}`" for name in names))
            return list(dict.fromkeys(place for name, place in subsets if name in names))
    raise OodEdgeError(
        f"{data} has no `train` split, and `test` is only for `evaluate`. Add one, or rename "
        "another."
    )


def split_folders(folder: Path) -> list[tuple[str, Path]]:
    """The folders in `folder` that are named as splits, if `train` is among them."""
    found = [(p.name, p) for p in sorted(folder.iterdir()) if split_of(p.name) and p.is_dir()]
    return found if any(split_of(name) == "train" for name, _ in found) else []


def locate_files(names: Iterable[str], folders: Sequence[Path]) -> dict[str, str]:
    """The file that each name means, for those that are in one of `folders`.

    Tools write paths as their own server sees them, so a name may have to lose its first folders.
    That is not done where two names would then mean one file.
    """
    found: dict[str, str] = {}
    shortened: dict[str, str] = {}
    for name in names:
        written = name.strip().replace("\\", "/")
        if file := _first_file([written], folders):
            found[name] = file
        elif file := _first_file([*_tails(written), *_tails(unquote(written))], folders):
            shortened[name] = file
    if shortened:
        meanings = Counter([*found.values(), *shortened.values()])
        found.update((name, file) for name, file in shortened.items() if meanings[file] == 1)
    return found


def on_disk(path: str) -> str | None:
    """`path` as the drive spells it, if it is a file. macOS writes accents its own way."""
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.isfile, dict.fromkeys(forms)), None)


def _tails(path: str) -> list[str]:
    # Label Studio serves a local file as `/data/local-files/?d=PATH`.
    parts = [part for part in path.replace("?d=", "/").split("/") if part not in ("", ".", "..")]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _first_file(names: list[str], folders: Sequence[Path]) -> str | None:
    places = (os.path.join(folder, name) for name in names for folder in folders)
    return next(filter(None, map(on_disk, places)), None)
