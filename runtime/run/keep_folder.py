"""The folder of `--keep`, which stays within a quota and above a free-space floor."""

import os
import re
import shutil
from collections import OrderedDict
from pathlib import Path

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.labels import LABELS_SUFFIX, read_labels, results_path
from ood_edge.runtime.progress import LastingFault
from ood_edge.runtime.storage import atomic_path, lock_exclusively, require_writable

_LEDGER = ".results"
"""Lists each folder whose results name frames here, since that is where their labels are."""
# Numbered, since the clock cannot be trusted to say which is oldest. No other file is touched.
_OURS = re.compile(r"(?P<number>\d{9})-(?P<id>[0-9a-f]{32})(\.marked)?(\.\w+)?")
_ROOMY, _ROOMY_BYTES = 0.9, 32 * 2**20
"""A full folder has room again below this share of its quota, and this far above the floor."""


def number_of(path: str) -> int:
    """That of a kept frame."""
    found = _OURS.fullmatch(os.path.basename(path))
    return int(found["number"]) if found else 0


class KeepFolder:
    """Makes room by evicting the oldest frames that nobody has labelled.

    Attributes:
        evicted: how many frames were deleted unseen.
        evicting: on while that goes on.
        last_number: that of the newest name.
    """

    def __init__(self, folder: Path, results: Path, max_bytes: float, free_bytes: float) -> None:
        require_writable(folder)
        self.path, self._max_bytes, self._free_bytes = folder.absolute(), max_bytes, free_bytes
        self.evicting = LastingFault()
        self.evicted = self.last_number = 0
        self._ledger = (folder / _LEDGER).open("a+b", buffering=0)
        try:
            lock_exclusively(self._ledger.fileno(), folder)
            self._homes = self._register(results.absolute().parent)
        except BaseException:
            self.close()
            raise
        self._labelled: set[str] = set()
        self._label_stamps: list[tuple[Path, int, int]] = []
        self._files: OrderedDict[str, dict[str, int]] = OrderedDict()
        """By a result's id, oldest first: the names and sizes of its files."""
        self._numbers: dict[str, int] = {}
        """Of the frames that were there at the start."""
        for name in sorted(os.listdir(folder)):
            if found := _OURS.fullmatch(name):
                self.last_number = self._numbers[found["id"]] = int(found["number"])
                self._files.setdefault(found["id"], {})[name] = (folder / name).stat().st_size
        self._bytes = sum(sum(sizes.values()) for sizes in self._files.values())

    def _register(self, home: Path) -> list[Path]:
        self._ledger.seek(0)
        homes = [Path(os.fsdecode(line)) for line in self._ledger.read().splitlines()]
        if home not in homes:
            self._ledger.write(os.fsencode(home) + b"\n")
            homes.append(home)
        return homes

    def stem_for(self, identifier: str) -> str:
        """A killed run may have saved the frame, but not got to write its row."""
        if (number := self._numbers.get(identifier)) is None:
            number = self.last_number = self.last_number + 1
        return f"{number:09}-{identifier}"

    def save(self, name: str, data: bytes) -> None:
        """`name` starts with what `stem_for` gave."""
        found = _OURS.fullmatch(name)
        assert found
        if (self.path / name).exists():
            return
        self._make_room(len(data), sparing=found["id"])
        with atomic_path(self.path / name) as staged:
            staged.write_bytes(data)
        sizes = self._files.setdefault(found["id"], {})
        self._bytes += len(data) - sizes.get(name, 0)
        sizes[name] = len(data)

    def _make_room(self, size: int, sparing: str) -> None:
        under_floor = self._free_bytes + size - shutil.disk_usage(self.path).free
        # If something else has filled the disk, shrink a frame at a time, not all at once.
        needed = max(self._bytes + size - self._max_bytes, min(under_floor, 2 * size))
        if needed <= 0:
            if max(self._bytes - _ROOMY * self._max_bytes, under_floor + _ROOMY_BYTES) < 0:
                self.evicting.end("%s has room again.", self.path)
            return
        labelled, evicted = self._labelled_ids(), []
        for identifier, sizes in self._files.items():
            if identifier not in labelled and identifier != sparing:
                evicted.append(identifier)
                if (needed := needed - sum(sizes.values())) <= 0:
                    break
        else:
            raise OodEdgeError(
                "it is at --keep-max-mib or the disk is at --keep-free-mib, and what is left is "
                "labelled or too small to help. Move frames away, or change those limits."
            )
        self.evicting.begin(
            "%s is full, so its oldest frames are being deleted before anyone has labelled them. "
            "Review them, free some space, or raise --keep-max-mib.",
            self.path,
        )
        for identifier in evicted:
            self._evict(identifier)
        self.evicted += len(evicted)

    def _evict(self, identifier: str) -> None:
        for name in self._files[identifier]:
            (self.path / name).unlink(missing_ok=True)
        self._bytes -= sum(self._files.pop(identifier).values())
        self._numbers.pop(identifier, None)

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
