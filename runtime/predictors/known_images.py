"""The list by which a model can score one of its training images as a new one."""

import numpy as np

from ood_edge.runtime.bundle.folder import Bundle

KNOWN_IMAGES = "known-images.npy"
"""[images, 3]: the two hashes of each training image, and the number of what is left out for it."""
NOTHING_LEFT_OUT = -1


def left_out_for(known: np.ndarray, hashes: tuple[int, int]) -> int:
    is_it = (known[:, :2].view(np.uint64) == np.array(hashes, np.uint64)).any(axis=1)
    return int(known[is_it, 2][0]) if is_it.any() else NOTHING_LEFT_OUT


def unforgettable_hashes(bundle: Bundle) -> set[int]:
    known = bundle.array(KNOWN_IMAGES)[:, :2].view(np.uint64)
    return bundle.seen_hashes() - set(known.ravel().tolist())
