import shutil

import pytest


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    """Deadlines are noticed at once, so that no test waits for a timer."""
    monkeypatch.setattr("ood_edge.runtime.service.server._TICK_S", 0.02)
    monkeypatch.setattr("ood_edge.runtime.systemd._BEAT_EVERY_S", 0.02)
    monkeypatch.setattr("ood_edge.runtime.run.part_types.LOOK_EVERY_S", 0.05)
    monkeypatch.setattr("ood_edge.runtime.service.requests._CHECK_EVERY_S", 0.02)


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def part_types(bundle, detector_bundle, tmp_path):
    """A classifier alone, and a classifier beside a detector."""
    places = {"1-plain": bundle, "2-sided/top": bundle, "2-sided/side": detector_bundle}
    for place, source in places.items():
        shutil.copytree(source, tmp_path / "line" / place)
    return tmp_path / "line"
