"""From what a survey's labels say of each file to one label an image, counting what is left out."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ood_edge.calibrate.data.formats.layouts import on_disk
from ood_edge.calibrate.data.samples import DataSource, Sample, label_key, list_some
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import is_video
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.categories import names_empty
from ood_edge.runtime.storage import sha256_file

Filed = dict[str, tuple[str, ...]]
"""The path of each photo and video in a folder, with the folders that it is filed under."""

UNIDENTIFIED = "\0unidentified"
"""In place of a label: something is there, and nobody could say what."""
SEVERAL = "\0several"
"""In place of a label: it shows more than one species."""

_VIDEOS = "videos, since only photos are learnt from"
_MISSING = "files that are not there"
_UNLABELLED = "images with no label"
_UNIDENTIFIED = "images that were not identified"
_SEVERAL = "images with several species or classes"
_GUESSED = "images that only a model labelled; if you have checked them, add --trust-guesses"


class Mention(NamedTuple):
    """One row about a file. Its label is empty if the row gives none."""

    sample: Sample
    is_guess: bool = False
    """A model gave the label, and no person confirmed it."""

    def at(self, path: str) -> "Mention":
        return Mention(replace(self.sample, path=path), self.is_guess)


def settle(
    mentions: Iterable[Mention],
    source: DataSource,
    *,
    keep_unlabelled: bool = False,
    picked_by_doubt: bool = False,
    where_files_go: str = "",
) -> list[Sample]:
    """A sample for each image that has exactly one label. A person's outranks a model's.

    Args:
        picked_by_doubt: whether people were shown the frames that the model did not label.
        where_files_go: the remedy, if none of the files is there.
    """
    by_file: defaultdict[str, list[Mention]] = defaultdict(list)
    for mention in mentions:
        by_file[os.path.normpath(mention.sample.path)].append(mention)
    samples, guesses = [], 0
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    for path, about in by_file.items():
        best, problem = _choose(about)
        if is_video(path):
            problem = _VIDEOS
        elif problem == _UNLABELLED and keep_unlabelled:
            problem = None
        elif not problem and best.is_guess and not source.trust_guesses:
            problem = _GUESSED
        if problem or not (file := on_disk(best.sample.path)):
            left_out[problem or _MISSING].append(path)
        else:
            samples.append(best.sample if file == best.sample.path else best.at(file).sample)
            guesses += best.is_guess

    counts = [f"{len(paths):,} {why} (such as {paths[0]})" for why, paths in left_out.items()]
    if counts and not samples:
        remedy = f" {where_files_go}" if _MISSING in left_out else ""
        listed = list_some(counts, most=len(counts))
        raise OodEdgeError(f"{source} holds no labelled images.{remedy} It has only:\n{listed}")
    for count in counts:
        log.warning("%s: left out %s.", source, count)
    if guesses:
        log.warning(
            "%s: %d labels are a model's guesses, so its mistakes count as the truth.",
            source,
            guesses,
        )
    if picked_by_doubt and _GUESSED in left_out:
        log.info("%s: a model's doubt chose the rest, so they can only train.", source)
        return [replace(sample, reviewed=True) for sample in samples]
    return samples


def _choose(about: list[Mention]) -> tuple[Mention, str | None]:
    """The mention that stands for a file, and why it gives no label if it does not."""
    said = [one for one in about if one.sample.label]
    said = [one for one in said if not one.is_guess] or said
    # Tools start each record as empty, and a second record then names what was seen.
    said = [one for one in said if not names_empty(one.sample.label)] or said[:1]
    if not said:
        return about[0], _UNLABELLED
    labels = {label_key(one.sample.label) for one in said}
    if len(labels) > 1 or SEVERAL in labels:
        return said[0], _SEVERAL
    return said[0], _UNIDENTIFIED if UNIDENTIFIED in labels else None


def join_copies(mentions: list[Mention]) -> list[Mention]:
    """In folders, a photo of two species is copied into both. Each copy gets the first's path."""
    alike: defaultdict[object, list[str]] = defaultdict(list)
    for sample in (mention.sample for mention in mentions):
        if not is_video(sample.path) and os.path.isfile(sample.path):
            name, size = os.path.basename(sample.path), os.path.getsize(sample.path)
            alike[sample.site, name, size].append(sample.path)
    first: dict[str, str] = {}
    for paths in (paths for paths in alike.values() if len(paths) > 1):
        by_content: dict[str, str] = {}
        first.update((path, by_content.setdefault(sha256_file(Path(path)), path)) for path in paths)
    return [one.at(first.get(one.sample.path, one.sample.path)) for one in mentions]
