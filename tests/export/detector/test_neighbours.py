"""Distances to known frames, with an allowance for how much those vary."""

import pytest
import torch

from ood_edge.export.detector.neighbours import LocalNeighbours, Neighbours

WIDTH = 24


def cloud(axis, spread, count, seed):
    noise = torch.randn(count, WIDTH, generator=torch.Generator().manual_seed(seed))
    return 10 + 20 * torch.eye(WIDTH)[axis] + spread * noise


@pytest.fixture
def training():
    """A uniform class and a varied one, in which each frame is a group."""
    rows = torch.cat([cloud(0, 0.3, 100, seed=0), cloud(1, 1.5, 100, seed=1)])
    return rows, torch.arange(200) // 100, torch.arange(200)


def test_a_varied_class_does_not_hide_strangers_beside_a_uniform_one(training):
    rows, labels, _ = training
    known = torch.cat([cloud(0, 0.3, 200, seed=2), cloud(1, 1.5, 200, seed=3)])
    strangers = cloud(0, 0.3, 100, seed=4) + 5 * torch.eye(WIDTH)[2]

    def caught(score):
        return float((score(strangers) > score(known).quantile(0.95)).float().mean())

    plain = Neighbours(2, WIDTH)
    plain.remember(rows, labels, 1000)
    assert caught(plain) < 0.1
    assert caught(LocalNeighbours(2, WIDTH).fit(*training, 1000)) > 0.9


def test_the_near_copies_in_a_burst_do_not_shrink_its_allowance(training):
    single = LocalNeighbours(2, WIDTH).fit(*training, 1000)
    bursts = LocalNeighbours(2, WIDTH).fit(
        *(torch.cat([p] + [p[-1:]] * 11) for p in training), 1000
    )
    assert float(bursts.allowances[-1]) == pytest.approx(float(single.allowances[-1]), rel=0.1)


def test_one_group_gives_plain_distances(training):
    rows, labels, groups = training
    fitted, new = LocalNeighbours(2, WIDTH).fit(rows, labels, 0 * groups, 50), cloud(2, 1, 9, 2)
    assert torch.allclose(fitted(new), Neighbours.forward(fitted, new).log(), atol=1e-4)


def test_weights_without_allowances_give_plain_distances(training):
    plain, loaded, new = Neighbours(2, WIDTH), LocalNeighbours(2, WIDTH), cloud(2, 1, 9, seed=2)
    plain.remember(*training[:2], 50)
    loaded.load_state_dict(plain.state_dict())
    assert torch.allclose(loaded(new), plain(new).log(), atol=1e-4)
