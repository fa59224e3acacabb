"""The commands about this machine."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ood_edge.cli import options as o

Samples = Annotated[
    list[str] | None,
    Argument(metavar="SOURCE", help="Images to try it on.  [default: synthetic JPEGs]"),
]
Seconds = Annotated[float, Option(min=0, max=3600, help="The least time for each pipeline.")]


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
    sources: Samples = None,
    seconds: Seconds = 5.0,
    as_json: o.AsJson = False,
) -> None:
    """Time each backend here, beside plain ONNX Runtime."""
    from ood_edge.cli.text.summaries import describe_timings, to_json
    from ood_edge.runtime.device import bench as library

    timings = library.bench(bundle, sources or (), seconds)
    print(to_json(timings) if as_json else describe_timings(timings))


def check(
    bundle: o.BundlePath,
    sources: Samples = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The report.  [default: check-DATE-TIME.json]"),
    ] = None,
    seconds: Seconds = 5.0,
) -> None:
    """Prove this machine: its install, engines, answers and speed. Writes a report to send in."""
    from ood_edge.cli.text.devices import describe_report
    from ood_edge.runtime.device import check as library
    from ood_edge.runtime.progress import log
    from ood_edge.runtime.storage import require_absent, require_outside, require_writable

    output = output or Path(f"check-{datetime.now():%Y%m%d-%H%M%S}.json")
    require_outside(output, [bundle, *map(Path, sources or ())])
    require_absent(output)
    require_writable(output.absolute().parent)
    report = library.check(bundle, sources or (), seconds)
    report.write(output)
    print(describe_report(report), flush=True)
    log.info("Wrote %s. It holds none of your images.", output)
    if report.problems:
        raise Exit(1)


def doctor(as_json: o.AsJson = False) -> None:
    """Show what this machine can do, and how to fix what it cannot."""
    from ood_edge.cli.text.devices import describe_diagnoses
    from ood_edge.cli.text.summaries import to_json
    from ood_edge.runtime.device.doctor import examine

    diagnoses = examine()
    print(to_json(diagnoses) if as_json else describe_diagnoses(diagnoses))
    if any(one.state == "problem" for one in diagnoses):
        raise Exit(1)
