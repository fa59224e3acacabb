"""`inspect` explains its figures, and speaks only of what the model has."""

import csv

from msgspec.structs import replace

from ood_edge.calibrate import summarize
from ood_edge.cli.text.summaries import describe_bundle
from tests.in_process import ood_edge_here


def test_a_model_of_animals_hears_nothing_of_parts(animal_bundle):
    text = describe_bundle(summarize(animal_bundle))
    assert "Validation is training's own check, on crops" in text
    assert "will be accepted as empty," in text
    for word in ("good", "defect", "part", "verdict"):
        assert word not in text


def test_changed_labels_are_explained_where_there_are_any(bundle):
    summary = summarize(bundle)

    def described(**checks):
        graphs = [replace(graph, checks=graph.checks | checks) for graph in summary.graphs]
        return describe_bundle(replace(summary, graphs=graphs))

    assert "close calls" not in described(labels_changed=0)
    text = described(labels_changed=0.094, confident_labels_changed=0.01)
    assert "It changed a sure label in 1.0% of the images." in text
    assert "empty" not in text


def test_there_is_no_advice_on_bursts_if_the_labels_name_the_groups(bundle_copy, photos, tmp_path):
    assert "No bursts were found" in ood_edge_here("calibrate", bundle_copy, photos / "calibrate")
    rows = [(path, path.parent.name, path) for path in (photos / "calibrate").glob("*/*")]
    with (table := tmp_path / "groups.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("file", "label", "group"), *rows])
    assert "bursts" not in ood_edge_here("calibrate", bundle_copy, table)
