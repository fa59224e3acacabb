"""The `demo` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from ood_edge.cli import options as o
from ood_edge.cli.commands import evaluating, running


def demo(
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="DIR", help="The folder to create.  [default: ood-edge-demo]"
        ),
    ] = None,
    kind: Annotated[
        str | None, Option(metavar="classifier|detector", help="Show one only.  [default: both]")
    ] = None,
    backbone: o.Backbone = None,
    weights: o.Weights = None,
) -> None:
    """Run the whole flow on images that it draws itself."""
    import itertools

    import ood_edge.export  # noqa: F401  A missing extra is refused before any folder is made.
    from ood_edge.cli.drawings import KNOWN, UNKNOWN
    from ood_edge.runtime.errors import OodEdgeError, require_choice
    from ood_edge.runtime.progress import log
    from ood_edge.runtime.storage import require_new_folder

    flows = {"classifier": _classifier, "detector": _detector}
    if kind is not None:
        require_choice("kind", kind, tuple(flows))
    elif backbone or weights:
        raise OodEdgeError("A backbone suits one kind of model. Add --kind classifier or detector.")
    names = (Path("ood-edge-demo" + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    folder = output or next(name for name in names if not name.exists())
    require_new_folder(folder)
    for name in [kind] if kind else flows:
        log.info(
            "\nThe %s learns %s, and is then also shown %s.",
            *(name, ", ".join(KNOWN), " and ".join(UNKNOWN)),
        )
        flows[name](folder / name, backbone, weights)
    log.info("\nThe bundles, results and pictures are in %s.", folder)


def _classifier(folder: Path, backbone: str | None, weights: str | None) -> None:
    from ood_edge.cli.drawings import draw_photos
    from ood_edge.export import ClassifierOptions, build
    from ood_edge.runtime import RunOptions

    photos, card, bundle = folder / "photos", folder / "card", folder / "bundle"
    results, heatmaps = folder / "results.jsonl", folder / "heatmaps"
    draw_photos(photos, card)
    _show("build", photos, "-o", bundle, "--cae-epochs 3")
    build(photos, bundle, ClassifierOptions(backbone=backbone, weights=weights, cae_epochs=3))
    _show("run", bundle, card, "-o", results, "--heatmaps", heatmaps)
    running.run_with(bundle, [str(card)], RunOptions(output=results, heatmaps=heatmaps))
    known, unknown, report = card / "known", card / "unknown", folder / "report.html"
    _show("evaluate", bundle, known, "--unknown", unknown, "--report", report)
    evaluating.evaluate(bundle, known, unknown, report=report)


def _detector(folder: Path, backbone: str | None, weights: str | None) -> None:
    from ood_edge.cli.drawings import draw_parts
    from ood_edge.export import DetectorOptions, build
    from ood_edge.runtime import RunOptions

    data, images = folder / "parts/data.yaml", folder / "parts/test/images"
    bundle, results, annotated = folder / "bundle", folder / "results.jsonl", folder / "annotated"
    draw_parts(data.parent)
    _show("build", data, "-o", bundle, "--epochs 10")
    build(data, bundle, DetectorOptions(backbone=backbone, weights=weights, epochs=10))
    _show("run", bundle, images, "-o", results, "--annotate", annotated)
    running.run_with(bundle, [str(images)], RunOptions(output=results, annotate=annotated))
    _show("evaluate", bundle, data)
    evaluating.evaluate(bundle, data)


def _show(*command: object) -> None:
    from ood_edge.runtime.progress import log

    sys.stdout.flush()
    log.info("\n$ ood-edge %s", " ".join(map(str, command)))
