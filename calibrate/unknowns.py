"""The samples of `calibrate --unknown`: reading them, and keeping their scores.

A bundle holds no images, so stored scores serve for as long as the model would give them again.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import msgspec

from ood_edge.calibrate.data.given_boxes import with_finds
from ood_edge.calibrate.data.samples import Sample, list_some
from ood_edge.calibrate.data.scan import ScannedImage, scan
from ood_edge.calibrate.held_out import model_inputs, read_unknown
from ood_edge.runtime.bundle.calibration import Calibration, CalibrationImages, Policy, Record
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.probes import probe_failures
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.boxes import GivenBoxes
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath


class ScoredUnknowns(NamedTuple):
    images: CalibrationImages
    records: list[Record]
    """Each has `unknown_scores`."""

    def give_to(self, record: Record, bundle: Bundle, policy: Policy) -> Record:
        """`record`, with the scores of a backend that reproduces its probes, or else with none."""
        same_graph = [one for one in self.records if one.graph == record.graph]
        same_graph.sort(key=lambda one: one.fingerprint != record.fingerprint)
        alike = (one for one in same_graph if _agree(one, record, bundle, policy))
        scores = next((one.unknown_scores for one in alike), {})
        return msgspec.structs.replace(record, unknown_scores=scores)


def _agree(first: Record, second: Record, bundle: Bundle, policy: Policy) -> bool:
    deciding = policy.score, str(policy.classifier_score)
    for part, one, other, score in zip(
        bundle.parts, first.parts, second.parts, deciding, strict=False
    ):
        graph = next(graph for graph in part.manifest.graphs if graph.file == one.graph)
        is_same = one.fingerprint == other.fingerprint
        if not is_same and probe_failures(graph, other.probes, one.probes, score):
            return False
    return True


def stored_unknowns(earlier: Calibration | None, policy: Policy) -> ScoredUnknowns | None:
    """None if `earlier` has none, or if under `policy` they would get other scores."""
    if earlier is None or earlier.unknown is None:
        return None
    # Every score is stored, so the choice of the deciding one may change.
    if msgspec.structs.replace(earlier.policy, score=policy.score).scoring != policy.scoring:
        return None
    return ScoredUnknowns(earlier.unknown, [one for one in earlier.records if one.unknown_scores])


def scan_unknown(
    bundle: Bundle, policy: Policy, data: StrPath, boxes: GivenBoxes | None = None
) -> list[ScannedImage]:
    """The images of `data` that show something unknown. Each one's `label` is its kind."""
    classes = list(dict.fromkeys(bundle.labels(policy) + bundle.model.classes))
    samples = with_finds(read_unknown(data, bundle.model, classes), boxes, data)
    if reviewed := [sample.path for sample in samples if sample.reviewed]:
        raise OodEdgeError(
            f"{len(reviewed)} of the images in {data} were labelled in review. A model had already "
            "caught them, so they say nothing of those that it misses. Give samples that were "
            f"found without the model:\n{list_some(reviewed)}"
        )
    images = _only_unknown(model_inputs(scan(samples), bundle.model), classes, data)
    seen = bundle.seen_hashes()
    if reused := [image.sample.path for image in images if image.is_among(seen)]:
        raise OodEdgeError(
            f"{len(reused)} of the images in {data} were used in training, so they cannot be "
            "unknown. Take them out of --unknown or, if they belong there, build the model again "
            f"without them:\n{list_some(reused)}"
        )
    return images


def _only_unknown(
    images: list[ScannedImage], classes: list[str], data: StrPath
) -> list[ScannedImage]:
    """A test set's `good` folder would drag the threshold down to the most ordinary part."""
    is_boxed = any(image.sample.boxes for image in images)

    def kind(sample: Sample) -> str | None:
        if not sample.labels:  # Among boxed frames, this is background.
            return None if is_boxed else ""
        return min((label for label in sample.labels if label not in classes), default=None)

    kept = [
        replace(image, sample=replace(image.sample, label=label))
        for image in images
        if (label := kind(image.sample)) is not None
    ]
    known = ", ".join(classes[:20])
    if not kept:
        raise OodEdgeError(
            f"{data} shows only what the model knows ({known}). Give such images as DATA, and "
            "bad parts or other unknown things as --unknown. A `test` split is read only if you "
            "name that folder itself."
        )
    if left_out := len(images) - len(kept):
        log.warning(
            "%s: left out %d images with nothing but known labels (%s).", data, left_out, known
        )
    return kept


def require_apart(known: CalibrationImages, unknown: CalibrationImages) -> None:
    hashes = set(known.hashes)
    pairs = zip(unknown.names, unknown.hashes, strict=True)
    _refuse_shared(name for name, pixel_hash in pairs if pixel_hash in hashes)


def require_apart_by_scores(record: Record, unknown: CalibrationImages) -> None:
    """For a calibration that lists no hashes. Only one picture gets the very same scores twice."""
    names = list(record.unknown_scores)
    known = set(zip(*(record.scores[name] for name in names), strict=True))
    scores = zip(*(record.unknown_scores[name] for name in names), strict=True)
    _refuse_shared(name for name, own in zip(unknown.names, scores, strict=False) if own in known)


def _refuse_shared(names: Iterable[str]) -> None:
    if shared := list(names):
        raise OodEdgeError(
            f"{len(shared)} of the --unknown samples are also among the known calibration images. "
            "Keep each on one side only, and give --unknown again, with DATA if that has "
            f"changed:\n{list_some(shared)}"
        )
