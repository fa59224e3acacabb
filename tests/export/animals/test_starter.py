"""A tiny starter, and every command that can be given one."""

import csv
import json
import shutil

import numpy as np
import pytest

from ood_edge.calibrate import calibrate, evaluate
from ood_edge.export import AnimalOptions, starter
from ood_edge.runtime import Bundle, OodEdgeError, Scorer, read_results
from ood_edge.runtime.bundle.probes import probe_failures
from tests.animals import COATS, SIZE_WH, detection, draw_frame, write_boxes
from tests.in_process import ood_edge_here

LEFT, RIGHT = (0.05, 0.1, 0.3, 0.4), (0.65, 0.6, 0.92, 0.88)


@pytest.fixture(scope="module")
def scorer(starter_bundle):
    with Scorer(starter_bundle, backend="cpu") as opened:
        yield opened


def frame(site, *animals):
    return np.asarray(draw_frame(site, animals, np.random.default_rng(0)))


def test_it_tells_animals_from_empty_frames_and_accepts_neither(scorer, survey):
    files = sorted(survey.glob("test/*/*.png"))
    rows = list(scorer.score_many(files))
    truth = ["empty" if file.parent.name == "empty" else "animal" for file in files]
    assert np.mean([row.label == true for row, true in zip(rows, truth, strict=True)]) >= 0.95
    assert {(row.status, row.reasons) for row in rows} == {("review", ("untrained",))}
    assert {guess.label for row in rows for guess in row.top_labels} == {"animal", "empty"}
    assert {(box.label, box.status) for row in rows for box in row.detections} == {
        ("animal", "review")
    }
    assert all((row.detections == ()) == (row.label == "empty") for row in rows)
    assert scorer.calibration.images.names == []


def test_an_animal_has_a_box_and_looks_most_like_its_own_species_elsewhere(scorer):
    here = [scorer.score(frame(n, (name, LEFT))) for n, name in enumerate(COATS)]
    there = [scorer.score(frame(3 - n, (name, RIGHT))) for n, name in enumerate(COATS)]
    (box,) = here[0].detections
    np.testing.assert_allclose(np.divide(box.xyxy_px, SIZE_WH * 2), LEFT, atol=0.1)
    first, second = (np.array([row.looks.vector() for row in rows]) for rows in (here, there))
    assert (first @ second.T).argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_a_backend_that_gets_only_the_crops_wrong_fails_the_probes(scorer, monkeypatch):
    model, crops = scorer.model, scorer.model.sessions[2]
    exported = model.bundle.exported_probes(model.graph)
    assert probe_failures(model.graph, exported, model.probes(), "presence") == []
    run = crops.run_many
    monkeypatch.setattr(crops, "run_many", lambda batch: run([255 - crop for crop in batch]))
    (failure,) = probe_failures(model.graph, exported, model.probes(), "presence")
    assert failure.startswith("features")


def test_given_boxes_take_the_finders_place(starter_bundle, survey, tmp_path):
    files = sorted(survey.glob("test/empty/*.png"))[:3]
    finds = [detection(LEFT) | {"conf": 1.0}], [detection(LEFT, "2")], []
    entries = [{"file": str(f), "detections": own} for f, own in zip(files, finds, strict=True)]
    with Scorer(starter_bundle, boxes=write_boxes(tmp_path / "boxes.json", entries)) as scorer:
        rows = list(scorer.score_many(files))
    assert [row.label for row in rows] == ["animal", "person", "empty"]
    assert {row.reasons for row in rows} == {("untrained",)}


def test_a_run_points_to_review_and_its_exports_accept_nothing(
    starter_bundle, survey, tmp_path, capsys
):
    results, events = tmp_path / "results.jsonl", tmp_path / "events.csv"
    ood_edge_here("run", starter_bundle, survey / "test", "-o", results)
    assert capsys.readouterr().err.endswith(f"Next: ood-edge review {results}\n")
    assert not any("drift" in row.warnings for row in read_results(results))
    ood_edge_here("convert", results, "--to", "events", "-o", events)
    with events.open(encoding="utf-8-sig", newline="") as table:
        assert {(row["status"], row["label"]) for row in csv.DictReader(table)} == {("review", "")}


def test_inspect_says_what_it_is_and_states_no_figure(starter_bundle):
    text = ood_edge_here("inspect", starter_bundle)
    assert "a starter" in text
    assert "%" not in text
    summary = json.loads(ood_edge_here("inspect", starter_bundle, "--json"))
    assert (summary["classes"], summary["calibration"]) == (["animal", "empty"], None)
    assert [graph["precision"] for graph in summary["graphs"]] == ["fp32", "fp16"]


@pytest.mark.parametrize("measure", [calibrate, evaluate])
def test_measuring_it_is_refused_with_the_remedy(measure, starter_bundle, survey, tmp_path):
    copy = shutil.copytree(starter_bundle, tmp_path / "starter")
    with pytest.raises(OodEdgeError, match=r"is a starter.*ood-edge build"):
        measure(copy, survey / "test.csv")
    assert Bundle.open(copy).calibration() == Bundle.open(starter_bundle).calibration()


def test_the_command_speaks_before_it_loads_anything(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("ood_edge.export.starter", lambda *_, **__: None)
    ood_edge_here("starter", "-o", tmp_path / "starter")
    assert capsys.readouterr().err.startswith("Making a starter")


def test_bad_requests_are_refused_before_any_work(starter_bundle, tmp_path):
    with pytest.raises(OodEdgeError, match="exists"):
        starter(starter_bundle)
    with pytest.raises(OodEdgeError, match="--target"):
        starter(tmp_path / "starter", target="tpu")
    with pytest.raises(OodEdgeError, match="--boxes"):
        starter(tmp_path / "starter", AnimalOptions(finder=__file__))
    assert list(tmp_path.iterdir()) == []
