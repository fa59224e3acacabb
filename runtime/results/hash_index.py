"""An index from 64-bit hashes to numbers that takes 16 bytes an entry."""

import numpy as np
import xxhash

_MERGE_AT = 4096


def text_hash(text: str) -> int:
    """Unlike `hash`, it is the same in every process. Adding a frame's number cannot overflow."""
    return xxhash.xxh3_64_intdigest(text.encode("utf-8", "surrogatepass")) >> 2


def frame_key(text: str, number: int | None) -> int:
    """For a path or a picture hash, which all the frames of a video share."""
    return text_hash(text) + (number or 0)


class HashIndex:
    """A key may have many values, which stay in the order in which they were added."""

    def __init__(self, keys: np.ndarray | None = None, values: np.ndarray | None = None) -> None:
        if keys is None or values is None:
            keys = values = np.zeros(0, np.int64)
        order = keys.argsort(kind="stable")
        self._keys, self._values = keys[order], values[order]
        self._recent: dict[int, list[int]] = {}
        self._recent_count = 0

    def __len__(self) -> int:
        return len(self._keys) + self._recent_count

    def all(self, key: int) -> np.ndarray:
        settled = self._values[self._keys.searchsorted(key) : self._keys.searchsorted(key, "right")]
        return np.append(settled, self._recent[key]) if key in self._recent else settled

    def last(self, key: int) -> int | None:
        if key in self._recent:
            return self._recent[key][-1]
        index = self._keys.searchsorted(key, "right") - 1
        return int(self._values[index]) if index >= 0 and self._keys[index] == key else None

    def add(self, key: int, value: int) -> None:
        self._recent.setdefault(key, []).append(value)
        self._recent_count += 1
        if self._recent_count >= _MERGE_AT:
            pairs = [(key, value) for key in sorted(self._recent) for value in self._recent[key]]
            keys, values = np.array(pairs, np.int64).T
            places = self._keys.searchsorted(keys, "right")
            self._keys = np.insert(self._keys, places, keys)
            self._values = np.insert(self._values, places, values)
            self._recent, self._recent_count = {}, 0
