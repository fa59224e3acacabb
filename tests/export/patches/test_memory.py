"""The memory of patches, against plain linear algebra."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ood_edge.export.patches.coreset import coreset_indices, squared_distances
from ood_edge.export.patches.describing import Projection
from ood_edge.export.patches.memorising import Memoriser
from ood_edge.export.patches.memory import MemorySize, PatchMemory, unexplained

NOTHING = torch.full((1, 12), 100.0)


def normal(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def memory_of(images, detail_rows=300):
    memory = PatchMemory(MemorySize(images.shape[2], 16, detail_rows, 10))
    owners = torch.arange(len(images)).repeat_interleave(images.shape[1]).float()
    memoriser = Memoriser(memory, images.flatten(0, 1), owners, seed=0)
    for owner, patches in enumerate(images):
        memoriser.add(patches, owner)
    memoriser.finish()
    return memory


@given(st.integers(0, 1000))
def test_the_solver_gives_the_ridge_regression(seed):
    patches, neighbours = normal(seed, 3, 128), normal(seed + 1, 3, 32, 128)
    distances = unexplained(patches, neighbours)
    for patch, near, found in zip(patches, neighbours, distances, strict=True):
        spokes, target = (near - near.mean(0)).numpy(), (patch - near.mean(0)).numpy()
        ridge = 0.1 * float(((patch - near[0]) ** 2).sum())
        weights = np.linalg.solve(spokes @ spokes.T + ridge * np.eye(32), spokes @ target)
        assert found == pytest.approx(((target - weights @ spokes) ** 2).sum(), rel=0.01)


def test_a_patch_between_known_ones_is_explained_and_one_beside_them_is_not():
    line = torch.zeros(2, 8, 3)
    line[..., 0] = torch.tensor([0.0, 2, -2, 4, -4, 6, -6, 8])
    between, beside = unexplained(torch.tensor([[1.0, 0, 0], [0, 1.0, 0]]), line)
    assert between < 0.01
    assert beside == pytest.approx(1, abs=0.01)


def test_equal_patches_give_zero_and_no_nan():
    assert unexplained(torch.ones(2, 5), torch.ones(2, 4, 5)).tolist() == [0, 0]


def test_an_image_that_is_left_out_scores_as_if_it_had_never_been_learnt():
    images = normal(0, 40, 40, 64)
    with_all, with_the_rest = memory_of(images, 1500), memory_of(images[4:], 1350)

    def mean_distance(memory, owners):
        pairs = zip(images, owners, strict=False)
        return np.mean([memory(x, torch.tensor([float(o)]), None).mean() for x, o in pairs])

    new = mean_distance(with_the_rest, [-1] * 4)
    assert mean_distance(with_all, range(4)) == pytest.approx(new, rel=0.05)
    assert mean_distance(with_all, [-1] * 4) < 0.2 * new


@given(st.integers(0, 1000), st.integers(1, 40), st.floats(0, 1))
def test_approved_patches_never_raise_a_distance(seed, count, blur):
    memory, patches, nobody = memory_of(normal(0, 10, 40, 12)), normal(seed + 1, 40, 12), -1.0
    approved = torch.cat([NOTHING, patches[:count] + blur * normal(seed + 2, count, 12)])
    before, after = (memory(patches, torch.tensor([nobody]), rows) for rows in (NOTHING, approved))
    assert (after <= before + 1e-4).all()


def test_the_detail_keeps_the_rare_patches_of_any_number_of_images():
    images = 0.1 * normal(0, 200, 40, 12)
    images[:, 0] = 3 * normal(1, 200, 12)
    memory = memory_of(images, detail_rows=250)
    assert squared_distances(images[:, 0], memory.rows.float()).max() < 0.01


def test_a_coreset_reaches_every_cluster():
    centres = 10 * normal(0, 12, 8)
    rows = torch.cat([centres[0] + 0.1 * normal(1, 2000, 8), centres])
    chosen = rows[coreset_indices(rows, 32, torch.Generator().manual_seed(0))]
    assert squared_distances(centres, chosen).max() < 1


def test_what_the_projection_drops_still_shows():
    known = normal(0, 500, 6) * torch.tensor([5, 5, 0.01, 0.01, 0.01, 0.01])
    projection = Projection(6, 2)
    projection.fit(known)
    flawed = known[:1] + torch.tensor([0, 0, 0, 0, 7.0, 0])
    assert float((projection(flawed) - projection(known[:1])).norm()) == pytest.approx(1, abs=0.1)
