import pytest

from ood_edge.runtime import BackendError
from ood_edge.runtime.device.apart import run_apart


def test_a_crash_is_reported_with_its_last_words(tmp_path, monkeypatch):
    (tmp_path / "crashes.py").write_text(
        "import os, sys; sys.stdin.read(); print('bad kernel', file=sys.stderr); "
        "os.kill(os.getpid(), 9)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(BackendError, match=r"crashed with status -9\. bad kernel"):
        run_apart("crashes", {}, int)
