import json
import shutil

import psutil
import pytest

from ood_edge.runtime import OodEdgeError, Run, RunOptions
from ood_edge.runtime.run.cluster import _as_task, _require_archive
from tests.live import Live, scenes, write_video


def test_ray_resumes_and_outlives_a_worker_with_the_rows_of_a_local_run(
    bundle, photos, tmp_path, monkeypatch
):
    monkeypatch.setenv("RAY_worker_niceness", "0")  # Else other tests can starve the workers.
    archive, out = (
        shutil.copytree(photos / "unknown", tmp_path / "archive/0").parent,
        tmp_path / "out",
    )
    monkeypatch.chdir(tmp_path)
    with Run(bundle, "archive", RunOptions(output=out)) as run:
        list(run)
    for copy in range(1, 5):
        shutil.copytree(photos / "train", archive / str(copy))
    write_video(archive / "3/clip.mp4", scenes(("red", 5)))
    (archive / "4/broken.jpg").touch()
    with Live(out, bundle, "archive", "--ray", "local", "--workers", 2, cwd=tmp_path) as live:
        live.wait_for(lambda: len(live.rows()) > 20)
        family = psutil.Process(live.process.pid).children(recursive=True)

        def busy():
            return [p for p in family if "_score_files" in " ".join(p.cmdline())]

        live.wait_for(busy)[0].kill()
        assert len(live.rows()) < 800
        assert live.process.wait(120) == 0, live.said
    assert not psutil.wait_procs(family, timeout=20)[1]
    assert "20 more were already" in live.said
    with Run(bundle, "archive") as run:
        local = [json.loads(result.to_json()) for result in run]
    timeless = {"processed_at": None}
    assert [row | timeless for row in live.rows()] == [row | timeless for row in local]
    assert len(local) == 866


def test_a_node_without_the_archive_is_a_failure(tmp_path):
    for root in (tmp_path, tmp_path / "gone"):
        with pytest.raises(OodEdgeError, match="Mount it at that path on every node"):
            _require_archive({str(root)})


def test_a_gpu_worker_outlives_its_task():
    """Ray's own default ends it, and the bundle would be loaded again for every task."""
    assert _as_task(gpus=1)._max_calls == 0
