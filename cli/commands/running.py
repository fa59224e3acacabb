"""The `run` command."""

import signal
import sys
import time
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from ood_edge.cli import options as o
from ood_edge.cli.config import Config

if TYPE_CHECKING:
    from ood_edge.runtime import RunOptions


def run(
    context: Context,
    bundle: o.BundlePath,
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...", help="Images, videos, folders, rtsp:// URLs and /dev/videoN."
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A JSON Lines file to write or resume.  [default: stdout]",
        ),
    ] = None,
    classifier: o.Classifier = None,
    watch: Annotated[
        bool, Option("--watch", help="Keep scoring the files that arrive in the folders.")
    ] = False,
    fps: Annotated[
        float | None,
        Option(help="The most frames a second of each video or camera.  [default: all]"),
    ] = None,
    timeout: Annotated[
        float,
        Option(metavar="SECONDS", help="Until a silent camera is down, or a broken file is final."),
    ] = 10,
    max_silence: Annotated[
        float | None,
        Option(metavar="SECONDS", help="A watched folder that is quiet this long is an error."),
    ] = None,
    time_pattern: Annotated[
        str | None,
        Option(metavar="PATTERN", help="Read capture times from file names: %Y%m%d_%H%M%S."),
    ] = None,
    camera_ca: Annotated[
        Path | None,
        Option(metavar="FILE", help="The certificate of an rtsps camera, or of its authority."),
    ] = None,
    rotate_mib: Annotated[
        float, Option(help="The size at which a live run begins a new part of its results.")
    ] = 256,
    heatmaps: Annotated[
        Path | None,
        Option(metavar="DIR", help="Classifiers: save attention overlays of the reviews."),
    ] = None,
    annotate: Annotated[
        Path | None, Option(metavar="DIR", help="Detectors: save each image with its boxes drawn.")
    ] = None,
    keep: Annotated[
        Path | None, Option(metavar="DIR", help="Save a copy of each frame sent to review.")
    ] = None,
    keep_max_mib: Annotated[float, Option(help="The most that --keep may hold.")] = 2048,
    keep_free_mib: Annotated[float, Option(help="The disk space that --keep leaves free.")] = 512,
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="Publish results: mqtt[s]://HOST[:PORT]/TOPIC.")
    ] = None,
    mqtt_ca: Annotated[
        Path | None,
        Option(metavar="FILE", help="The authority that signed the broker's certificate."),
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Score on a Ray cluster; local starts one here.")
    ] = None,
    pass_class: o.PassClass = None,
    pass_empty: o.PassEmpty = False,
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    config: Config = None,
) -> None:
    """Score images, videos and cameras: known things get a label, others go to review."""
    from ood_edge.runtime import RunOptions

    given: dict[str, Any] = context.params | {"pass_classes": tuple(pass_class or ())}
    run_with(bundle, sources, RunOptions(**{f.name: given[f.name] for f in fields(RunOptions)}))


def run_with(bundle: Path, sources: list[str], options: "RunOptions") -> None:
    from ood_edge.runtime import Run
    from ood_edge.runtime.media.files import describe_skipped
    from ood_edge.runtime.progress import log, track

    output = options.output
    with Run(bundle, sources, options) as running:
        steps, started = running.steps(), time.monotonic()
        if running.inputs.is_live:
            _stop_on_signals(running.stop)
            log.info("Running until Ctrl-C or SIGTERM.")
        # Rows on a terminal are their own progress, and a bar would garble them.
        elif output is not None or not sys.stdout.isatty():
            steps = track(steps, "Scoring", running.inputs.total)
        for result in steps:
            if result is not None and output is None:
                sys.stdout.buffer.write(result.to_json())
                sys.stdout.buffer.flush()
        for line in running.tally.describe(time.monotonic() - started).splitlines():
            log.info(line)
    wants_pictures = options.heatmaps or options.annotate
    if wants_pictures and running.tally.already_scored and not options.watch:
        log.warning("Images that were already scored get no picture. For those, use a new -o.")
    for note in running.closing_notes():
        log.warning("%s", note)
    if drifting := running.cameras.drifting:
        log.warning("The drift alarm is on for %s.", ", ".join(drifting[:10]))
    if running.inputs.skipped:
        log.info(describe_skipped(running.inputs.skipped))


def _stop_on_signals(stop: Callable[[], None]) -> None:
    """A live run ends well on the first signal, and at once on the second."""
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle(*_: object) -> None:
        for number, handler in before.items():
            signal.signal(number, handler)
        stop()

    for number in before:
        signal.signal(number, handle)
