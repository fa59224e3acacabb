"""Checking a command against the real command line, or the repository, without running it."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import tomli
import typer.main

from ood_edge.cli.app import app
from tests.support import REPOSITORY

# These set up a machine, or show or arrange files. Nothing in them can go stale with the product.
OTHER_PROGRAMS = {".", "source", "cd", "export", "ssh", "sudo", "cat", "head", "tail", "curl"}
OTHER_PROGRAMS |= {"mkdir", "cp", "mv", "exiftool"}
OUTPUTS = {"output", "export", "report", "heatmaps", "annotate", "keep"}


@dataclass(frozen=True)
class Parsed:
    name: str
    values: dict
    inputs: list[str]
    outputs: list[str]


def split_program(words):
    """The program's bare name and its arguments."""
    while words and re.match(r"[A-Z_]+=", words[0]):
        words = words[1:]
    if not words:
        return "export", []
    if words[0].startswith("--"):  # Options shown alone.
        return "ood-edge", ["run", "bundle", "inbox", *words]
    return Path(words[0]).name or words[0], words[1:]


def find_command(arguments):
    """The command that the arguments name, and the arguments that are its own."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands") and arguments:
        word, *arguments = arguments
        if word.startswith("-"):
            assert word in options_of(command), f"`{word}` is no option of ood-edge"
        else:
            assert word in command.commands, f"`{word}` is no command of ood-edge"
            command = command.commands[word]
    return command, arguments


def options_of(command):
    return {"-h", "--help"} | {name for parameter in command.params for name in parameter.opts}


def parse(arguments):
    command, own = find_command(arguments)
    values = command.make_context(command.name, own).params
    inputs, outputs = [], []
    for name, value in values.items():
        for one in value if isinstance(value, list | tuple) else [value]:
            if isinstance(one, Path) or (name == "sources" and one and "://" not in one):
                (outputs if name in OUTPUTS else inputs).append(str(one))
    return Parsed(command.name, values, inputs, outputs)


def check_mention(text):
    command, own = find_command(text.split()[1:])
    unknown = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(own))) - options_of(command)
    assert not unknown, f"`{command.name}` has no {', '.join(unknown)}"


def check(words):
    program, arguments = split_program(words)
    if program in ("python", "python3") and arguments[:1] == ["-m"]:
        program, *arguments = arguments[1:]
    if program == "ood-edge":
        if {"-h", "--help", "--version", "--config"} & set(arguments):
            check_mention(" ".join([program, *arguments]))
        else:
            parse(arguments)
    elif program == "pip":
        _check_extras(arguments)
    elif program == "pytest":
        for path in (word for word in arguments if word.startswith("tests/")):
            assert (REPOSITORY / path).exists(), f"There is no {path}"
    elif program.startswith("benchmarks."):
        _check_benchmark(program, arguments)
    elif program not in OTHER_PROGRAMS | {"venv"} and not (REPOSITORY / words[0]).is_file():
        pytest.fail(
            f"`{' '.join(words)}` is no command that these tests know. Add its program to `check` "
            "or OTHER_PROGRAMS in tests/manual/parsing.py. If it is output, fence it as `text`, or "
            "start the block's commands with `$ `."
        )


def _check_extras(arguments):
    project = tomli.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    for extras in re.findall(r"\.\[(.*?)\]", " ".join(arguments)):
        for extra in extras.split(","):
            assert extra in project["optional-dependencies"], f"There is no extra {extra}"


def _check_benchmark(module, arguments):
    script = REPOSITORY / f"{module.replace('.', '/')}.py"
    assert script.is_file(), f"There is no {module}"
    source = script.read_text(encoding="utf-8")
    known = set(re.findall(r"--[a-z-]+", source))
    if "parse_known_args" in source:  # It hands the rest on.
        known |= options_of(find_command(["build"])[0])
    for option in re.findall(r"--[a-z-]+", " ".join(arguments)):
        assert option in known, f"{module} has no {option}"
