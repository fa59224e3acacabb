"""A station on threads of this process, with its record, a folder camera and a PLC."""

import ctypes.util
import json
from contextlib import ExitStack, closing

import numpy as np
import pytest

from benchmarks.rig import Plc
from ood_edge.runtime.service import Station, StationOptions
from tests.runtime.service.clients import ask, running
from tests.support import draw, encode, rows

GOOD, DEFECT, STRANGE = (
    encode(draw(kind, np.random.default_rng(1))) for kind in ("red", "blue", "stripes")
)
NEVER_S = 600
"""A deadline that even a loaded machine keeps."""


def require_libmodbus():
    if not ctypes.util.find_library("modbus"):
        pytest.skip("libmodbus is not installed: see .ci/run")


class Line(ExitStack):
    """Red parts pass."""

    def __init__(self, bundle, folder, *sources, token=None, **options):
        super().__init__()
        self.results, self.kept = folder / "line.jsonl", folder / "kept"
        usual = {"output": self.results, "keep": self.kept, "keep_free_mib": 0, "backend": "cpu"}
        usual |= {"pass_classes": ("red",), "deadline": NEVER_S}
        if "modbus" in options:
            require_libmodbus()
        self.station = Station(bundle, sources, StationOptions(**usual | options), token)
        self.engine = self.station.run.engine
        self.port = self.enter_context(running(self.station, token))
        if "modbus" in options:
            self.plc = self.enter_context(closing(Plc(self.station.modbus_port)))

    def rows(self):
        return rows(self.results.read_text().rpartition("\n")[0])

    def score(self, image, query=""):
        code, text = ask(self.port, f"/score?{query}", image)
        return code, json.loads(text)

    def screen(self):
        return json.loads(ask(self.port, "/screen/state")[1])

    def trigger(self, part_type=0, part_id=""):
        self.plc.write(part_type=part_type)
        self.plc.wait(lambda status: status.ready)
        return self.plc.trigger(part_type, part_id)

    def run_out_of_time(self):
        """As if the deadline of every part in hand had come."""
        for part in list(self.engine.open_parts._parts):
            part.due = 0


def photograph(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name(".new").write_bytes(image)
    path.with_name(".new").replace(path)
