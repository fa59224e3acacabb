"""`inspect`: what is in a bundle."""

from typing import Literal

import msgspec

from ood_edge.calibrate.catching import Catching, measure_catching
from ood_edge.calibrate.limits import lacks_empties
from ood_edge.calibrate.promises import Promise, list_promises
from ood_edge.calibrate.storing import require_own_calibration
from ood_edge.calibrate.workload import Workload, measure_workload
from ood_edge.runtime.bundle.calibration import Policy
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.limits import Limits
from ood_edge.runtime.bundle.manifest import Graph, ModelCard
from ood_edge.runtime.storage import StrPath


class RecordSummary(msgspec.Struct, frozen=True):
    graph: str
    backend: str
    backend_details: str
    threshold: float
    limits: Limits
    event_limits: Limits | None


class CalibrationSummary(Policy, frozen=True, kw_only=True):
    id: str
    created_at: str
    records: list[RecordSummary]
    promises: dict[str, Promise]
    """What became of each share that the policy asks for."""
    covers: Literal["new_cameras", "these_cameras"]
    """Where the promises hold: at a new camera of the same survey, or only at those calibrated."""
    sites: int
    """How many the calibration images name. 0 unless each has one."""
    has_new_sites: bool
    """Whether the model that scored them had learnt from none of those."""
    has_named_groups: bool
    """Whether the labels gave each image its group."""
    lacks_empties: bool
    """A model of animals that was calibrated on no empty frame accepts none as empty."""
    camera: str | None
    """The one camera that this calibration is for, if so."""
    cameras: list[str]
    """Those that it is not for, since they have their own."""
    workload: Workload
    unknown: Catching | None
    """If `calibrate` was shown unknown samples."""
    sizes_wh: list[tuple[int, int]]
    """The calibration frames' few fixed sizes, if they have such."""
    idle_graphs: list[str]
    """Pruned, and so not run while a score other than the default decides."""

    @property
    def is_overruled(self) -> bool:
        """Whether the threshold is stricter than `review_rate` allows."""
        return self.promises["review_rate"].state == "overruled"


class BundleSummary(ModelCard, frozen=True, kw_only=True):
    bundle_id: str
    format_version: int
    graphs: list[Graph]
    notes: list[str]
    calibration: CalibrationSummary | None


def summarize(
    bundle: StrPath, classifier: StrPath | None = None, *, camera: str | None = None
) -> BundleSummary:
    """Verify a bundle and describe it. The calibration is the pair's or the camera's, if given."""
    opened = Bundle.open(bundle, classifier, camera=camera)
    require_own_calibration(opened)
    manifest, has_figures = opened.manifest, opened.is_calibrated and not opened.model.is_starter
    return BundleSummary(
        **msgspec.structs.asdict(opened.model),
        bundle_id=manifest.id,
        format_version=manifest.format_version,
        graphs=manifest.graphs,
        notes=manifest.notes,
        calibration=_summarize_calibration(opened) if has_figures else None,
    )


def _summarize_calibration(bundle: Bundle) -> CalibrationSummary:
    calibration = bundle.calibration()
    idle = bundle.idle_graphs(calibration.policy.score)
    records = [record for record in calibration.records if record.graph not in idle]
    # Where --catch costs more with one graph than with another, the figures are the worst one's.
    described = max(records, key=calibration.rate_in_force)
    return CalibrationSummary(
        **msgspec.structs.asdict(calibration.policy),
        id=calibration.id,
        created_at=calibration.created_at,
        records=[
            RecordSummary(
                r.graph,
                r.backend,
                r.backend_details,
                r.threshold,
                calibration.limits(r),
                r.event_limits,
            )
            for r in records
        ],
        promises=list_promises(calibration, described),
        covers="new_cameras" if calibration.counts_sites else "these_cameras",
        sites=len(set(calibration.images.sites)),
        has_new_sites=calibration.images.has_new_sites,
        has_named_groups=calibration.images.has_named_groups,
        lacks_empties=lacks_empties(bundle.model, calibration),
        camera=bundle.camera,
        cameras=list(calibration.cameras),
        workload=measure_workload(bundle.labels(calibration.policy), calibration, described),
        unknown=measure_catching(calibration, described),
        sizes_wh=calibration.images.sizes_wh,
        idle_graphs=idle,
    )
