"""Real servers on loopback, videos, and a live `run` to look at from outside."""

import getpass
import json
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pytest
from paho.mqtt import client as paho

from tests.support import COMMAND, draw

PASSWORD = "s3cr@t/#word"
_SYSTEM_PYTHON = "/usr/bin/python3"


def wait_until(condition, what="the condition", patience_s=60):
    deadline = time.monotonic() + patience_s
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


def write_video(path, pictures, rate=10, codec="libx264", rotation=0, **metadata):
    options = {"movflags": "faststart"} if path.suffix.lower() == ".mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(metadata)
        quality = {"preset": "ultrafast", "crf": "12"} if codec == "libx264" else {"b": "2M"}
        stream = container.add_stream(codec, rate, options={"g": "10", **quality})
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for number, picture in enumerate(pictures):
            if not number:
                stream.height, stream.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


def scenes(*kinds_and_counts):
    random = np.random.default_rng(0)
    return [p for kind, count in kinds_and_counts for p in [draw(kind, random)] * count]


class Server:
    """A program that listens on a free port of loopback, and can be stopped and started again."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.process = None

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        wait_until(self._answers, f"{self.command[0]} to listen")

    def _answers(self):
        assert self.process.poll() is None, f"{self.command} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)


def require_rtsp_server():
    check = [_SYSTEM_PYTHON, "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]
    if not shutil.which(_SYSTEM_PYTHON) or subprocess.run(check, capture_output=True).returncode:
        pytest.skip("GStreamer's RTSP server is not installed: see .ci/run")


class Camera(Server):
    def __init__(self, video, key_pair=()):
        super().__init__()
        require_rtsp_server()
        script = Path(__file__).with_name("rtsp_camera.py")
        self.command = [_SYSTEM_PYTHON, script, str(self.port), video, PASSWORD, *key_pair]
        scheme = "rtsps" if key_pair else "rtsp"
        self.url = f"{scheme}://admin:{PASSWORD}@127.0.0.1:{self.port}/live"
        self.shown = f"{scheme}://admin@127.0.0.1:{self.port}/live"


class Broker(Server):
    def __init__(self, folder, *settings):
        super().__init__()
        if not (program := shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")):
            pytest.skip("Mosquitto is not installed: see .ci/run")
        lines = [
            f"user {getpass.getuser()}",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            "persistence true",
            f"persistence_location {folder}/",
            "max_queued_messages 0",
            *settings,
        ]
        (folder / "broker.conf").write_text("\n".join(lines) + "\n")
        self.command = [program, "-c", folder / "broker.conf"]
        self.url = f"mqtt://127.0.0.1:{self.port}/line"


class Relay:
    """Passes one client's packets to a broker and back, and counts those that await an answer."""

    def __init__(self, broker):
        self._broker, self._listener = broker, socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}/line"
        self._published = self._acknowledged = self.most_unanswered = 0
        threading.Thread(target=self._join, daemon=True).start()

    def _join(self):
        with (
            self._listener.accept()[0] as client,
            socket.create_connection(("127.0.0.1", self._broker.port)) as broker,
        ):
            threading.Thread(target=self._pass_on, args=(broker, client), daemon=True).start()
            self._pass_on(client, broker)

    def _pass_on(self, source, target):
        with suppress(OSError, IndexError), source.makefile("rb") as stream:
            while header := stream.read(2):
                while header[-1] & 0x80:
                    header += stream.read(1)
                size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:]))
                if header[0] & 0xF0 == paho.PUBLISH:
                    self._published += 1
                    unanswered = self._published - self._acknowledged
                    self.most_unanswered = max(self.most_unanswered, unanswered)
                elif header[0] & 0xF0 == paho.PUBACK:
                    time.sleep(0.005)  # As over a network, so that the client can get ahead.
                    self._acknowledged += 1
                target.sendall(header + stream.read(size))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.close()


class Subscriber:
    """Its session outlasts its connection, as that of a subscriber who wants every result must."""

    def __init__(self, broker, ca_file=None):
        self.results, self.statuses, self._subscribed = [], [], False
        self._client = client = paho.Client(paho.CallbackAPIVersion.VERSION2, "test", False)
        if ca_file:
            client.tls_set(ca_file)
        client.on_message = self._note
        client.on_subscribe = lambda *_: setattr(self, "_subscribed", True)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", broker.port)
        client.subscribe("line/#", qos=1)
        client.loop_start()
        wait_until(lambda: self._subscribed, "the subscription")

    def _note(self, _, __, message):
        to = self.results if message.topic == "line/results" else self.statuses
        to.append(json.loads(message.payload))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()


class Live:
    """`ood-edge run ... -o out`, in a process of its own."""

    def __init__(self, out, *arguments, **options):
        self.out, self._said = out, []
        self.process = subprocess.Popen(
            [*COMMAND, "run", *map(str, arguments), "-o", out],
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )
        self._reader = threading.Thread(target=lambda: self._said.extend(self.process.stderr))
        self._reader.start()

    @property
    def said(self):
        return "".join(self._said)

    def rows(self, status=None):
        lines = self.out.read_bytes().split(b"\n")[:-1] if self.out.exists() else []
        rows = map(json.loads, lines)
        return [r for r in rows if status in (None, "error" if r["error"] else "scored")]

    def wait_for(self, condition, what="rows"):
        def holds():
            assert self.process.poll() is None, self.said
            return condition()

        return wait_until(holds, what)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        code = self.process.wait(60)
        self._reader.join()
        assert "Traceback" not in self.said, self.said
        return code

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        self.process.stderr.close()
