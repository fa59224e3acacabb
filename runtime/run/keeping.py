"""Copies of the frames sent to review, within a quota and above a free-space floor."""

import os
import re
import shutil
from collections import OrderedDict
from pathlib import Path

import numpy as np

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import LABELS_SUFFIX, read_labels, results_path
from ood_edge.runtime.media.frames import as_jpeg
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.storage import atomic_path, lock_exclusively, require_writable

_LEDGER = ".results"
"""Lists each folder whose results name frames here, since that is where their labels are."""
# Numbered, since the clock cannot be trusted to say which is oldest. No other file is touched.
_OURS = re.compile(r"(?P<number>\d{9})-(?P<id>[0-9a-f]{32})(\.\w+)?")
_ROOMY, _ROOMY_BYTES = 0.9, 32 * 2**20
"""A full folder has room again below this share of its quota, and this far above the floor."""


class Keeper:
    """Makes room by evicting the oldest frames that nobody has labelled.

    Attributes:
        evicted, refused: how many frames were deleted unseen, and how many found no room.
    """

    def __init__(self, folder: Path, results: Path, max_bytes: float, free_bytes: float) -> None:
        require_writable(folder)
        self._folder, self._max_bytes, self._free_bytes = folder.absolute(), max_bytes, free_bytes
        self._failing, self._evicting = LastingFault(), LastingFault()
        self.evicted = self.refused = 0
        self._ledger = (folder / _LEDGER).open("a+b", buffering=0)
        try:
            lock_exclusively(self._ledger.fileno(), folder)
            self._homes = self._register(results.absolute().parent)
        except BaseException:
            self.close()
            raise
        self._labelled: set[str] = set()
        self._label_stamps: list[tuple[Path, int, int]] = []
        self._files: OrderedDict[str, tuple[str, int]] = OrderedDict()
        """Each copy's name and size, by its result's id, oldest first."""
        self._number = 0
        for name in sorted(os.listdir(folder)):
            if found := _OURS.fullmatch(name):
                self._number = int(found["number"])
                self._files[found["id"]] = name, (folder / name).stat().st_size
        self._bytes = sum(size for _, size in self._files.values())

    def _register(self, home: Path) -> list[Path]:
        self._ledger.seek(0)
        homes = [Path(os.fsdecode(line)) for line in self._ledger.read().splitlines()]
        if home not in homes:
            self._ledger.write(os.fsencode(home) + b"\n")
            homes.append(home)
        return homes

    def __call__(self, result: Result, image: bytes | np.ndarray) -> str | None:
        """The path of the copy, or None if there is no room for it."""
        if isinstance(image, np.ndarray):
            suffix, data = ".jpg", as_jpeg(image)
        else:
            suffix, data = Path(result.source or "").suffix, image
        try:
            name = self._save(result.id, suffix if re.fullmatch(r"\.\w+", suffix) else "", data)
        except (OSError, OodEdgeError) as error:
            self._failing.begin("Frames are not being kept in %s: %s", self._folder, error)
            self.refused += 1
            return None
        self._failing.end("Frames are being kept in %s again.", self._folder)
        return str(self._folder / name)

    @property
    def is_full(self) -> bool:
        return self._evicting.is_on or self._failing.is_on

    def _save(self, identifier: str, suffix: str, data: bytes) -> str:
        if identifier in self._files:  # A killed run saved it, but did not get to write its row.
            if (self._folder / self._files[identifier][0]).exists():
                return self._files[identifier][0]
            self._evict(identifier)
        self._make_room(len(data))
        self._number += 1
        name = f"{self._number:09}-{identifier}{suffix}"
        with atomic_path(self._folder / name) as staged:
            staged.write_bytes(data)
        self._files[identifier] = name, len(data)
        self._bytes += len(data)
        return name

    def _make_room(self, size: int) -> None:
        under_floor = self._free_bytes + size - shutil.disk_usage(self._folder).free
        # If something else has filled the disk, shrink a frame at a time, not all at once.
        needed = max(self._bytes + size - self._max_bytes, min(under_floor, 2 * size))
        if needed <= 0:
            if max(self._bytes - _ROOMY * self._max_bytes, under_floor + _ROOMY_BYTES) < 0:
                self._evicting.end("%s has room again.", self._folder)
            return
        labelled, evicted = self._labelled_ids(), []
        for identifier, (_, freed) in self._files.items():
            if identifier not in labelled:
                evicted.append(identifier)
                if (needed := needed - freed) <= 0:
                    break
        else:
            raise OodEdgeError(
                "it is at --keep-max-mib or the disk is at --keep-free-mib, and what is left is "
                "labelled or too small to help. Move frames away, or change those limits."
            )
        self._evicting.begin(
            "%s is full, so its oldest frames are being deleted before anyone has labelled them. "
            "Review them, free some space, or raise --keep-max-mib.",
            self._folder,
        )
        for identifier in evicted:
            self._evict(identifier)
        self.evicted += len(evicted)

    def _evict(self, identifier: str) -> None:
        (self._folder / self._files[identifier][0]).unlink(missing_ok=True)
        self._bytes -= self._files.pop(identifier)[1]

    def _labelled_ids(self) -> set[str]:
        files = sorted(file for home in self._homes for file in home.glob(f"*{LABELS_SUFFIX}"))
        stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        if stamps != self._label_stamps:
            results = map(results_path, files)
            self._labelled = {identifier for one in results for identifier in read_labels(one)}
            self._label_stamps = stamps
        return self._labelled

    def close(self) -> None:
        self._ledger.close()
