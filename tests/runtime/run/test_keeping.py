import os
import shutil
from pathlib import Path

import pytest

from ood_edge.runtime import OodEdgeError, Run, RunOptions
from ood_edge.runtime.labels import Label, LabelsFile


def keep(bundle, sources, folder, name="out.jsonl", **limits):
    limits.setdefault("keep_free_mib", 0)
    options = RunOptions(output=folder / name, keep=folder / "kept", workers=1, **limits)
    with Run(bundle, sources, options) as run:
        return list(run)


def held(folder):
    return {str(path): path.stat().st_size for path in (folder / "kept").glob("0*")}


def test_only_reviews_are_kept_and_byte_for_byte(bundle, photos, tmp_path):
    results = keep(bundle, [photos / "test/red", photos / "unknown"], tmp_path)
    reviews = [result for result in results if result.status == "review"]
    assert 20 <= len(reviews) < len(results)
    assert held(tmp_path).keys() == {result.kept for result in reviews}
    assert all(Path(r.kept).read_bytes() == Path(r.source).read_bytes() for r in reviews)
    before = held(tmp_path)
    (tmp_path / "out.jsonl").unlink()  # As if the run had died before it wrote their rows.
    keep(bundle, photos / "unknown", tmp_path)
    assert held(tmp_path) == before


def test_the_oldest_go_first_but_never_the_labelled(bundle, photos, tmp_path, caplog):
    first = keep(bundle, photos / "unknown", tmp_path)
    quota_mib = sum(held(tmp_path).values()) / 2**20
    (tmp_path / "kept/mine.jpg").write_text("not a frame")
    with LabelsFile(tmp_path / "out.jsonl") as labels:
        labels.add({result.id: Label("", "zebra") for result in first[:3]})
    more = shutil.copytree(photos / "unknown", tmp_path / "more")
    second = keep(bundle, more, tmp_path, "another.jsonl", keep_max_mib=quota_mib)
    assert sum(held(tmp_path).values()) <= quota_mib * 2**20
    assert [os.path.exists(r.kept) for r in first] == [True] * 3 + [False] * 17
    survivors = [os.path.exists(r.kept) for r in second]
    assert survivors == sorted(survivors)
    assert sum(survivors) >= 15
    assert (tmp_path / "kept/mine.jpg").exists()
    assert caplog.text.count("being deleted before anyone has labelled them") == 1


def test_with_no_room_results_go_on_and_labels_stay(bundle, photos, tmp_path, caplog):
    first = keep(bundle, photos / "unknown", tmp_path)
    with LabelsFile(tmp_path / "out.jsonl") as labels:
        labels.add({result.id: Label("", "zebra") for result in first[5:]})
    more = shutil.copytree(photos / "unknown", tmp_path / "more")
    second = keep(bundle, more, tmp_path, keep_free_mib=2**30)
    assert [result.status for result in second] == ["review"] * 20
    assert second[-1].kept is None
    assert all(os.path.exists(result.kept) for result in first[5:])
    assert len(held(tmp_path)) < 20
    assert "not being kept" in caplog.text


def test_two_runs_cannot_share_a_folder(bundle, photos, tmp_path):
    options = RunOptions(output=tmp_path / "first", keep=tmp_path / "kept")
    with Run(bundle, photos / "unknown", options), pytest.raises(OodEdgeError, match="Another"):
        keep(bundle, photos / "unknown", tmp_path)
