"""`export`: from a checkpoint to a bundle."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from ood_edge.calibrate.data.given_boxes import with_finds
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.calibrate.held_out import read_known, scan_held_out
from ood_edge.calibrate.policy import CalibrationOptions, make_policy
from ood_edge.calibrate.procedure import calibrate_images
from ood_edge.export.checkpoint import Checkpoint
from ood_edge.export.graphs.writer import GraphRejected, GraphWriter
from ood_edge.export.kinds import kind_named
from ood_edge.runtime.bundle.first_look import FirstLookFacts
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.manifest import (
    FUSED,
    MANIFEST,
    PROBES,
    SEEN,
    Graph,
    Manifest,
    Precision,
    Target,
)
from ood_edge.runtime.errors import OodEdgeError, require_choice
from ood_edge.runtime.media.boxes import BoxFiles, open_boxes
from ood_edge.runtime.predictors.given_boxes import require_takes_boxes
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import (
    StrPath,
    atomic_path,
    require_new_folder,
    require_outside,
    sha256_file,
    write_document,
)

# The first of each is the default.
PRECISIONS: dict[Target, tuple[Precision, ...]] = {
    "cpu": ("int8", "fp32"),
    "gpu": ("fp16", "int8", "fp32"),
}


@dataclass(frozen=True)
class ExportOptions:
    target: str | None = None
    """By default, both, and the float32 graph that either can fall back on."""
    precision: str | None = None
    """For each target that has it. If that graph fails its check, the export stops."""
    prune: bool = True
    """Use a classifier's first look, if training kept one."""

    def __post_init__(self) -> None:
        if self.target is not None:
            require_choice("target", self.target, tuple(PRECISIONS))
        choices = sorted({precision for target in self.targets for precision in PRECISIONS[target]})
        if self.precision not in (None, *choices):
            scope = f"for --target {self.target} " if self.target else ""
            raise OodEdgeError(
                f"--precision {self.precision} is not available. Choose "
                f"{scope}from: {', '.join(choices)}."
            )

    @property
    def targets(self) -> list[Target]:
        return [target for target in PRECISIONS if self.target in (None, target)]

    def precision_for(self, target: Target) -> Precision:
        for precision in PRECISIONS[target]:
            if precision == self.precision:
                return precision
        return PRECISIONS[target][0]


def export(
    checkpoint: StrPath,
    output: StrPath,
    options: ExportOptions | None = None,
    *,
    calibrate: StrPath | None = None,
    calibration: CalibrationOptions | None = None,
    boxes: BoxFiles | None = None,
) -> Bundle:
    """Write a bundle and, if `calibrate` names held-out known data, calibrate it."""
    if boxes and calibrate is None:
        raise OodEdgeError("--boxes needs --calibrate DATA. Add it, or leave both out.")
    calibration = calibration or CalibrationOptions()
    require_outside(Path(output), [Path(path) for path in (checkpoint, calibrate) if path])
    require_new_folder(Path(output))
    loaded = Checkpoint.load(checkpoint)
    images = []
    if calibrate is not None:
        if boxes:
            require_takes_boxes(loaded.card.kind, checkpoint)
        policy = make_policy(loaded.card, calibration)
        can_leave_out = kind_named(loaded.card.kind).can_leave_out
        seen = set() if can_leave_out else set(loaded.kept.seen.tolist())
        samples = with_finds(read_known(calibrate, loaded.card), open_boxes(boxes), calibrate)
        images = scan_held_out(samples, str(calibrate), seen, policy)
    return write_bundle(loaded, Path(output), options or ExportOptions(), images, calibration)


def write_bundle(
    checkpoint: Checkpoint,
    output: Path,
    options: ExportOptions,
    calibration_images: list[ScannedImage],
    calibration: CalibrationOptions,
) -> Bundle:
    """The bundle appears at `output` whole, or not at all."""
    if not options.prune:
        checkpoint = _without_first_look(checkpoint, "--no-prune was given")
    elif calibration.score not in (None, FUSED):
        checkpoint = _without_first_look(checkpoint, f"it gives only the score `{FUSED}`")
    with atomic_path(output) as staged:
        staged.mkdir()
        graphs, notes = _write_graphs(checkpoint, staged, options)
        np.save(staged / SEEN, checkpoint.kept.seen, allow_pickle=False)
        files = sorted(path for path in staged.rglob("*") if path.is_file())
        checksums = {path.relative_to(staged).as_posix(): sha256_file(path) for path in files}
        manifest = Manifest(checkpoint.card, graphs, notes, checksums)
        write_document(staged / MANIFEST, manifest)
        if calibration_images:
            calibrate_images(Bundle.open(staged), calibration_images, calibration)
    return Bundle.open(output)


def _without_first_look(checkpoint: Checkpoint, reason: str) -> Checkpoint:
    if checkpoint.card.first_look.gate is None:
        return checkpoint
    card = msgspec.structs.replace(checkpoint.card, first_look=FirstLookFacts(note=reason))
    return replace(checkpoint, card=card)


def _write_graphs(
    checkpoint: Checkpoint, folder: Path, options: ExportOptions
) -> tuple[list[Graph], list[str]]:
    writer = GraphWriter(checkpoint.exportable(), checkpoint.card, checkpoint.kept, folder)
    # It is most of a bundle's size, so a bundle for one device goes without it.
    fallback = None if options.target else writer.write("cpu", "fp32")
    graphs, notes = [], []
    for target in options.targets:
        precision = options.precision_for(target)
        if precision != "fp32":
            try:
                graphs.append(writer.write(target, precision))
                continue
            except GraphRejected as error:
                if precision == options.precision:
                    raise GraphRejected(
                        f"{error} Leave out --precision, or choose fp32."
                    ) from error
                notes.append(f"{error} The {target} target uses float32 instead.")
                log.warning(notes[-1])
        if target != "cpu" or fallback is None:
            graphs.append(writer.write(target, "fp32"))
    (folder / PROBES).write_bytes(msgspec.json.encode(writer.probes))
    graphs += [fallback] if fallback else []
    return sorted(graphs, key=lambda graph: graph.target), notes
