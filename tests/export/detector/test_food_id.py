"""The detector's parts, against worked examples and torchvision."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms, roi_align

from ood_edge.calibrate.data.samples import Box, Sample
from ood_edge.calibrate.data.scan import ScannedImage
from ood_edge.export.detector.architecture import fit_geometry
from ood_edge.export.detector.boxes import crop, pool, select
from ood_edge.export.detector.food_id import Flow, Prototypes
from ood_edge.export.detector.scores import SCORE_NAMES, BoxScores, log_entropy

SEEDS = st.integers(0, 10_000)


def random_flow(width, seed):
    torch.manual_seed(seed)
    flow = Flow(width, 3).double()
    for parameter in flow.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return flow


@given(st.integers(2, 9), SEEDS)
def test_the_flows_log_determinant_is_autograds(width, seed):
    flow, x = random_flow(width, seed), torch.randn(4, width).double()
    _, log_det = flow(x)
    jacobian = torch.autograd.functional.jacobian(lambda row: flow(row[None])[0][0], x[0])
    torch.testing.assert_close(log_det[0], jacobian.slogdet().logabsdet, atol=1e-5, rtol=0)


def test_the_flow_recovers_a_known_density():
    """Two bent Gaussians, one three times as common as the other."""
    torch.manual_seed(0)
    centres, shares = torch.tensor([-2.5, 2.5]), torch.tensor([0.25, 0.75])

    def sample(count):
        labels, noise = (torch.rand(count) < 0.75).long(), torch.randn(count, 2)
        first = centres[labels] + noise[:, 0]
        return torch.stack([first, 0.5 * noise[:, 1] + first.sin()], dim=1), labels

    flow = Flow(2, 2)
    flow.start_from(*sample(4000))
    optimizer = torch.optim.Adam(flow.parameters())
    x, _ = sample(4000)
    squares = (x[:, :1] - centres) ** 2 + (2 * (x[:, 1:] - x[:, :1].sin())) ** 2
    truth = (shares.log() - squares / 2 - math.log(math.pi)).logsumexp(dim=1)
    before = (truth - flow.log_joint(x).logsumexp(dim=1)).mean()
    for step in range(500):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / 500)
        optimizer.zero_grad()
        flow.loss(*sample(256), noise=0).backward()
        optimizer.step()
    errors = truth - flow.log_joint(x).logsumexp(dim=1)
    assert abs(errors.mean()) < 0.04 < 0.3 < before
    assert errors.abs().median() < 0.12


def test_the_information_bottleneck_loss_of_a_worked_example():
    flow, x = Flow(2, 2), torch.tensor([[1.0, 0.0]])
    z = flow(x)[0].detach()  # Untrained, it only rotates.
    flow.means.data, flow.log_prior = torch.cat([z, -z]), torch.full((2,), 0.5).log()
    density, posterior = (1 + math.exp(-2)) / 2 / (2 * math.pi), 1 / (1 + math.exp(-2))
    assert flow.loss(x, torch.tensor([0]), noise=0).item() == pytest.approx(
        -math.log(density) / 2 - math.log(posterior), rel=1e-5
    )


def compass():
    """Class 0 has prototypes east and north; class 1 has them west and south."""
    prototypes = Prototypes(scales=1, classes=2, width=2, count=2)
    prototypes.vectors = torch.tensor([[[[1.0, 0], [0, 1]], [[-1, 0], [0, -1]]]])
    return prototypes


def test_the_prototype_update_of_a_worked_example():
    prototypes = compass()
    prototypes.update(torch.tensor([[[0.96, 0.28], [0.8, -0.6]]]), torch.tensor([0, 0]))
    weight = math.exp(0.8 - 0.96)
    expected = compass().vectors
    east = torch.tensor([1 + 0.96 + 0.8 * weight, 0.28 - 0.6 * weight])
    expected[0, 0, 0] = east / east.norm()
    torch.testing.assert_close(prototypes.vectors, expected)


def test_the_attractive_repulsive_loss_of_a_worked_example():
    features = torch.tensor([[[0.8, -0.6], [-0.96, -0.28]]])
    near, other = math.dist((0.8, -0.6), (1, 0)), math.dist((0.8, -0.6), (0, -1))
    first = 0.5 * near + 0.5 * (near - other + 1)
    second = 0.5 * math.dist((-0.96, -0.28), (-1, 0))  # The other class is beyond the margin.
    loss = compass().loss(features, torch.tensor([0, 1]))
    assert loss.item() == pytest.approx((first + second) / 2, rel=1e-5)


def test_entropy_matches_known_values():
    weights = torch.tensor([[5.0, 5.0], [0.0, math.log(3)], [0.0, 500.0]])
    expected = [math.log(2), math.log(4) - 0.75 * math.log(3), 0]
    assert log_entropy(weights).exp().tolist() == pytest.approx(expected)


def test_by_the_papers_rule_a_disagreement_outranks_any_entropy():
    torch.manual_seed(0)
    scores = BoxScores(class_count=3, levels=1, width=64, channels=[4])
    scores.projection.axes.copy_(8 * torch.eye(64))
    scores.flow.means.data = torch.randn(3, 64)
    descriptors = torch.cat([torch.rand(200, 3), torch.randn(200, 68)], dim=1)
    probabilities, unit, _ = scores.split(descriptors)
    by_flow = scores.flow.log_joint(scores.projection(unit.flatten(1))).argmax(dim=1)
    agrees = by_flow == probabilities.argmax(dim=1)
    table = dict(zip(SCORE_NAMES, scores(descriptors).T, strict=True))
    assert table["food_id"][agrees].max() <= table["food_id"][~agrees].min()
    assert table["food_id"].isfinite().all()
    assert torch.equal(table["food_id"][agrees], table["flow_entropy"][agrees])


def random_boxes(count, seed):
    torch.manual_seed(seed)
    corner = torch.rand(count, 2) * 0.5
    return torch.cat([corner, corner + 0.15 + torch.rand(count, 2) * 0.35], dim=1)


@given(SEEDS)
def test_pooling_is_torchvisions_roi_align(seed):
    xyxy, features = random_boxes(5, seed), torch.randn(3, 9, 12)
    expected = roi_align(features[None], [xyxy * torch.tensor([12, 9] * 2)], 7, 1, 2, aligned=True)
    close = {"atol": 1e-5, "rtol": 0}
    torch.testing.assert_close(crop(features, xyxy, 7).permute(0, 3, 1, 2), expected, **close)
    torch.testing.assert_close(pool(features, xyxy), expected.mean(dim=(2, 3)), **close)


@given(SEEDS, st.sampled_from([10, 150]))
def test_selection_is_torchvisions_nms(seed, room):
    xyxy, probabilities = 100 * random_boxes(150, seed), torch.rand(150, 2)
    confidences, labels = probabilities.max(dim=1)
    kept = batched_nms(xyxy, confidences, labels, 0.5)
    selected = select(xyxy, probabilities, 150, room, 0.5)
    assert torch.equal(selected.xyxy[selected.probabilities.any(dim=1)], xyxy[kept[:room]])
    assert selected.next_confidence == (confidences[kept[room]] if room < len(kept) else 0)


@pytest.mark.parametrize(
    ("frame_px", "box_px", "size_px", "finest"),
    [(200, 60, 224, 8), (4000, 1600, 256, 8), (4000, 160, 608, 8), (4000, 30, 1024, 4)],
)
def test_small_objects_get_a_larger_input_and_a_finer_level(frame_px, box_px, size_px, finest):
    share = box_px / frame_px
    sample = Sample("a.jpg", "a", boxes=(Box("a", (0, 0, share, share)),))
    geometry = fit_geometry([ScannedImage(sample, "", (0, 0), None, (frame_px,) * 2)], None)
    assert (geometry["size_px"], geometry["strides_px"][0]) == (size_px, finest)
