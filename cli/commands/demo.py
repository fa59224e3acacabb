"""The `demo` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ood_edge.cli import options as o
from ood_edge.cli.commands import running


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
    from ood_edge.runtime.storage import require_new_folder

    flows = {"classifier": _classifier, "detector": _detector}
    if kind is not None:
        require_choice("kind", kind, tuple(flows))
    elif backbone or weights:
        raise OodEdgeError("A backbone suits one kind of model. Add --kind classifier or detector.")
    names = (Path("ood-edge-demo" + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    folder = output or next(name for name in names if not name.exists())
    require_new_folder(folder)
    chosen = [kind] if kind else list(flows)
    endings = [flows[name](folder / name, backbone, weights) for name in chosen]
    print(f"\nKnown shapes: {', '.join(KNOWN)}. Unknown, and never taught: {', '.join(UNKNOWN)}.")
    print("\n".join(endings))


def _classifier(folder: Path, backbone: str | None, weights: str | None) -> str:
    from ood_edge.cli.drawings import draw_photos
    from ood_edge.export import ClassifierOptions, build

    photos, bundle = folder / "photos", folder / "bundle"
    draw_photos(folder)
    _show(f"build {photos} -o {bundle} --cae-epochs 3")
    build(photos, bundle, ClassifierOptions(backbone=backbone, weights=weights, cae_epochs=3))
    return _try_out(folder, "heatmaps", folder / "heatmaps", folder / "test", folder / "unknown")


def _detector(folder: Path, backbone: str | None, weights: str | None) -> str:
    from ood_edge.cli.drawings import draw_parts
    from ood_edge.export import DetectorOptions, build

    data, bundle = folder / "parts/data.yaml", folder / "bundle"
    draw_parts(folder)
    _show(f"build {data} -o {bundle} --epochs 10")
    build(data, bundle, DetectorOptions(backbone=backbone, weights=weights, epochs=10))
    return _try_out(folder, "annotate", folder / "annotated", data)


def _try_out(
    folder: Path, picture_option: str, pictures: Path, test: Path, unknown: Path | None = None
) -> str:
    """Run and evaluate the bundle in `folder`. Returns how it did, and what to open."""
    from ood_edge.calibrate import evaluate
    from ood_edge.calibrate.evaluation.summary import evaluation_ending
    from ood_edge.runtime import RunOptions

    bundle, card, report = folder / "bundle", folder / "card", folder / "report.html"
    results = folder / "results.jsonl"
    _show(f"run {bundle} {card} -o {results} --{picture_option} {pictures}")
    options: dict[str, Any] = {"output": results, picture_option: pictures}
    running.run_with(bundle, [str(card)], RunOptions(**options))
    strangers = f" --unknown {unknown}" if unknown else ""
    _show(f"evaluate {bundle} {test}{strangers} --report {report}")
    evaluation = evaluate(bundle, test, unknown, report=report)
    ending = evaluation_ending(evaluation)
    lines = [*ending.lines, *filter(None, [ending.verdict])]
    lines.append(f"Open {report} in a browser, or look through {pictures}.")
    lines.append(f"To label what went to a person: ood-edge review {results}")
    return f"\nThe {folder.name}, on pictures that it had not seen:\n  " + "\n  ".join(lines)


def _show(command: str) -> None:
    from ood_edge.runtime.progress import log

    log.info("")
    log.info("$ ood-edge %s", command)
