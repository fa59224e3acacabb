"""The call for an event that a longer gap has made of several of `run`'s.

Those were what the limits were calibrated for, and what people reviewed. Pooling all their frames
would let a long visit outvote a short one of another species, so each keeps its own call.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ood_edge.calibrate.conversion.calling import EventCall, Species, call_event
from ood_edge.calibrate.data.samples import label_key
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.results.photos import Photo


def call_joined(photos: Sequence[Photo]) -> EventCall:
    parts: defaultdict[str | None, list[Photo]] = defaultdict(list)
    for photo in photos:
        if photo.result.status != "error":
            parts[photo.result.event].append(photo)
    if len(parts) < 2:
        return call_event(photos)
    calls = [call_event(part) for part in sorted(parts.values(), key=len, reverse=True)]
    in_doubt = [call for call in calls if call.status != "accept"]
    # What a person could not tell will never be known, so it holds back no other species.
    if waiting := [call for call in in_doubt if call.method == "machine"]:
        return waiting[0]
    if seen := [call for call in calls if call.species and not names_empty(call.species[0].label)]:
        return replace(seen[0], species=_merged([one for call in seen for one in call.species]))
    if in_doubt:
        return in_doubt[0]
    empty = max(calls, key=lambda call: call.method == "machine")
    if any(photo.result.status == "error" for photo in photos):
        return replace(empty, status="review", species=(), best_guess=empty.species[0])
    return empty


def _merged(species: list[Species]) -> tuple[Species, ...]:
    """Each once, with its largest count. A person's count goes before the model's."""
    by_label: dict[str, Species] = {}
    for one in species:
        rival = by_label.get(label_key(one.label), one)
        by_label[label_key(one.label)] = max(
            rival, one, key=lambda s: (s.method == "human", s.count)
        )
    return tuple(by_label.values())
