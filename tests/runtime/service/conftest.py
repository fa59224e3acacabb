import pytest


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    """Deadlines are noticed at once, so that no test waits for a timer."""
    monkeypatch.setattr("ood_edge.runtime.service.server._TICK_S", 0.02)
    monkeypatch.setattr("ood_edge.runtime.systemd._BEAT_EVERY_S", 0.02)
    monkeypatch.setattr("ood_edge.runtime.run.part_types.LOOK_EVERY_S", 0.05)
    monkeypatch.setattr("ood_edge.runtime.service.requests._CHECK_EVERY_S", 0.02)
