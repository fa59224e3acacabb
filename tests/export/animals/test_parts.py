import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from ood_edge.calibrate import CalibrationOptions
from ood_edge.calibrate.data.samples import Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export import AnimalOptions, ClassifierOptions
from ood_edge.export.animals.finder import Candidates
from ood_edge.export.animals.folds import Folds, thinned
from ood_edge.export.animals.kind import AnimalKind
from ood_edge.export.animals.prototypes import Prototypes
from ood_edge.export.animals.refining import refine
from ood_edge.export.building import _calibrate_on_training
from ood_edge.export.kinds import settle_options
from ood_edge.export.training.images import Dataset
from ood_edge.runtime import OodEdgeError
from ood_edge.runtime.media.finds import Find
from ood_edge.runtime.media.images import Preprocessing
from ood_edge.runtime.predictors.finding import (
    FOUND,
    after_nearer_view,
    crop_around,
    nearer_view,
    read_finds,
)


def image(number, label, group, site=None, finds=None):
    sample = Sample(f"{number:04}.jpg", label, finds=finds)
    return ScannedImage(sample, group, (number, number), None, (64, 48), site=site)


@given(st.integers(2, 60), st.integers(0, 99))
def test_folds_never_cut_a_group_and_hold_out_sites_when_there_are_enough(sites, seed):
    images = [image(n, "abc"[n % 3], f"g{n // 2}", f"s{n // 2 % sites}") for n in range(240)]
    folds = Folds.of(images, seed)
    assert folds.by == ("site" if sites >= 20 else "group")
    numbers = folds.numbers(images).tolist()
    units = [one.site if sites >= 20 else one.group for one in images]
    assert len(set(zip(units, numbers, strict=True))) == len(set(units))
    assert set(numbers) == set(range(folds.count))


def test_a_species_of_one_visit_trains_but_does_not_calibrate():
    images = [image(n, "rare" if n < 2 else "common", f"g{n // 2}") for n in range(20)]
    assert Folds.of(images, 0).checkable(images) == [False] * 2 + [True] * 18


def test_enough_animals_calibrate_in_a_survey_of_mostly_empty_frames():
    images = [image(n, "empty" if n % 20 else "fox", f"g{n}") for n in range(4000)]
    chosen = _calibrate_on_training(AnimalKind(), images, "d", 0, CalibrationOptions())
    assert 130 <= sum(one.sample.label == "fox" for one in chosen) <= 170


def test_a_long_visit_is_thinned_from_end_to_end():
    images = [image(n, "fox", "long" if n < 91 else "short") for n in range(93)]
    assert [one.hashes[0] for one in thinned(images, 4)] == [0, 30, 60, 90, 91, 92]


def test_a_folds_prototypes_owe_nothing_to_its_own_rows():
    torch.manual_seed(0)
    features, labels, folds = torch.randn(60, 16), torch.arange(60) % 3, torch.arange(60) % 4
    changed = torch.where((folds == 2)[:, None], torch.randn(60, 16), features)
    answers = []
    for rows in (features, changed):
        prototypes = Prototypes(4, 3, 16)
        prototypes.fit(rows, labels, torch.ones(60), folds, 2.0)
        answers.append(prototypes(features)[0])
    moved = (answers[0] - answers[1]).abs().amax(dim=(0, 2))
    assert (moved > 1e-4).tolist() == [True, True, False, True, True]


@pytest.mark.parametrize("has_rock", [True, False])
def test_the_finder_is_refined_only_where_empty_frames_teach_it_something(has_rock):
    torch.manual_seed(0)
    is_empty, features = torch.arange(120) % 2 == 0, torch.randn(120, 2, 32)
    features[is_empty, 0, 0] += 8 * has_rock
    logits = torch.tensor([2.0, -8.0]).repeat(120, 1)
    if not has_rock:  # The head is right as often as it claims, and its slips follow no rule.
        logits[:, 0] = torch.where(is_empty ^ (torch.arange(120) % 7 == 0), -1.8, 1.8)
    found = Candidates(
        logits, torch.zeros(120, 2, 4), torch.zeros(120, 2, 2), normalize(features, dim=2)
    )
    samples = [Sample("", "empty" if empty else "fox") for empty in is_empty]
    refined = refine(found, samples, torch.ones(120), torch.arange(120) % 5, 5, None)
    if not has_rock:
        assert refined is None
        return
    presence = refined(logits, found.features)[:, -1].amax(dim=1).sigmoid()
    assert presence[is_empty].max() < 0.25 < presence[~is_empty].min()


def test_only_a_doubtful_find_gets_a_nearer_view_and_that_stays_in_the_region():
    frame = np.zeros((100, 200, 3), np.uint8)
    frame[:, :100], frame[40:60, 104:116] = 255, 60
    find, preprocessing = (
        Find("animal", 0.3, (0.52, 0.4, 0.58, 0.6)),
        Preprocessing(45, roi=(0.5, 0, 1, 1)),
    )
    view = nearer_view(find, frame, preprocessing)
    assert np.mean(view > 128) == pytest.approx(12 * 20 / 45**2, abs=0.02)
    assert nearer_view(find._replace(confidence=0.99), frame, preprocessing) is None
    assert (
        after_nearer_view(find, 0.02).confidence
        < FOUND
        < 0.7
        < after_nearer_view(find, 0.95).confidence
    )


def test_overlapping_candidates_vote_for_one_box_and_a_faint_second_is_dropped():
    boxes = np.array([[0.1, 0.1, 0.3, 0.3], [0.12, 0.1, 0.32, 0.3], [0.6, 0.6, 0.8, 0.8]])
    (one,) = read_finds(np.array([0.9, 0.9, 0.4]), boxes, None)
    assert one.xyxy == pytest.approx((0.11, 0.1, 0.31, 0.3))
    _, second = read_finds(np.array([0.95, 0.9, 0.9]), boxes, (0.5, 0, 1, 1))
    assert second.xyxy == pytest.approx((0.8, 0.6, 0.9, 0.8))


@given(
    st.lists(st.floats(0, 1), min_size=4, max_size=4), st.integers(1, 9000), st.integers(1, 9000)
)
def test_a_crop_holds_its_box_and_lies_in_the_frame(edges, width, height):
    (left, right), (top, bottom) = sorted(edges[:2]), sorted(edges[2:])
    crop = crop_around((left, top, right, bottom), (width, height))
    assert min(crop) >= 0
    assert max(crop) <= 1
    assert (np.subtract(crop, (left, top, right, bottom)) * [-1, -1, 1, 1] >= -1e-9).all()
    assert crop[0] < crop[2]
    assert crop[1] < crop[3]


def test_given_boxes_ask_for_a_model_of_animals_and_small_pictures_for_none():
    def dataset(finds):
        return Dataset("d", [image(n, "ab"[n % 2], f"g{n}", finds=finds) for n in range(40)])

    assert isinstance(settle_options(ClassifierOptions(seed=3), dataset(())), AnimalOptions)
    assert settle_options(ClassifierOptions(), dataset(None)) == ClassifierOptions()
    with pytest.raises(OodEdgeError, match="--boxes is for a model of animals"):
        settle_options(ClassifierOptions(no_finder=True), dataset(()))
