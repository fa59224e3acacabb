"""The short version of `benchmarks/soak.py`."""

import io
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from benchmarks.soak import Soak
from tests.live import require_rtsp_server
from tests.runtime.service.lines import DEFECT, GOOD, require_libmodbus


@pytest.mark.slow
def test_through_faults_and_kills_each_trigger_has_one_verdict(bundle, tmp_path, monkeypatch):
    require_libmodbus()
    require_rtsp_server()
    monkeypatch.delenv("OOD_EDGE_TOKEN", raising=False)
    scenes = [np.asarray(Image.open(io.BytesIO(image))) for image in (GOOD, DEFECT)]
    with Soak(bundle, scenes, tmp_path, ["--pass-class", "red"]) as soak:
        soak.run(100, kills=2, each_fault=1)
        assert {name: count for name, count in soak.check().items() if count} == {}
    verdicts = Counter(trigger.verdict for trigger in soak.triggers)
    assert min(verdicts["pass"], verdicts["reject"], verdicts["error"]) >= 3
