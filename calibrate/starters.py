"""A starter's calibration, which has no images and so accepts nothing."""

from datetime import datetime, timezone

from ood_edge.calibrate.storing import store_calibration
from ood_edge.runtime.backends import open_backend
from ood_edge.runtime.bundle.calibration import (
    BoxRecord,
    Calibration,
    CalibrationImages,
    Policy,
    Record,
)
from ood_edge.runtime.bundle.folder import Bundle
from ood_edge.runtime.bundle.limits import NEVER
from ood_edge.runtime.bundle.manifest import Graph
from ood_edge.runtime.predictors.base import REVIEW_RATE
from ood_edge.runtime.predictors.model import Model

_HIGHEST_SCORE = 1.0
"""Its score is a probability, so no frame is called unfamiliar."""


def store_empty_calibration(bundle: Bundle) -> None:
    """`bundle` was just exported here. Its records hold only the probes, for other backends."""
    score, backend = bundle.model.default_score, open_backend("cpu")

    def record(graph: Graph) -> Record:
        with Model(bundle, graph, backend) as model:
            return Record(
                graph.file,
                backend.name,
                backend.details,
                model.fingerprint,
                {score: []},
                bundle.exported_probes(graph),
                boxes=BoxRecord([], {score: []}, None, None),
                threshold=_HIGHEST_SCORE,
            )

    calibration = Calibration(
        bundle.manifest.id,
        datetime.now(timezone.utc).isoformat(timespec="seconds"),
        Policy(score, REVIEW_RATE, None, review_below=NEVER),
        CalibrationImages("", [], [], [], []),
        list(map(record, bundle.manifest.graphs)),
    )
    store_calibration(bundle, calibration, None)
