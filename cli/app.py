"""The command table, and the one place where failures become messages and exit codes."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated, TextIO

import typer

from ood_edge.cli.commands import (
    auditing,
    bundles,
    converting,
    demo,
    device,
    evaluating,
    reviewing,
    running,
    serving,
    training,
)

app = typer.Typer(
    help="Image models that know when they don't know. Known things get a label; "
    "unknown things go to a person.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
train = typer.Typer(
    help="Train a model, and write a checkpoint.", no_args_is_help=True, rich_markup_mode=None
)
train.command("classifier")(training.classifier)
train.command("detector")(training.detector)

app.command()(demo.demo)
app.command()(training.starter)
app.command()(training.build)
app.command()(running.run)
app.command()(reviewing.review)
app.command()(auditing.audit)
app.command()(serving.serve)
app.command()(serving.plc)
app.command()(serving.find)
app.command()(converting.convert)
app.add_typer(train, name="train")
app.command()(training.export)
app.command()(bundles.calibrate)
app.command()(bundles.approve)
app.command()(evaluating.evaluate)
app.command()(bundles.inspect)
app.command()(device.engine)
app.command()(device.bench)
app.command()(device.doctor)
app.command()(device.check)


class _Printable(io.TextIOWrapper):
    """A standard stream through which no command can send a control character but the newline."""

    def __init__(self, stream: TextIO) -> None:
        # A class name may not fit the encoding.
        super().__init__(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)

    def write(self, text: str) -> int:
        if text.replace("\n", "").isprintable():  # So `--help` need not import the runtime.
            return super().write(text)
        from ood_edge.runtime.printable import printable_lines

        super().write(printable_lines(text))
        return len(text)

    def close(self) -> None:
        """The stream underneath belongs to the process, and outlives this."""


def _shown(value: object) -> str:
    from ood_edge.runtime.printable import printable_message
    from ood_edge.runtime.urls import hide_passwords

    return printable_message(hide_passwords(str(value)))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from ood_edge.runtime.progress import terminal

        text = _shown(record.getMessage())
        with suppress(OSError):  # A log on a full disk must not end the run.
            if console := terminal():
                console.print(text, style="yellow" if record.levelno > logging.INFO else None)
            elif sys.stderr:
                print(text, file=sys.stderr)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("ood-edge"))
        raise typer.Exit


@app.callback()
def _start(
    quiet: Annotated[
        bool, typer.Option("--quiet", "-q", help="Show only warnings and errors.")
    ] = False,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    log = logging.getLogger("ood_edge")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.WARNING if quiet else logging.INFO)


def _arguments() -> list[str]:
    """Only two commands take URLs. Any other would quote one, password and all, as a mistake."""
    typed = sys.argv[1:]
    if {"run", "serve"} & set(typed) or not any("://" in argument for argument in typed):
        return typed
    from ood_edge.runtime.urls import hide_passwords

    return [hide_passwords(argument) if "://" in argument else argument for argument in typed]


def main() -> None:
    # As an exception, SIGTERM closes files and removes half-written outputs, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # Typer uses pydantic, which would search every installed package for plugins at each start.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    atexit.register(gc.freeze)  # Or Python searches every module for garbage as it exits.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = _Printable(sys.stdout)
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr = _Printable(sys.stderr)
    try:
        app(_arguments(), prog_name="ood-edge")
    except Exception as error:
        from ood_edge.runtime.errors import OodEdgeError

        if isinstance(error, OodEdgeError):
            sys.exit(f"Error: {_shown(error)}")
        if isinstance(error, OSError):
            remedy = "Check the path, its permissions and the free space, then run again."
            sys.exit(f"Error: {_shown(error)}. {remedy}")
        raise
