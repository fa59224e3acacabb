"""The `serve` command."""

import os
from typing import Annotated

from typer import Option

from ood_edge.cli import options as o
from ood_edge.cli.config import Config


def serve(
    bundle: o.BundlePath,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any other needs a token in OOD_EDGE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    max_queue: Annotated[
        int, Option(min=1, max=1024, help="Images in hand at once. More get a 503.")
    ] = 32,
    max_body_mib: Annotated[int, Option(min=1, max=256, help="The largest image.")] = 32,
    classifier: o.Classifier = None,
    pass_class: o.PassClass = None,
    pass_empty: o.PassEmpty = False,
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    config: Config = None,
) -> None:
    """Score images over HTTP: POST a file's bytes to /score."""
    from ood_edge.runtime import Scorer, service

    token = os.environ.get("OOD_EDGE_TOKEN")
    limits = service.Limits(workers, max_queue, max_body_mib * 2**20)
    with (
        service.listen(host, port, token) as listener,
        Scorer(
            bundle,
            classifier=classifier,
            backend=backend,
            pass_classes=pass_class or (),
            pass_empty=pass_empty,
        ) as scorer,
    ):
        app = service.create_app(scorer, token, limits)
        try:
            service.serve(app, listener)
        finally:
            if app.state.workers.hung:
                os._exit(1)  # A normal exit would wait for the hung thread for ever.
