"""Following an example as a reader would, but in the current folder and on loopback only."""

import ast
import os
import re
import shlex
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import tomli

from benchmarks.rig import free_port
from ood_edge.runtime import read_results
from tests.in_process import ood_edge_here
from tests.live import Broker, Camera, scenes, wait_until, write_video
from tests.manual.examples import commands_in, manual_examples
from tests.manual.parsing import parse, split_program
from tests.manual.stand_ins import VERDICTS, StandIns
from tests.runtime.service.clients import ask
from tests.support import COMMAND, rows

# Commands that are only parsed. `demo` has a test of its own.
NOT_RUN = re.compile(
    r"^ood-edge (demo|engine|doctor|check)\b|--tensorrt|--backend (tensorrt|cuda)"  # A GPU.
    r"|--ray|--host|--modbus \S+:|mqtts://|rtsps://|/dev/|gst:"  # Other machines, and devices.
    r"|--config|--help|--version| [A-Z]{3,}\b"  # A file that is not shown, or a placeholder.
)
TRAINS = re.compile(r"ood-edge (build|train|export) |\b(build|train_\w+|export)\(")
STARTS = re.compile(r"ood-edge starter |\bstarter\(")
# Elsewhere, `bundle` is a classifier and `parts` are class folders.
_SHOWS_A_DETECTOR = re.compile(r"annotate|pass.empty|--to coco|DetectorOptions|reviewed\.json\b")
_ADDRESS = re.compile(r"://|\d+\.\d+\.\d+\.\d+")
# Functions whose second argument is an output.
_WRITERS = re.compile(r"build|export|train_\w+")


def runnable(text):
    """The commands of a shell example that can be run here, as (program, arguments)."""
    found = []
    for program, arguments in map(split_program, commands_in(text)):
        if program in ("ood-edge", "curl") and not NOT_RUN.search(" ".join([program, *arguments])):
            found.append((program, arguments))
    return found


def made_local(text):
    """Paths move into the current folder, and the stand-in model's good parts are green."""
    text = re.sub(r"""(?<![^\s"'=])~?/(?=\w)""", "", text)
    return re.sub(r"""(pass.class\w*[ =(\['"]+)\w+""", r"\1green", text)


class Reader(ExitStack):
    """Leaving it stops every server that the example needed or started."""

    def __init__(self, example, fixture):
        super().__init__()
        self._example = example
        self._files = StandIns(fixture, bool(_SHOWS_A_DETECTOR.search(example.text)))
        self._service_port = self._modbus_port = None

    def follow(self):
        text = self._example.text
        if self._example.kind == "python":
            self._run_python(made_local(text))
        elif self._example.kind == "toml":
            self._run_configured(made_local(text))
        else:
            for program, arguments in runnable(text):
                if program == "curl":
                    self._curl(arguments)
                else:
                    words = shlex.split(made_local(shlex.join(arguments)))
                    self._ood_edge([self._on_loopback(word) for word in words])

    def _on_loopback(self, word):
        """A server of the test's own takes the place of each address. None is ever used."""
        if word.startswith("rtsp://"):
            video = write_video(Path("camera.mp4").resolve(), scenes(("green", 100)))
            return self.enter_context(Camera(video)).url
        if word.startswith("mqtt://"):
            Path("broker").mkdir(exist_ok=True)
            return self.enter_context(Broker(Path("broker").resolve())).url
        if _ADDRESS.search(word):
            pytest.fail(
                f"The manual names the address {word}. Give it a server on loopback in "
                "`_on_loopback`, or add the command to NOT_RUN, in tests/manual/reader.py."
            )
        return word

    def _ood_edge(self, arguments):
        command = parse(arguments)
        for name in command.inputs:
            self._files.provide(os.path.relpath(name))
        for name in command.outputs:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
        values = command.values
        sources = values.get("sources") or ()

        if command.name == "serve":
            self._start_station(arguments, values["modbus"])
        elif command.name == "plc":
            self._play_the_plc(arguments, values)
        elif command.name == "review" and not values["export"]:
            assert "<html" in _fetch(f"http://127.0.0.1:{self._start_server(arguments)}/")
        elif values.get("watch") or any("://" in source for source in sources):
            self._run_live(arguments, values["output"], len(sources))
        else:
            if command.name == "review":
                self._files.label(values["results"])
            if command.name == "find":
                self._files.inspect_part(values["results"], values["part_id"].replace("*", "0"))
            printed = ood_edge_here(*arguments)
            assert printed or command.outputs, f"`{command.name}` gave nothing"
            if command.name == "run" and values["output"]:
                assert {row.status for row in read_results(values["output"])} & {"accept", "review"}
        for name in command.outputs:
            assert Path(name).exists(), f"`{command.name}` did not write {name}"

    def _start(self, arguments, **options):
        process = self.enter_context(subprocess.Popen([*COMMAND, *arguments], **options))
        self.callback(process.kill)
        return process

    def _start_server(self, arguments):
        port = free_port()
        process = self._start([*arguments, "--port", str(port)])

        def answers():
            assert process.poll() is None, f"`{arguments[0]}` ended"
            with suppress(ConnectionError):
                return ask(port, "/")[0] == 200

        wait_until(answers, f"`{arguments[0]}` to answer")
        return port

    def _start_station(self, arguments, modbus):
        if modbus:
            self._modbus_port = free_port()
            arguments = [*arguments, "--modbus", str(self._modbus_port)]
        self._service_port = self._start_server(arguments)

    def _play_the_plc(self, arguments, values):
        """Against the station that the same page started last."""
        pictures = values["pictures"] or ()
        if self._modbus_port is None:
            deadline = "600" if pictures else "0.1"  # A loaded machine keeps no other.
            self._ood_edge([*_station_before(self._example), "--deadline", deadline])
        local = [str(self._modbus_port) if w == values["address"] else w for w in arguments]
        verdicts = re.findall(r": (\w+) in", ood_edge_here(*local))
        assert verdicts == ([VERDICTS[Path(picture).name] for picture in pictures] or ["error"])

    def _run_live(self, arguments, output, source_count):
        printed = Path("printed.jsonl")
        with printed.open("wb") as stdout:
            process = self._start(arguments, stdout=stdout)
        results = Path(output or printed)

        def every_source_is_scored():
            assert process.poll() is None, "`run` ended"
            written = results.read_text(encoding="utf-8") if results.exists() else ""
            whole_rows = rows(written.rpartition("\n")[0])
            return len({row["root"] for row in whole_rows if not row["error"]}) >= source_count

        wait_until(every_source_is_scored, "a row from each source")
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0

    def _curl(self, arguments):
        if self._service_port is None:
            self._ood_edge(["serve", "bundle"])
        service = f"http://127.0.0.1:{self._service_port}/"
        local = [re.sub(r"^https?://[^/]+/", service, word) for word in arguments]
        assert any(word.startswith(service) for word in local), "Give curl an http:// URL."
        for word in local:
            if word.startswith("@"):
                self._files.provide(word[1:])
        assert _fetch(*local)

    def _run_configured(self, text):
        text = re.sub(r"""\w+://[^'"]+""", lambda url: self._on_loopback(url[0]), text)
        settings = tomli.loads(text)
        if elsewhere := {"host", "ray", "modbus"} & settings.keys():
            pytest.fail(f"Put {elsewhere} on loopback in tests/manual/reader.py, _run_configured.")
        Path("options.toml").write_text(text)
        self._ood_edge(["run" if "sources" in settings else "serve", "--config", "options.toml"])

    def _run_python(self, source):
        if _ADDRESS.search(source) or "watch=True" in source:
            pytest.fail(
                "This example names an address or never ends. Teach `_run_python` in "
                "tests/manual/reader.py to give it a server on loopback, and to stop it."
            )
        program = ast.parse(source)
        for name in _texts_read_by(program):
            if self._files.knows(name):
                self._files.provide(name)
        exec(compile(program, self._example.place, "exec"), {"__name__": "__main__"})


def _station_before(example):
    page, _, line = example.place.partition(":")
    stations = [
        shlex.split(made_local(shlex.join(arguments)))
        for earlier in manual_examples()
        if earlier.kind == "shell" and earlier.place.startswith(f"{page}:")
        if int(earlier.place.partition(":")[2]) < int(line)
        for _, arguments in runnable(earlier.text)
        if "--modbus" in arguments
    ]
    assert stations, "Start `serve --modbus` before `plc`."
    return stations[-1]


def _texts_read_by(program):
    """Every string in it, but those that name an output."""
    texts, outputs = [], []
    for node in ast.walk(program):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.append(node.value)
        elif isinstance(node, ast.keyword) and node.arg == "output":
            outputs.append(node.value)
        elif isinstance(node, ast.Call) and _WRITERS.fullmatch(ast.unparse(node.func)):
            outputs.extend(node.args[1:2])
    written = {node.value for node in outputs if isinstance(node, ast.Constant)}
    return [text for text in texts if text not in written]


def _fetch(*arguments):
    command = ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", *arguments]
    return subprocess.check_output(command, encoding="utf-8", timeout=60)
