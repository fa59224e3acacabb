"""The arguments and options that `run` and `serve` share."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Context, Option

if TYPE_CHECKING:
    from ood_edge.runtime import RunOptions

T = TypeVar("T", bound="RunOptions")

Bundles = Annotated[
    Path,
    Argument(
        metavar="BUNDLE", help="A bundle's folder, or a folder of part types: 1-screw, 2-nut."
    ),
]
Fps = Annotated[
    float | None, Option(help="The most frames a second of each video or camera.  [default: all]")
]
Timeout = Annotated[
    float,
    Option(metavar="SECONDS", help="Until a silent camera is down, or a broken file is final."),
]
MaxSilence = Annotated[
    float | None,
    Option(metavar="SECONDS", help="A watched folder that is quiet this long is an error."),
]
CameraCa = Annotated[
    Path | None,
    Option(metavar="FILE", help="The certificate of an rtsps camera, or of its authority."),
]
RotateMib = Annotated[
    float, Option(help="The size at which a live run begins a new part of its results.")
]
Keep = Annotated[
    Path | None,
    Option(metavar="DIR", help="Save each frame that goes to review, or does not pass."),
]
KeepMaxMib = Annotated[float, Option(help="The most that --keep may hold.")]
KeepFreeMib = Annotated[float, Option(help="The disk space that --keep leaves free.")]
Mqtt = Annotated[
    str | None, Option(metavar="URL", help="Publish results: mqtt[s]://HOST[:PORT]/TOPIC.")
]
MqttCa = Annotated[
    Path | None, Option(metavar="FILE", help="The authority that signed the broker's certificate.")
]
PartPattern = Annotated[
    str | None, Option(metavar="PATTERN", help="Where file names hold the part's id: cam1_{id}_*.")
]
Deadline = Annotated[
    float,
    Option(metavar="SECONDS", help="From a trigger or a first view, until the verdict is error."),
]


def options_from(context: Context, kind: type[T], **repeated: list[str] | None) -> T:
    """Each field from the parameter of its name, or from `repeated`."""
    given: dict[str, Any] = context.params | {k: tuple(v or ()) for k, v in repeated.items()}
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})
