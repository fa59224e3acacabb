"""The options that say how to read `DATA`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, overload

from typer import Option

if TYPE_CHECKING:
    from ood_edge.calibrate.data.samples import DataSource

LabelsFrom = Annotated[
    str | None,
    Option(
        metavar="COLUMN|first-folder|last-folder",
        help="Where the labels are.  [default: wherever that is clear]",
    ),
]
TrustGuesses = Annotated[
    bool, Option("--trust-guesses", help="Also take the labels that only a model gave.")
]


@overload
def source(path: Path, labels_from: str | None, trust_guesses: bool) -> "DataSource": ...
@overload
def source(path: None, labels_from: str | None, trust_guesses: bool) -> None: ...
def source(path: Path | None, labels_from: str | None, trust_guesses: bool) -> "DataSource | None":
    from ood_edge.calibrate.data.samples import DataSource

    return None if path is None else DataSource(path, labels_from, trust_guesses)
