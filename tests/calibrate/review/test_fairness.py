"""Which exported frames may calibrate."""

import csv
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from ood_edge.calibrate import calibrate, evaluate, summarize
from ood_edge.calibrate.data.formats import read_boxed, read_samples
from ood_edge.calibrate.data.scan import scan
from ood_edge.calibrate.data.splits import split
from ood_edge.calibrate.review import export_labels
from ood_edge.calibrate.review.audit import draw_audit
from ood_edge.runtime import Guess, Scorer
from ood_edge.runtime.labels import Label, LabelsFile, OtherSpecies
from tests.calibrate.review.cards import NOW

STARTER = {"label": "animal", "top_labels": (Guess("animal", 0.9),), "reasons": ("untrained",)}


def fill(card, count=12, **fields):
    """Visits of two frames, at two cameras."""
    for n in range(count):
        card.add(f"{n}.jpg", event=f"e{n // 2}", camera=f"cam{n // 2 % 2}", **fields)
    return list(card.rows)


def exported(card, name="out.csv"):
    export_labels(card.results, card.results.with_name(name))
    return read_samples(card.results.with_name(name))


def fair_names(samples):
    assert all(sample.audited != sample.reviewed for sample in samples)
    return {Path(s.path).name.partition("-")[0] + ".jpg" for s in samples if s.audited}


def test_frames_are_fair_once_every_frame_has_a_label(card):
    *names, last = fill(card)
    for name in names:
        card.label(name, "fox")
    assert fair_names(exported(card)) == set()
    card.label(last)
    assert fair_names(exported(card, "all.csv")) == set(names)


def test_some_of_a_starters_visits_can_build_alone_even_after_the_next_model_has_run(card):
    names = fill(card, 20, **STARTER)[:16]
    for name in names:
        card.label(name, "fox")
    later = {"bundle_id": "next", "label": "fox", "reasons": ("unfamiliar",)}
    later["processed_at"] = "2026-09-02T10:00:00.000+00:00"
    with card.results.open("ab") as file:
        file.writelines(replace(row, **later).to_json() for row in card.rows.values())
    with LabelsFile(card.results) as file:
        file.add({card.rows["19.jpg"].id: Label("2026-09-03T10:00:00+00:00", "owl")})
    samples = exported(card)
    assert (len(samples), fair_names(samples)) == (17, set(names))
    assert {(s.site, s.group) for s in samples if s.audited} == {
        (f"cam{n % 2}", f"cam{n % 2}/e{n}") for n in range(8)
    }
    kept, held_out = split(scan([s for s in samples if s.audited]), 0.25, seed=0)
    assert (len(kept), len(held_out)) == (12, 4)


def test_the_frames_that_a_weak_model_calls_empty_are_no_fair_sample(card):
    for number in range(4):
        card.add_visit(str(number), ["fox" if number else "empty"])
    card.label("00", "empty")
    assert fair_names(exported(card)) == set()


@pytest.mark.parametrize("has_pictures", [True, False])
def test_an_audit_is_fair_unless_its_accepted_frames_were_not_kept(card, has_pictures):
    for n in range(20):
        card.add(f"{n}.jpg", event=f"e{n // 2}", status="accept" if n % 2 else "review")
    drawn = {Path(row.source).name for event in draw_audit(card.results, 4).events for row in event}
    for name, row in card.rows.items():
        if name in drawn or row.status == "review":
            card.label(name, "fox")
        if row.status == "accept" and not has_pictures:
            (card.folder / name).unlink()
    assert fair_names(exported(card)) == (drawn if has_pictures else set())


def test_a_detectors_export_has_the_sites_and_the_mark(card):
    for name in fill(card, 4, detections=()):
        card.label(name, boxes=())
    export_labels(card.results, output := card.results.with_name("out.json"))
    found = {(s.site, s.audited, s.reviewed) for s in read_boxed(output, "calibrate")}
    assert found == {("cam0", True, False), ("cam1", True, False)}


def test_counts_are_listed_and_only_frames_of_one_sure_species_teach(card):
    mixed, unseen, plain = (card.rows[name].id for name in fill(card, 3))
    others = OtherSpecies("=crow", 2), OtherSpecies("owl")
    with LabelsFile(card.results) as file:
        file.add({mixed: Label(NOW, "elk", count=3, others=others), plain: Label(NOW, "fox")})
        file.add({unseen: Label(NOW, "elk", unseen=True)})
    assert [sample.label for sample in exported(card)] == ["fox"]
    with card.results.with_name("out.csv").open(encoding="utf-8-sig", newline="") as file:
        listed = [(row["count"], row["others"]) for row in csv.DictReader(file)]
    assert listed == [("3", "\t=crow (2); owl"), ("", "")]


def test_an_audit_with_a_new_species_calibrates_and_evaluates(bundle, photos, tmp_path, caplog):
    results, output = tmp_path / "results.jsonl", tmp_path / "audit.csv"
    with Scorer(bundle, backend="cpu") as scorer:
        rows = [*scorer.score_many(photos / "test"), *scorer.score_many(photos / "unknown")]
    results.write_bytes(b"".join(row.to_json() for row in rows))
    drawn = [row for event in draw_audit(results, 80).events for row in event]
    chosen = drawn + [row for row in rows if row.status == "review"]
    with LabelsFile(results) as file:
        file.add({row.id: Label(NOW, Path(row.source).parent.name) for row in chosen})
    assert export_labels(results, output) > 80
    new = sum("stripes" in row.source for row in drawn)

    calibrate(copy := shutil.copytree(bundle, tmp_path / "bundle"), output)
    assert summarize(copy).calibration.workload.images == 80 - new
    assert f"left out {new} of 80 fair frames" in caplog.text
    tested = evaluate(bundle, output, backend="cpu")
    assert (tested.known_images, tested.unknown_images) == (80 - new, new)
