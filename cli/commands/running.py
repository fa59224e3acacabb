"""The `run` command."""

import shlex
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from ood_edge.cli import options as o
from ood_edge.cli import run_options as r
from ood_edge.cli.config import Config

if TYPE_CHECKING:
    from ood_edge.runtime import RunOptions


def run(
    context: Context,
    bundle: r.Bundles,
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
    boxes: o.Boxes = None,
    classifier: o.Classifier = None,
    watch: Annotated[
        bool, Option("--watch", help="Keep scoring the files that arrive in the folders.")
    ] = False,
    fps: r.Fps = None,
    timeout: r.Timeout = 10,
    max_silence: r.MaxSilence = None,
    time_pattern: Annotated[
        str | None,
        Option(metavar="PATTERN", help="Read capture times from file names: %Y%m%d_%H%M%S."),
    ] = None,
    part_pattern: r.PartPattern = None,
    deadline: r.Deadline = 2,
    camera_ca: r.CameraCa = None,
    rotate_mib: r.RotateMib = 256,
    heatmaps: Annotated[
        Path | None,
        Option(metavar="DIR", help="Classifiers: save attention overlays of the reviews."),
    ] = None,
    annotate: Annotated[
        Path | None, Option(metavar="DIR", help="Detectors: save each image with its boxes drawn.")
    ] = None,
    keep: r.Keep = None,
    keep_max_mib: r.KeepMaxMib = 2048,
    keep_free_mib: r.KeepFreeMib = 512,
    mqtt: r.Mqtt = None,
    mqtt_ca: r.MqttCa = None,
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

    run_with(bundle, sources, r.options_from(context, RunOptions, pass_classes=pass_class))


def run_with(bundle: Path, sources: list[str], options: "RunOptions") -> None:
    from ood_edge.runtime import Run
    from ood_edge.runtime.media.files import describe_skipped
    from ood_edge.runtime.progress import log, track

    # Loading a changed bundle onto a GPU swaps `sys.stdout` for a moment.
    output, stdout = options.output, sys.stdout
    with Run(bundle, sources, options) as running:
        steps, started = running.steps(), time.monotonic()
        if running.inputs.is_live:
            stop_on_signals(running.stop)
            log.info("Running until Ctrl-C or SIGTERM.")
        # Rows on a terminal are their own progress, and a bar would garble them.
        elif output is not None or not stdout.isatty():
            steps = track(steps, "Scoring", running.inputs.total)
        for result in steps:
            if result is not None and output is None:
                stdout.buffer.write(result.to_json())
                stdout.buffer.flush()
        for line in running.tally.describe(time.monotonic() - started).splitlines():
            log.info(line)
    wants_pictures = options.heatmaps or options.annotate
    if wants_pictures and running.tally.already_scored and not options.watch:
        log.warning("Images that were already scored get no picture. For those, use a new -o.")
    if options.boxes and running.tally.already_scored:
        log.info("Images that were already scored keep their boxes. For others, use a new -o.")
    for note in running.closing_notes():
        log.warning("%s", note)
    if running.inputs.skipped:
        log.info(describe_skipped(running.inputs.skipped))
    if running.tally.untrained:
        step = f"ood-edge review {shlex.quote(str(output))}" if output else "run it with -o FILE"
        log.info("A starter leaves every frame for you to label. Next: %s", step)


def stop_on_signals(stop: Callable[[], None]) -> list[int]:
    """A live run ends well on the first signal, and at once on the second.

    Returns:
        a list that will hold the number of the first.
    """
    received: list[int] = []
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle(first: int, _: object) -> None:
        received.append(first)
        for number, handler in before.items():
            signal.signal(number, handler)
        stop()

    for number in before:
        signal.signal(number, handle)
    return received
