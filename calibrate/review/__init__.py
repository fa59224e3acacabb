"""`review`: a local page for labelling visits and frames, and those labels as training data."""

import gc
from collections.abc import Sequence
from contextlib import ExitStack

from ood_edge.calibrate.review.answers import Answer
from ood_edge.calibrate.review.exporting import export_labels
from ood_edge.calibrate.review.frames import no_garbage_collection
from ood_edge.calibrate.review.reviewing import Review
from ood_edge.calibrate.review.visits import Filter
from ood_edge.runtime.errors import require_extra
from ood_edge.runtime.progress import log
from ood_edge.runtime.storage import StrPath

__all__ = ["Answer", "Filter", "Review", "export_labels", "serve_review"]

_CALLS_AT_FIRST = 200


def serve_review(results: StrPath, *, roots: Sequence[StrPath] = (), port: int = 8001) -> None:
    """Serve the page on this machine's loopback, until SIGTERM or Ctrl-C.

    Args:
        roots: where the folders that `run` was given are now, if they have moved.
    """
    require_extra("serve", ("starlette", "uvicorn"), "`review` needs")
    with ExitStack() as stack:
        with no_garbage_collection():
            from ood_edge.calibrate.review.app import create_app
            from ood_edge.runtime.listening import listen, serve_page

            review = stack.enter_context(
                Review(results, roots=roots, calls_at_first=_CALLS_AT_FIRST)
            )
            app = create_app(review)
            gc.freeze()  # Or the first collections would walk through every row.
            stack.callback(gc.unfreeze)
        listener = stack.enter_context(listen("127.0.0.1", port, None))
        noun = "visits" if review.has_visits else "frames"
        log.info(
            "%s%d %s wait for a label. Labels go to %s.",
            "About " if len(review.visits()) > _CALLS_AT_FIRST else "",
            review.count(),
            noun,
            review.file.path,
        )
        log.info("Open the address below in a browser. Ctrl-C stops; every label is saved.")
        serve_page(app, listener)
