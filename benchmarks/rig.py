"""A production line on loopback: a PLC, cameras, the network between, and a station's process.

The PLC is libmodbus, which Debian's `mbpoll` brings. It shares no code with the station, and its
addresses are copied from `docs/station.md`.
"""

import ctypes
import mmap
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

VERDICTS = (None, "pass", "reject", "review", "error")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Status(NamedTuple):
    heartbeat: int
    ready: int
    triggered: int
    overrun: int
    alarms: int
    part_type: int
    inspection: int
    valid: int
    verdict: str | None
    result_inspection: int
    result_class: int
    score: float
    part_id: str


class Plc:
    """A call raises `ConnectionError` if the station does not answer, and the next reconnects."""

    def __init__(self, port: int, scan_s: float = 0.005) -> None:
        self._library = library = ctypes.CDLL("libmodbus.so.5")
        library.modbus_new_tcp.restype = ctypes.c_void_p
        self._context = ctypes.c_void_p(library.modbus_new_tcp(b"127.0.0.1", port))
        library.modbus_set_response_timeout(self._context, 30, 0)
        self._scan_s, self._is_connected = scan_s, False

    def _call(self, name: str, *arguments: object) -> None:
        if not self._is_connected:
            self._is_connected = self._library.modbus_connect(self._context) == 0
        if not self._is_connected or getattr(self._library, name)(self._context, *arguments) < 0:
            self.close()
            raise ConnectionError(name)

    def write(self, trigger: int = 0, acknowledge: int = 0, part_type: int = 0, part_id: str = ""):
        text = np.frombuffer(part_id.encode().ljust(32, b"\0"), ">u2").tolist()
        registers = (ctypes.c_uint16 * 19)(trigger, acknowledge, part_type, *text)
        self._call("modbus_write_registers", 0, 19, registers)

    def read(self) -> Status:
        r = (ctypes.c_uint16 * 31)()
        self._call("modbus_read_registers", 100, 31, r)
        inspection, result_inspection = r[6] << 16 | r[7], r[10] << 16 | r[11]
        score = ctypes.c_int32(r[13] << 16 | r[14]).value / 1000
        part_id = np.array(r[15:], ">u2").tobytes().rstrip(b"\0").decode()
        result = r[8], VERDICTS[r[9]], result_inspection, r[12], score, part_id
        return Status(*r[:6], inspection, *result)

    def wait(self, holds: Callable[[Status], object], patience_s: float = 60) -> Status:
        deadline = time.monotonic() + patience_s
        while not holds(status := self.read()):
            if time.monotonic() > deadline:
                raise TimeoutError(status)
            time.sleep(self._scan_s)
        return status

    def trigger(self, part_type: int = 0, part_id: str = "") -> int:
        """Returns the inspection's number."""
        self.write(1, 0, part_type, part_id)
        inspection = self.wait(lambda status: status.triggered).inspection
        self.write(0, 0, part_type, part_id)
        return inspection

    def result(self, part_type: int = 0) -> Status:
        """Waits for it, and acknowledges it."""
        status = self.wait(lambda status: status.valid)
        self.write(0, 1, part_type)
        return status

    def close(self) -> None:
        self._library.modbus_close(self._context)
        self._is_connected = False


class Cameras:
    """Each shows one of `scenes`, the first to begin with."""

    def __init__(self, folder: Path, scenes: list[np.ndarray], fps: float, count: int) -> None:
        folder.mkdir()
        for number, pixels in enumerate(scenes):
            (folder / f"{number}.h264").write_bytes(_key_frame(pixels))
        with (folder / "shown").open("w+b", buffering=0) as file:
            file.write(bytes(count))
            self.shown = mmap.mmap(file.fileno(), 0)
        self.port = free_port()
        script = Path(__file__).with_name("scene_camera.py")
        self._command = ["/usr/bin/python3", script, str(self.port), folder, str(fps)]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE)
        with self.process.stdout as said:
            if not said.readline():
                raise RuntimeError("GStreamer's RTSP server did not start: see .ci/run")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


def _key_frame(pixels: np.ndarray) -> bytes:
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = pixels.shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
    encoder.options = {"preset": "ultrafast", "tune": "zerolatency", "qp": "14"}
    frame = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(format="yuv420p")
    return b"".join(map(bytes, [*encoder.encode(frame), *encoder.encode()]))


class Network:
    """Leads to a port. While `is_open` is clear, what comes from there is held back, not lost."""

    def __init__(self, port: int) -> None:
        self._far_port, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.is_open = threading.Event()
        self.is_open.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            try:
                near = self._listener.accept()[0]
            except OSError:
                return
            threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near: socket.socket) -> None:
        with (
            suppress(OSError),
            near,
            socket.create_connection(("127.0.0.1", self._far_port)) as far,
        ):
            near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_on, args=(near, far), daemon=True).start()
            self._pass_on(far, near)

    def _pass_on(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(4096):
                self.is_open.wait()
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.is_open.set()
        self._listener.close()


class StationProcess:
    """`command` is `ood-edge serve ...`, to which the ports are added. It logs to `log`."""

    def __init__(self, command: list[object], log: Path) -> None:
        self.http_port, self.modbus_port, self.log = free_port(), free_port(), log
        ports = ["--port", self.http_port, "--modbus", self.modbus_port]
        self._command = [str(word) for word in [*command, *ports]]
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stderr=log)

    def wait_until_ready(self, plc: Plc, part_type: int = 0) -> None:
        while self.process.poll() is None:
            with suppress(ConnectionError):
                plc.write(part_type=part_type)
                plc.wait(lambda status: status.ready)
                return
            time.sleep(0.05)
        raise RuntimeError(self.log.read_text())

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
