"""What a row of the results and a sighting have in common. Each test takes the two of them."""

import os

from ood_edge.runtime.results.history import path_of
from ood_edge.runtime.results.holding import holds
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.record.sighting import Sighting

_SCORE_FIELDS = ("bundle_id", "frame", "width", "height", "ood_score", "frame_score", "top_labels")


def same_path(known: Result, sighting: Sighting) -> bool:
    return path_of(known) == sighting.file.path


def same_source(known: Result, sighting: Sighting) -> bool:
    """The path as it was typed, which stays when a whole project is moved or copied."""
    return os.path.normpath(known.source or "") == os.path.normpath(sighting.frame.source or "")


def same_name(known: Result, sighting: Sighting) -> bool:
    return os.path.basename(known.source or "") == os.path.basename(sighting.file.path)


def same_capture_time(known: Result, sighting: Sighting) -> bool:
    """True too if neither has one."""
    return known.captured_at == sighting.origin["captured_at"]


def same_size(known: Result, sighting: Sighting) -> bool:
    return known.file is not None and known.file.size_bytes == sighting.file.size_bytes


def written_since(known: Result, sighting: Sighting) -> bool:
    """A move keeps a file's modification time, and the next part on a line has its own."""
    return known.file is not None and known.file.modified_us != sighting.file.modified_us


def same_score(known: Result, other: Result | None) -> bool:
    """Two pictures all but never get the very same raw score and guesses."""
    if other is None or other.ood_score is None:
        return False
    return all(getattr(known, name) == getattr(other, name) for name in _SCORE_FIELDS)


def same_picture(known: Result, sighting: Sighting) -> bool:
    if known.frame != sighting.frame.number:
        return False
    if known.file is not None:
        return known.file.picture == sighting.file.picture
    if known.id == sighting.frame.id or same_score(known, sighting.result):
        return True
    return holds(sighting.file.path, known)


def is_copy(known: Result, sighting: Sighting) -> bool:
    """Of a file with the same picture, as when a card that was read in place is archived."""
    if known.captured_at is None:
        return False
    return same_name(known, sighting) and same_capture_time(known, sighting)


def is_damaged_or_mended(known: Result, sighting: Sighting) -> bool:
    """Whether a file with other picture data, under a photo's name, is that photo even so."""
    same_time = same_capture_time(known, sighting)
    if known.status == "error" or sighting.failed:
        is_untouched = same_size(known, sighting) and not written_since(known, sighting)
        return is_untouched or (same_time and known.captured_at is not None)
    reasons = known.reasons + (sighting.result.reasons if sighting.result else ())
    return "damaged" in reasons and same_time and same_size(known, sighting)


def closeness(known: Result, sighting: Sighting) -> tuple[bool, ...]:
    """Among several photos with the sighting's picture, the greatest is the likeliest."""
    return (
        not written_since(known, sighting),
        same_path(known, sighting),
        same_source(known, sighting),
        same_capture_time(known, sighting),
        same_name(known, sighting),
    )
