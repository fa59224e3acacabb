"""The commands about this machine."""

from typing import Annotated

from typer import Argument, Exit, Option

from ood_edge.cli import options as o


def engine(
    bundle: o.BundlePath,
    rebuild: Annotated[bool, Option("--rebuild", help="Discard the cached engines first.")] = False,
) -> None:
    """Build, verify and cache this device's TensorRT engines."""
    from ood_edge.cli.text.tables import table
    from ood_edge.runtime.device.engines import build_engines

    engines = build_engines(bundle, rebuild=rebuild)
    print(table([(file, str(path)) for file, path in engines.items()]))


def bench(
    bundle: o.BundlePath,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="SOURCE", help="Images to time it on.  [default: synthetic JPEGs]"),
    ] = None,
    seconds: Annotated[
        float, Option(min=0, max=3600, help="The least time for each pipeline.")
    ] = 5.0,
    as_json: o.AsJson = False,
) -> None:
    """Time each backend here, beside plain ONNX Runtime."""
    from ood_edge.cli.text.summaries import describe_timings, to_json
    from ood_edge.runtime.device import bench as library

    timings = library.bench(bundle, sources or (), seconds)
    print(to_json(timings) if as_json else describe_timings(timings))


def doctor(as_json: o.AsJson = False) -> None:
    """Show what this machine can do, and how to fix what it cannot."""
    from ood_edge.cli.text.summaries import to_json
    from ood_edge.cli.text.tables import table
    from ood_edge.runtime.device.doctor import examine

    diagnoses = examine()
    rows = [(one.name, one.state, one.detail) for one in diagnoses]
    print(to_json(diagnoses) if as_json else table(rows))
    if any(one.state == "problem" for one in diagnoses):
        raise Exit(1)
