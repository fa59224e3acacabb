"""`approve`: a new bundle that also passes some good parts which the old one stopped.

Their strangest patches join the model's memory. That can lower a score and never raise one, so
with the same threshold no more good parts are stopped than before, and the promise holds.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ood_edge.calibrate.data.formats import read_samples
from ood_edge.calibrate.data.samples import Data, Sample, data_paths, list_some, unify_labels
from ood_edge.calibrate.data.scan import ScannedImage, load_frame, scan, to_remember
from ood_edge.calibrate.procedure import calibrate
from ood_edge.runtime.bundle.calibration import Calibration
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import CALIBRATION, MANIFEST, SEEN
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.images import SUFFIXES
from ood_edge.runtime.parallel import ordered_map
from ood_edge.runtime.predictors import good_parts
from ood_edge.runtime.predictors.good_parts import GoodParts, Inspected
from ood_edge.runtime.predictors.known_images import KNOWN_IMAGES
from ood_edge.runtime.predictors.loading import load_calibrated
from ood_edge.runtime.progress import log, track
from ood_edge.runtime.storage import (
    StrPath,
    atomic_path,
    require_new_folder,
    require_outside,
    sha256_file,
    write_document,
)

_PATCHES_BY_ROUND = (8, 8, 16, 32, 64, 128)
"""For each sight. It stops as soon as the part passes well."""


class ApprovedPart(NamedTuple):
    path: str
    score_before: float
    score_after: float
    patches: int
    """That were added for it."""


class Approval(NamedTuple):
    parts: list[ApprovedPart]
    threshold: float
    room_left: float
    """The share of the rows for approved patches that is still free."""


def approve(
    bundle: StrPath, data: Data, output: StrPath, *, unknown: StrPath | None = None
) -> Approval:
    """Write a copy of `bundle` that passes the good parts in `data`: images, or folders of them.

    Args:
        unknown: bad parts, as for `calibrate`. Their scores may fall too, so a calibration that
            has a `catch` needs them again.
    """
    opened, folder = Bundle.open(bundle), Path(output)
    if opened.kind != "good_parts":
        raise OodEdgeError(
            f"{bundle} has no memory of good parts to add to. Give the images to `ood-edge build`, "
            "after the original data."
        )
    require_outside(folder, [opened.path, *data_paths(data)])
    require_new_folder(folder)
    calibration = opened.calibration()
    if calibration.policy.catch is not None and unknown is None:
        raise OodEdgeError(
            f"The threshold of {bundle} was set with --catch, and approving parts may let those "
            "bad samples through. Give them again with --unknown."
        )
    if strict := [name for name, own in calibration.cameras.items() if own.policy.catch]:
        raise OodEdgeError(
            f"The threshold of the camera {strict[0]!r} was set with --catch, and approving parts "
            "may let those bad samples through. Turn that off with --no-catch and --camera first, "
            "and give the samples to the new bundle afterwards."
        )
    images = scan(_read_good(data, opened.model.classes))
    _require_same_camera(images, calibration)
    model, record = load_calibrated(opened, calibration, "auto")
    with model:
        assert isinstance(model.predictor, GoodParts)
        # Halfway to an ordinary score, so that the next picture of such a part passes too.
        ordinary = float(np.median(record.scores[calibration.policy.score]))
        memory = _Memory(
            model.predictor, calibration.policy.score, (ordinary + record.threshold) / 2
        )
        parts = memory.add_all(images)
    if stopped := [part.path for part in parts if part.score_after > record.threshold]:
        raise OodEdgeError(
            f"{len(stopped)} of the parts would still be stopped: they differ too widely from "
            f"those that {bundle} knows, or its room for approved patches is used up. Give them to "
            f"`ood-edge build`, after the original data:\n{list_some(stopped)}"
        )
    learnt = [image for image, part in zip(images, parts, strict=True) if part.patches]
    with atomic_path(folder) as staged:
        _write_copy(opened, calibration, staged, memory.approved, learnt)
        if unknown is not None:
            again = calibrate(staged, unknown=unknown)
            record = again.records_of(record.graph, record.backend)[0]
    if calibration.unknown and unknown is None:
        log.warning("The stored scores of bad samples no longer hold. Use `calibrate --unknown`.")
    return Approval(parts, record.threshold, memory.room_left)


def _read_good(data: Data, classes: list[str]) -> list[Sample]:
    samples = []
    for path in data_paths(data):
        is_image = path.suffix.lower() in SUFFIXES and not path.is_dir()
        samples += [Sample(str(path), "")] if is_image else read_samples(path, labelled=False)
    samples = unify_labels(samples, classes)
    if others := [sample for sample in samples if sample.label not in ("", *classes)]:
        names = ", ".join(sorted({sample.label for sample in others})[:20])
        if len(others) == len(samples):
            raise OodEdgeError(
                f"These images are filed under {names}, and good parts under {classes[0]}. If "
                f"they are good, name their own folder:\n{list_some([s.path for s in others])}"
            )
        log.warning("Left out %d images that are filed under %s.", len(others), names)
    return [sample for sample in samples if sample.label in ("", *classes)]


def _require_same_camera(images: list[ScannedImage], calibration: Calibration) -> None:
    sizes = calibration.images.sizes_wh
    if odd := [image.sample.path for image in images if sizes and image.size_wh not in sizes]:
        raise OodEdgeError(
            f"{len(odd)} of the images have another size than the calibration frames, so they are "
            f"stopped as `camera_changed`. Build a model for that camera:\n{list_some(odd)}"
        )


class _Memory:
    """The approved patches, while they grow."""

    def __init__(self, predictor: GoodParts, score: str, aim: float) -> None:
        self._predictor, self._score, self._aim = predictor, score, aim
        self.approved = [rows.copy() for rows in predictor.approved]

    @property
    def room_left(self) -> float:
        return min(len(_free(rows)) / len(rows) for rows in self.approved)

    def add_all(self, images: list[ScannedImage]) -> list[ApprovedPart]:
        def inspect(image: ScannedImage) -> Inspected:
            frame = load_frame(image.sample, self._predictor.card.preprocessing)
            return self._predictor.inspect(frame.pixels)

        inspections = track(ordered_map(inspect, images), "Approving", len(images))
        return [self._add(*pair) for pair in zip(images, inspections, strict=True)]

    def _add(self, image: ScannedImage, before: Inspected) -> ApprovedPart:
        if not before.is_finite:
            raise OodEdgeError(f"{image.sample.path} gets no finite score. Leave it out.")
        now, added = before, 0
        if before.scores[self._score] > self._aim:  # An earlier part may have covered it.
            now = self._predictor.judge(before.patches, before.features, self.approved)
        for count in _PATCHES_BY_ROUND:
            if now.scores[self._score] <= self._aim:
                break
            added += self._add_strangest(now, count)
            now = self._predictor.judge(before.patches, before.features, self.approved)
        scores = before.scores[self._score], now.scores[self._score]
        return ApprovedPart(image.sample.path, *scores, added)

    def _add_strangest(self, inspected: Inspected, count: int) -> int:
        added = 0
        for index, sight in enumerate(good_parts.SIGHTS):
            if inspected.scores[sight] > min(0, self._aim):
                rows = self.approved[index]
                strangest = np.argsort(-inspected.distances[index])[:count]
                for row, patch in zip(_free(rows), strangest, strict=False):
                    rows[row] = inspected.patches[index][patch]
                    added += 1
        return added


def _free(rows: np.ndarray) -> np.ndarray:
    return np.flatnonzero(rows[:, 0] == good_parts.FREE)


def _write_copy(
    bundle: Bundle,
    calibration: Calibration,
    folder: Path,
    approved: Iterable[np.ndarray],
    learnt: list[ScannedImage],
) -> None:
    """The graphs stay the same files, so engines that were built for them serve the copy too."""
    for name in bundle.manifest.checksums:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(bundle.path / name, folder / name)
    hashes = np.array([image.hashes for image in learnt], np.uint64).ravel()
    known = bundle.array(KNOWN_IMAGES)
    arrays = {
        **dict(zip(good_parts.APPROVED, approved, strict=True)),
        SEEN: np.union1d(bundle.array(SEEN), to_remember(learnt)),
        # Approved patches cannot be left out, so those images must never calibrate.
        KNOWN_IMAGES: known[~np.isin(known[:, :2].view(np.uint64), hashes).any(axis=1)],
    }
    for name, array in arrays.items():
        np.save(folder / name, array, allow_pickle=False)
    checksums = bundle.manifest.checksums | {name: sha256_file(folder / name) for name in arrays}
    notes = [*bundle.manifest.notes, f"{len(learnt)} approved parts joined {bundle.manifest.id}."]
    manifest = replace(bundle.manifest, checksums=checksums, notes=notes)
    bundle_id = write_document(folder / MANIFEST, manifest)
    write_document(folder / CALIBRATION, _for_copy(calibration, bundle_id), indent=None)


def _for_copy(calibration: Calibration, bundle_id: str) -> Calibration:
    return replace(
        calibration,
        bundle_id=bundle_id,
        records=[replace(record, unknown_scores={}) for record in calibration.records],
        unknown=None,
        cameras={name: _for_copy(own, bundle_id) for name, own in calibration.cameras.items()},
    )
