"""`review`: a local page for labelling doubtful frames, and their labels as training data."""

from collections.abc import Sequence
from pathlib import Path

from ood_edge.calibrate.review.exporting import export_labels
from ood_edge.calibrate.review.labelling import Labelling
from ood_edge.calibrate.review.originals import Originals
from ood_edge.calibrate.review.queue import ReviewQueue
from ood_edge.runtime.errors import require_extra
from ood_edge.runtime.labels import LabelsFile
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath

__all__ = ["export_labels", "serve_review"]


def serve_review(results: StrPath, *, roots: Sequence[StrPath] = (), port: int = 8001) -> None:
    """Serve the page on this machine's loopback, until SIGTERM or Ctrl-C.

    Args:
        roots: where the folders that `run` was given are now, if they have moved.
    """
    require_extra("serve", ("fastapi", "uvicorn", "prometheus_client"), "`review` needs")
    from ood_edge.calibrate.review.app import create_app
    from ood_edge.runtime.service.server import listen, serve_page

    path = Path(results)
    originals, queue = Originals(path, roots), ReviewQueue(path)
    with LabelsFile(path) as labels, listen("127.0.0.1", port, None) as listener:
        labelling = Labelling(queue, labels, originals)
        del queue  # So that a reload can free it.
        log.info("%d frames wait for a label. Labels go to %s.", labelling.waiting, labels.path)
        log.info("Open the address below in a browser. Ctrl-C stops; every label is saved.")
        serve_page(create_app(labelling), listener)
