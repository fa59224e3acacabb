from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.preprocessing import normalize

from ood_edge.export import ClassifierOptions
from ood_edge.export.classifier.cae import AttentionCae
from ood_edge.export.classifier.encoding import Examples
from ood_edge.export.classifier.exporting import for_export
from ood_edge.export.classifier.score_fitting import choose_by_held_out_classes
from ood_edge.export.classifier.scores import (
    ClassDistance,
    CosineKnn,
    Fusion,
    PatchDistance,
    energy,
    max_softmax,
)
from ood_edge.export.classifier.vit import (
    Features,
    LastBlock,
    Trunk,
    VitArchitecture,
    splits_faithfully,
)
from ood_edge.export.training.statistics import Mahalanobis, balanced_subset

ARCHITECTURE = VitArchitecture("", {"img_size": 48}, [0.4, 0.5, 0.6], [0.2, 0.3, 0.25])


def random_vit(**arguments):
    torch.manual_seed(0)
    vit = timm.create_model(
        "vit_tiny_patch16_224", img_size=48, embed_dim=24, depth=3, num_classes=0, **arguments
    )
    for parameter in vit.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return vit.eval().requires_grad_(False)


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"reg_tokens": 4, "no_embed_class": True, "init_values": 0.5},
        {"qkv_bias": False, "pre_norm": True},
    ],
)
def test_features_and_attention_are_timms_own(arguments):
    vit = random_vit(**arguments)
    pixels = torch.randint(256, (2, 48, 48, 3), dtype=torch.uint8)
    features, attention = LastBlock(vit)(for_export(Trunk(vit, ARCHITECTURE))(pixels))
    seen = []
    vit.blocks[-1].attn.fused_attn = False
    vit.blocks[-1].attn.attn_drop.register_forward_hook(lambda *a: seen.append(a[2]))
    image = (pixels / 255 - torch.tensor(ARCHITECTURE.mean)) / torch.tensor(ARCHITECTURE.std)
    expected = vit.forward_features(image.permute(0, 3, 1, 2))[:, 0]
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(attention, seen[0][:, :, 0, -9:].mean(dim=1).reshape(2, 3, 3))


def test_a_block_that_cannot_be_split_is_noticed():
    assert splits_faithfully(random_vit(), ARCHITECTURE)
    assert not splits_faithfully(random_vit(qk_norm=True), ARCHITECTURE)


def test_the_cae_is_the_papers():
    cae = AttentionCae(grid=14, size_px=224)
    attention = torch.rand(2, 14, 14)
    heatmap = cae.heatmap(attention)
    blocks = attention.repeat_interleave(16, 1).repeat_interleave(16, 2) / attention.amax(
        (1, 2), True
    )
    assert sum(parameter.numel() for parameter in cae.parameters()) == 2_736_513
    assert cae.encoder(heatmap).shape == (2, 512, 1, 1)
    torch.testing.assert_close(
        heatmap, torch.nn.functional.interpolate(blocks[:, None], 128, mode="bilinear")
    )
    torch.testing.assert_close(cae(attention)[:1], cae(attention[:1]))


def test_the_paper_preset_has_the_papers_schedules():
    options = ClassifierOptions(preset="paper")
    vit, cae = options.classifier_schedule("full", images=160), options.cae_schedule(images=40)
    assert (options.backbone_name, options.recipe_for(5)) == (
        "vit_base_patch16_224.augreg_in21k",
        "full",
    )
    assert (vit.steps, vit.weight_decay, vit.head_rate, cae.steps, cae.batch_size) == (
        500,
        0,
        1e-4,
        2000,
        4,
    )
    assert [vit.rate * vit.factor(10 * epoch) for epoch in (0, 6, 7, 14)] == pytest.approx(
        [1e-4, 1e-4, 1e-5, 1e-6]
    )
    assert [cae.factor(10 * epoch) for epoch in (9, 10, 39, 40, 199)] == [
        1,
        1 / 2,
        1 / 8,
        1 / 16,
        1 / 16,
    ]
    assert replace(options, epochs=2).classifier_schedule("full", 160).steps == 20


def test_logit_scores_match_known_values():
    logits = torch.tensor([[0.0, np.log(3)], [500.0, 500.0]], dtype=torch.float32)
    assert max_softmax(logits).tolist() == pytest.approx([0.25, 0.5])
    assert energy(logits).tolist() == pytest.approx([-np.log(4), -500 - np.log(2)])


def test_feature_scores_match_scipy():
    random = np.random.default_rng(0)
    labels = np.arange(30) % 3
    train, queries = random.normal(size=(30, 64)) + labels[:, None], random.normal(size=(5, 64))
    unit = normalize(train)
    means = np.stack([unit[labels == label].mean(axis=0) for label in range(3)])
    precision = LedoitWolf(assume_centered=True).fit(unit - means[labels]).precision_
    expected = {
        Mahalanobis(3, 64): np.log1p(
            cdist(normalize(queries), means, "mahalanobis", VI=precision).min(axis=1) ** 2
        ),
        CosineKnn(30, 64): np.sort(cdist(queries, train, "cosine"))[:, 4],
    }
    for score, values in expected.items():
        score.fit(torch.tensor(train).float(), torch.tensor(labels))
        assert score(torch.tensor(queries).float()).numpy() == pytest.approx(values, rel=1e-4)


def test_ambiguity_runs_from_a_class_to_the_centre_of_all():
    torch.manual_seed(0)
    labels, classes = torch.arange(300) % 3, 10 + torch.eye(16)[:3]
    score = ClassDistance(3, 16)
    score.fit(classes[labels] + 0.01 * torch.randn(300, 16), labels)
    centre = classes.mean(dim=0)
    queries = torch.stack([classes[1], (classes[1] + centre) / 2, centre])
    assert score.ambiguity(queries).tolist() == pytest.approx([0, 0.5, 1], abs=0.02)


@pytest.mark.parametrize(("group_count", "is_split"), [(120, True), (20, False)])
def test_a_class_of_many_groups_is_split_into_its_kinds(group_count, is_split):
    """What lies halfway between day and night is like neither, though it is the class's mean."""
    torch.manual_seed(0)
    kinds, labels = 3 * torch.eye(16)[:2] + 1, torch.zeros(120).long()
    train = kinds[torch.arange(120) % 2] + 0.01 * torch.randn(120, 16)
    score = ClassDistance(1, 16)
    score.fit(train, labels, ridge=2)
    score.fit_kinds(train, labels, np.arange(120) % group_count)
    assert (score(kinds.mean(dim=0)[None]) > score(train).max()) == is_split


@pytest.mark.parametrize("spread", [0.0, 1e-3])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_mahalanobis_survives_tiny_data_at_any_scale(spread, scale):
    torch.manual_seed(0)
    train = scale * (1 + spread * torch.randn(3, 100))
    score = Mahalanobis(1, 100)
    score.fit(train, torch.zeros(3).long())
    known, strange = score(train), score(scale * torch.randn(3, 100))
    assert torch.isfinite(strange).all()
    assert known.max() < strange.min()


@given(st.lists(st.integers(0, 4), min_size=1), st.integers(5, 40))
def test_a_balanced_subset_trims_only_the_largest_classes(labels, most):
    labels = np.array(labels)
    chosen = balanced_subset(labels, most)
    before, after = (np.bincount(values, minlength=5) for values in (labels, labels[chosen]))
    assert len(set(chosen)) == min(most, len(labels))
    assert all(after[after < before] >= after.max() - 1)


@pytest.mark.parametrize("count", [100, 3000])
def test_one_patch_between_the_known_kinds_is_found(count):
    """It lies at the mean of all patches, where a single Gaussian would call it the most usual."""
    torch.manual_seed(0)
    kinds = torch.eye(16)[:4]
    train, images = (
        kinds[torch.randint(4, shape)] + 0.01 * torch.randn(*shape, 16)
        for shape in ((count,), (10, 64))
    )
    images[5:, 7] = kinds.mean(dim=0)
    score = PatchDistance(16)
    score.fit(train)
    known, flawed = score(images).split(5)
    assert known.max() < flawed.min()


@pytest.mark.parametrize(
    ("deviations", "expected"),
    [
        ((6, 0, 0, 99), 6),
        ((6, 0, 1, 0), 6.75),
        ((6, 0, 50, 0), 7.5),  # Ambiguity has a cap,
        ((6, 0, -50, 0), 6),  # and leaning hard towards a class excuses nothing.
        ((6, 3, 0, 0), 6),  # A backstop counts only where it is extreme.
        ((0, 20, 0, 0), 18),
    ],
)
def test_fusion_matches_known_values(deviations, expected):
    scale, mean = torch.tensor([1.0, 50, 0.1, 1]), torch.tensor([3.0, -200, 5, 0])
    fusion = Fusion(["mahalanobis", "mahalanobis_middle", "ambiguity", "knn"])
    fusion.fit(torch.stack([mean - scale, mean + scale]))
    assert fusion(mean + scale * torch.tensor([deviations])) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("telling", "chosen"), [("mahalanobis", "fused"), ("mahalanobis_middle", "mahalanobis_middle")]
)
def test_validation_picks_the_depth_that_separates(telling, chosen):
    torch.manual_seed(0)
    labels = torch.arange(400) % 4
    depths = {name: torch.randn(400, 16) + 3 for name in ("mahalanobis", "mahalanobis_middle")}
    depths[telling] += 4 * torch.eye(16)[labels]
    final, middle = depths.values()
    features = Features(torch.randn(400, 4), torch.zeros(400, 1, 1), final, middle[:, None])
    train, validation = features.take(slice(300)), features.take(slice(300, None))
    rows = np.arange(400)
    every = Examples(rows, labels.numpy(), groups=rows)
    choice = choose_by_held_out_classes(
        train, every.take(rows[:300]), validation, every.take(rows[300:])
    )
    assert choice.score == chosen
