"""`--config`: a command's options from a TOML file."""

import difflib
import os
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Context, Option

MAX_CONFIG_BYTES = 2**20

_PATHS = {
    "bundle",
    "boxes",
    "classifier",
    "output",
    "heatmaps",
    "annotate",
    "keep",
    "mqtt_ca",
    "camera_ca",
    "sources",
}


def _load(context: Context, path: Path | None) -> None:
    """Make the file's values the defaults, so that the command line still wins."""
    if path is None:
        return
    from ood_edge.runtime.errors import OodEdgeError

    known = {
        max(parameter.opts, key=len).lstrip("-"): parameter
        for parameter in context.command.params
        if parameter.name != "config"
    }
    defaults: dict[str, Any] = {}
    for key, value in _read(path).items():
        if (parameter := known.get(key.lower().replace("_", "-"))) is None:
            close = difflib.get_close_matches(key.lower(), known, 1) or known
            raise OodEdgeError(
                f"{path} sets `{key}`, which is no option of `{context.info_name}`. Use no "
                f"[tables], and choose from: {', '.join(close)}."
            )
        takes_many = parameter.multiple or parameter.nargs == -1
        try:
            if takes_many and isinstance(value, list) and value:
                texts = [_as_typed(parameter.name, one, path) for one in value]
            else:
                texts = [_as_typed(parameter.name, value, path)]
            defaults[str(parameter.name)] = texts if takes_many else texts[0]
            parameter.process_value(context, defaults[str(parameter.name)])
        except BadParameter as error:
            raise OodEdgeError(
                f"{path}, `{key}`: {error.message.rstrip('.')}. Correct it."
            ) from error
    if not defaults:
        raise OodEdgeError(f"{path} sets nothing. Add lines such as bundle = 'bundle'.")
    context.default_map = defaults


def _read(path: Path) -> dict[str, Any]:
    import tomli

    from ood_edge.runtime.errors import OodEdgeError

    if not path.is_file() or path.stat().st_size > MAX_CONFIG_BYTES:
        raise OodEdgeError(f"--config {path} is not a file of under 1 MiB. Check the path.")
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise OodEdgeError(
            f"{path} is not TOML ({error}). Save it as UTF-8, with text and paths in 'quotes', "
            "and true and false in lower case."
        ) from error


def _as_typed(name: str | None, value: object, config: Path) -> str:
    """As on the command line. A relative path starts at the folder of `config`."""
    from ood_edge.runtime.media.files import is_stream
    from ood_edge.runtime.urls import is_url

    if not isinstance(value, str | int | float):
        raise BadParameter("give one plain value, or a list of them where several are taken.")
    text = str(value)
    if name not in _PATHS or is_url(text) or is_stream(text):
        return text
    return os.path.join(os.path.dirname(os.path.abspath(config)), os.path.expanduser(text))


Config = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        callback=_load,
        is_eager=True,
        help="A TOML file of these options and arguments. The command line overrides it.",
    ),
]
