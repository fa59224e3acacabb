"""The `serve` command, and two that go with a station: `plc` and `find`."""

import gc
import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ood_edge.cli import options as o
from ood_edge.cli import run_options as r
from ood_edge.cli.commands.running import stop_on_signals
from ood_edge.cli.config import Config


def serve(
    context: Context,
    bundle: r.Bundles,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[SOURCE]...", help="Folders to watch, and cameras."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Record every part in this JSON Lines file."),
    ] = None,
    keep: r.Keep = None,
    modbus: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="Let a PLC trigger. With no HOST, only on loopback."),
    ] = None,
    deadline: r.Deadline = 2,
    view: Annotated[
        list[str] | None,
        Option(metavar="NAME=CAMERA", help="With --modbus: this view's camera. Repeatable."),
    ] = None,
    part_pattern: r.PartPattern = None,
    shift: Annotated[
        list[str] | None,
        Option(metavar="HH:MM", help="When the screen's counts restart. Repeatable."),
    ] = None,
    pass_class: o.PassClass = None,
    pass_empty: o.PassEmpty = False,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any other needs a token in OOD_EDGE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    max_queue: Annotated[
        int, Option(min=1, max=1024, help="Images in hand at once. More get a 503.")
    ] = 32,
    max_body_mib: Annotated[int, Option(min=1, max=256, help="The largest image.")] = 32,
    fps: r.Fps = None,
    timeout: r.Timeout = 10,
    max_silence: r.MaxSilence = None,
    camera_ca: r.CameraCa = None,
    rotate_mib: r.RotateMib = 256,
    keep_max_mib: r.KeepMaxMib = 2048,
    keep_free_mib: r.KeepFreeMib = 512,
    mqtt: r.Mqtt = None,
    mqtt_ca: r.MqttCa = None,
    classifier: o.Classifier = None,
    backend: o.Backend = "auto",
    workers: o.Workers = None,
    config: Config = None,
) -> None:
    """Run a station: score over HTTP or for a PLC, with an operator's screen at /."""
    from ood_edge.runtime import service

    token = os.environ.get("OOD_EDGE_TOKEN")
    limits = service.Limits(workers, max_queue, max_body_mib * 2**20)
    lists = {"pass_classes": pass_class, "views": view, "shifts": shift}
    options = r.options_from(context, service.StationOptions, **lists)
    with (
        service.listen(host, port, token) as listener,
        service.Station(bundle, sources or (), options, token, limits) as station,
    ):
        gc.freeze()  # Or a collection that searches every module holds up a verdict now and then.
        signals = stop_on_signals(station.stop)
        try:
            station.serve(listener)
        finally:
            if station.run.engine.health.hung:
                os._exit(1)  # A normal exit would wait for the hung thread for ever.
    sys.exit(128 + signals[0] if signals else 1)


def plc(
    address: Annotated[
        str, Argument(metavar="[HOST:]PORT", help="What the station was given as --modbus.")
    ],
    pictures: Annotated[
        list[Path] | None,
        Argument(
            metavar="[PICTURE]...",
            help="Play the camera too: after each trigger, save the next of these in --inbox.",
        ),
    ] = None,
    inbox: Annotated[
        Path | None,
        Option(metavar="DIR", help="The station's watched folder."),
    ] = None,
    part_type: Annotated[
        int, Option(metavar="NUMBER", min=0, max=65535, help="0 will do if there is only one.")
    ] = 0,
) -> None:
    """Play the PLC: trigger a station, and print its verdict."""
    from ood_edge.runtime.errors import OodEdgeError
    from ood_edge.runtime.service.modbus.plc import SimulatedPlc

    if bool(pictures) != bool(inbox):
        raise OodEdgeError("Pictures and --inbox go together. Give both, or neither.")
    if inbox and not inbox.is_dir():
        raise OodEdgeError(f"--inbox {inbox} is not a folder. Give the one that `serve` watches.")
    for path in pictures or ():
        if not path.is_file():
            raise OodEdgeError(f"{path} is not a file. Give pictures, such as card/*.jpg.")
    with closing(SimulatedPlc(address, part_type)) as simulated:
        for picture in pictures or [None]:  # type: ignore[list-item]
            answer = simulated.inspect(picture, inbox)
            print(
                f"Inspection {answer.inspection}, part {answer.part_id}: {answer.verdict} "
                f"in {1000 * answer.seconds:.0f} ms"
            )


def find(
    results: Annotated[Path, Argument(metavar="RESULTS", help="The file that -o wrote.")],
    part_id: Annotated[str, Argument(metavar="PART_ID", help="* stands for any text.")],
    as_json: Annotated[bool, Option("--json", help="Print the whole rows.")] = False,
) -> None:
    """Show what a part was given, when and by which model, and where its pictures are."""
    from ood_edge.cli.text.parts import describe_row
    from ood_edge.runtime.results.parts import find_part

    for row in find_part(results, part_id):
        if as_json:
            sys.stdout.buffer.write(row.to_json())
        else:
            print(describe_row(row))
