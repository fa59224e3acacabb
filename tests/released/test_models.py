"""Released bundles and checkpoints give the answers that they gave."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from ood_edge.calibrate import CalibrationOptions, calibrate
from ood_edge.runtime import OodEdgeError, Scorer
from tests.boxed import draw_frames, write_voc
from tests.in_process import ood_edge_here
from tests.released.archive import RUNS, run_command, stored_rows
from tests.support import draw_colours, rows

FACTS = ("source", "frame", "width", "height", "captured_at", "pass_rule")
DECIDED_BY = ("bundle_id", "classifier_id", "calibration_id", "graph")
DECISION = ("status", "reasons", "verdict")


def close_to(expected, margin=2e-3):
    """With room for another processor's rounding."""
    return None if expected is None else pytest.approx(expected, rel=2e-3, abs=margin)


def pick(row, names):
    return {name: row[name] for name in names}


def by_frame(new_rows, old_rows):
    """Each new row with the old one for its frame. The release ordered clips otherwise."""
    sides = [{(row["source"], row["frame"]): row for row in side} for side in (new_rows, old_rows)]
    assert len(new_rows) == len(old_rows)
    assert sides[0].keys() == sides[1].keys()
    return [(sides[0][key], old) for key, old in sides[1].items()]


def calibration_file(name):
    if name == "pair":
        return next(Path("detector/pairs").iterdir())
    return Path(name, "calibration.json")


def bundle_arguments(name):
    if name == "pair":
        return ["detector", "--classifier", "crops"]
    return [name]


def fall_back_on_float32(file):
    """As on a processor where the INT8 graph fails its probes."""
    calibration = json.loads(file.read_text())
    calibration["records"] = [r for r in calibration["records"] if "int8" not in r["graph"]]
    del calibration["id"]
    checksum = hashlib.sha256(json.dumps(calibration, sort_keys=True).encode()).hexdigest()[:16]
    file.write_text(json.dumps({"id": checksum, **calibration}))


def assert_same_predictions(new, old):
    assert new["label"] == old["label"]
    for name in ("confidence", "ood_score", "frame_score"):
        assert new[name] == close_to(old[name]), name
    guesses = [{g["label"]: g["confidence"] for g in row["top_labels"]} for row in (new, old)]
    assert guesses[0] == close_to(guesses[1])
    for new_box, old_box in zip(new["detections"] or (), old["detections"] or (), strict=True):
        assert new_box["label"] == old_box["label"]
        assert new_box["xyxy_px"] == pytest.approx(old_box["xyxy_px"], abs=0.1)
        assert new_box["confidence"] == close_to(old_box["confidence"])
        assert new_box["ood_score"] == close_to(old_box["ood_score"])


def assert_same_decision(new, old):
    assert pick(new, DECISION) == pick(old, DECISION)
    assert new["threshold"] == pytest.approx(old["threshold"])
    assert new["p_value"] == close_to(old["p_value"], 0.02)  # One calibration image.
    statuses = [[box["status"] for box in row["detections"] or ()] for row in (new, old)]
    assert statuses[0] == statuses[1]


@pytest.mark.parametrize("name", RUNS)
def test_float32_graphs_give_the_same_rows(name):
    fall_back_on_float32(calibration_file(name))
    found = rows(ood_edge_here(*run_command(name)))
    for new, old in by_frame(found, stored_rows(f"float32/{name}.jsonl")):
        assert pick(new, FACTS + DECIDED_BY) == pick(old, FACTS + DECIDED_BY)
        assert_same_predictions(new, old)
        assert_same_decision(new, old)


@pytest.mark.parametrize("name", RUNS)
def test_a_bundle_as_it_was_gives_the_same_answers(name):
    """INT8 graphs are chaotic, so on another processor only most of their answers are the same."""
    found = rows(ood_edge_here(*run_command(name)))
    stored = stored_rows(f"{name}.jsonl")
    if found[0]["graph"] != stored[0]["graph"]:  # This processor failed the probes.
        stored = stored_rows(f"float32/{name}.jsonl")
    shifts, changed = [], 0
    for new, old in by_frame(found, stored):
        assert pick(new, FACTS + DECIDED_BY) == pick(old, FACTS + DECIDED_BY)
        assert new["threshold"] == pytest.approx(old["threshold"])
        changed += pick(new, (*DECISION, "label")) != pick(old, (*DECISION, "label"))
        if old["ood_score"] is not None:
            shifts.append(abs(new["ood_score"] - old["ood_score"]))
    assert changed <= 2
    assert np.median(shifts) < 0.3  # Scores are in standard deviations of known images' scores.


def test_the_scorer_gives_the_same_answer_for_a_file_and_its_bytes():
    fall_back_on_float32(calibration_file("classifier"))
    old = stored_rows("float32/classifier.jsonl")[0]
    with Scorer("classifier", pass_classes=["green"]) as scorer:
        for image in (old["source"], Path(old["source"]).read_bytes()):
            new = json.loads(scorer.score(image).to_json())
            assert_same_predictions(new, old)
            assert_same_decision(new, old)


@pytest.mark.parametrize("name", RUNS)
def test_inspect_describes_it(name):
    old = stored_rows(f"{name}.jsonl")[0]
    summary = json.loads(ood_edge_here("inspect", *bundle_arguments(name), "--json"))
    assert summary["bundle_id"] == old["bundle_id"]
    assert summary["calibration"]["id"] == old["calibration_id"]
    thresholds = {r["graph"]: r["threshold"] for r in summary["calibration"]["records"]}
    assert thresholds[old["graph"]] == pytest.approx(old["threshold"])
    assert old["graph"] in ood_edge_here("inspect", *bundle_arguments(name))


def test_pruning_that_is_no_longer_offered_is_still_named():
    assert "smaller input, dropped tokens, fewer blocks" in ood_edge_here("inspect", "pruned")


@pytest.mark.parametrize("name", RUNS)
def test_it_is_calibrated_again_without_data(name):
    fall_back_on_float32(calibration_file(name))
    old = stored_rows(f"float32/{name}.jsonl")

    ood_edge_here("calibrate", *bundle_arguments(name), "--review-rate", "0.3")
    stricter = rows(ood_edge_here(*run_command(name)))
    assert stricter[0]["threshold"] < old[0]["threshold"]
    for row in stricter:
        if row["status"] != "error":
            assert ("unfamiliar" in row["reasons"]) == (row["p_value"] <= 0.3)

    ood_edge_here("calibrate", *bundle_arguments(name), "--review-rate", "0.05")
    assert rows(ood_edge_here(*run_command(name)))[0]["threshold"] == old[0]["threshold"]


@pytest.mark.parametrize("name", ["classifier", "detector"])
def test_its_policy_stays_until_a_promise_is_asked_for(name):
    calibration = calibrate(name, options=CalibrationOptions(0.1))
    assert (calibration.policy.max_error, calibration.policy.max_miss) == (None, None)
    assert (calibration.format_version, calibration.records[0].limits) == (1, None)
    asked = CalibrationOptions(max_error=0.1)
    if name == "detector":
        with pytest.raises(OodEdgeError, match="need the images again"):
            calibrate(name, options=asked)
    else:
        assert calibrate(name, options=asked).records[0].limits.review_below < 1


def test_the_cae_can_be_made_to_decide():
    ood_edge_here("calibrate", "pruned", "--score", "cae")
    first = rows(ood_edge_here(*run_command("pruned")))[0]
    assert first["graph"] == "cpu/classifier.fp32.onnx"
    assert 0 < first["ood_score"] < 1  # The mean squared error of a heatmap.


def held_out_for(name):
    """The `export` options that calibrate on new drawings."""
    folder = Path("held-out")
    if name == "detector":
        write_voc(folder, draw_frames(("green", "red"), 40, seed=50))
        cut_off = json.loads(calibration_file(name).read_text())["policy"]["min_confidence"]
        return ["--calibrate", folder, "--min-confidence", cut_off]
    if name == "one-class":
        draw_colours(folder, ("green",), 42, seed=50)
    else:
        draw_colours(folder, ("blue", "green", "red"), 14, seed=50)
    return ["--calibrate", folder]


@pytest.mark.usefixtures("trace_once")
@pytest.mark.parametrize(
    "name",
    [
        "smaller",
        pytest.param("classifier", marks=pytest.mark.slow),
        pytest.param("pruned", marks=pytest.mark.slow),
        pytest.param("one-class", marks=pytest.mark.slow),
        pytest.param("detector", marks=pytest.mark.slow),
    ],
)
def test_a_checkpoint_exports_a_bundle_with_the_same_answers(name):
    calibration = held_out_for(name)
    Path(name).rename("old-bundle")
    float32 = "--target", "cpu", "--precision", "fp32"
    ood_edge_here("export", f"{name}.checkpoint", "-o", name, *float32, *calibration)
    found = rows(ood_edge_here(*run_command(name)))
    for new, old in by_frame(found, stored_rows(f"float32/{name}.jsonl")):
        assert_same_predictions(new, old)
