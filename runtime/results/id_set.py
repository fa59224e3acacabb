"""A set of result ids that takes eight bytes for each."""

from hashlib import blake2b

import numpy as np

_MERGE_AT = 4096


def id_hash(identifier: str) -> int:
    """Unlike `hash`, it is the same in every process."""
    digest = blake2b(identifier.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


class IdSet:
    """Holds 64-bit hashes. One thread may add while others ask."""

    def __init__(self, sorted_hashes: np.ndarray | None = None) -> None:
        self._settled = np.zeros(0, np.int64) if sorted_hashes is None else sorted_hashes
        self._recent: set[int] = set()

    def __contains__(self, identifier: object) -> bool:
        key = id_hash(str(identifier))
        if key in self._recent:
            return True
        settled = self._settled
        index = settled.searchsorted(key)
        return bool(index < len(settled) and settled[index] == key)

    def __len__(self) -> int:
        return len(self._settled) + len(self._recent)

    def add(self, identifier: str) -> None:
        self._recent.add(id_hash(identifier))
        if len(self._recent) >= _MERGE_AT:
            recent = np.array(sorted(self._recent), np.int64)
            self._settled = np.insert(self._settled, self._settled.searchsorted(recent), recent)
            self._recent = set()
