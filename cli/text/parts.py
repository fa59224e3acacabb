"""What `find` prints of a row."""

import os

from ood_edge.runtime.printable import printable
from ood_edge.runtime.results.row import Result


def describe_row(row: Result) -> str:
    labels = ", ".join(box.label for box in row.detections or ()) or row.label
    score = flaw = None
    if row.ood_score is not None:
        score = f"{row.ood_score:.2f}, and the threshold was {row.threshold:.2f}"
    if row.flaws:
        flaw = "pixels {:.0f},{:.0f} to {:.0f},{:.0f}".format(*row.flaws[0].xyxy_px)
    facts = {
        "time": row.processed_at,
        "inspection": row.inspection,
        "part type": row.part_type,
        "view": row.view,
        "found": row.error or ", ".join(row.reasons) or labels,
        "score": score,
        "flaw at": flaw,
        "model": f"bundle {row.bundle_id}, calibration {row.calibration_id}",
        "source": row.source,
        "original": "not saved" if "not_kept" in row.warnings else _if_still_there(row.kept),
        "marked": _if_still_there(row.picture),
    }
    lines = [f"  {name:<11}{value}" for name, value in facts.items() if value is not None]
    return "\n".join(map(printable, [f"{row.part_id}: {row.verdict or row.status}", *lines]))


def _if_still_there(path: str | None) -> str | None:
    return path if path is None or os.path.exists(path) else f"{path} (no longer there)"
