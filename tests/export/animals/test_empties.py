"""A model of animals that was taught no `empty` class."""

import csv
import shutil

import pytest
from msgspec.structs import replace

from ood_edge.runtime import Bundle, Scorer
from ood_edge.runtime.bundle.manifest import CALIBRATION, MANIFEST
from ood_edge.runtime.storage import write_document
from tests.in_process import ood_edge_here

ADVICE = "To let it clear empty frames, label some `empty`"


@pytest.fixture
def untaught(animal_bundle, tmp_path):
    """No crop ever shows the class `empty`, so renaming that takes it away with no new build."""
    folder = shutil.copytree(animal_bundle, tmp_path / "bundle")
    manifest = Bundle.open(folder).manifest
    card = manifest.model
    classes = [name.replace("empty", "yeti") for name in card.classes]
    training = replace(card.training, train_counts=dict.fromkeys(classes, 1))
    card = replace(card, classes=classes, training=training)
    write_document(folder / MANIFEST, replace(manifest, model=card))
    (folder / CALIBRATION).unlink()
    return folder


def only_animals(survey, path):
    with (survey / "calibrate.csv").open() as table:
        head, *rows = csv.reader(table)
    animals = [(survey / file, *rest) for file, *rest in rows if rest[0] != "empty"]
    with path.open("w", newline="") as table:
        csv.writer(table).writerows([head, *animals])
    return path


def answers(bundle, survey):
    with Scorer(bundle, backend="cpu") as scorer:
        rows = list(scorer.score_many(survey / "test" / "empty"))
    assert {row.label for row in rows} == {"empty"}
    return [row.status for row in rows], rows[0].event_limits


def test_it_says_empty_but_clears_nothing_until_it_is_calibrated_on_some(
    untaught, survey, tmp_path
):
    data = only_animals(survey, tmp_path / "animals.csv")
    rates = "--review-rate", 0.1, "--max-error", 0.2, "--max-miss", 0.2
    for arguments in ((data, *rates), ("--review-below", 0.1)):
        printed = ood_edge_here("calibrate", untaught, *arguments)
        statuses, event_limits = answers(untaught, survey)
        assert set(statuses) == {"review"}
        assert event_limits.clear_from > 1
        assert ADVICE in printed
        assert "accepted as empty" not in printed
    tested = ood_edge_here("evaluate", untaught, survey / "test.csv")
    assert ADVICE in tested
    assert "On 48 known images:" in tested

    printed = ood_edge_here("calibrate", untaught, survey / "calibrate.csv", *rates)
    assert answers(untaught, survey)[0].count("accept") >= 6
    assert ADVICE not in printed
    assert "At most 20% of the frames that are not empty will be accepted as empty" in printed
