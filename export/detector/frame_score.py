"""How strange a whole frame is, box or no box, and where. Higher always means stranger."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from ood_edge.export.detector.neighbours import LocalNeighbours, Neighbours
from ood_edge.export.detector.scores import RIDGE
from ood_edge.export.training.statistics import Mahalanobis, Standardiser, log_sum_exp

TEXTURE_DEPTHS = 3
"""Strides 4, 8 and 16."""
PATCH_DEPTH = 1
"""Stride 8, the last that stays pretrained, and so judges alike whatever the training did."""

_DEPTH_SOFTNESS = 2.0
_LEADS = {"look": -0.5, "texture": 0.0, "spot": -1.0, "object": 1.5}
"""In standard deviations. They share out the review rate among the ways to be strange.

Whatever one way takes of that rate raises the threshold for the rest. There is only an object
where training has shown that it sees far more than texture does, so it gets nearly all.
"""
_SPOT, _OBJECT = map(list(_LEADS).index, ("spot", "object"))


class Impression(NamedTuple):
    """What one backbone makes of some frames."""

    wholes: list[Tensor]
    """[frames, width] each: descriptions of the whole frame."""
    patches: Tensor
    """[frames, width, rows, columns]"""


def _root(values: Tensor) -> Tensor:
    """Keeps a few strong channels from drowning the rest."""
    return values / (values.abs() + 1e-3).sqrt()


def _blurred(maps: Tensor) -> Tensor:
    return avg_pool2d(maps, 3, stride=1, padding=1, count_include_pad=False)


def moments(depth: Tensor) -> Tensor:
    """[frames, channels, rows, columns] -> the roots of the channels' means and deviations."""
    values = depth.flatten(2)
    mean = values.mean(dim=2)
    # A norm takes one pass over the values, and keeps no squares.
    power = torch.linalg.vector_norm(values, dim=2) ** 2 / values.shape[2]
    return _root(torch.cat([mean, ((power - mean * mean).relu() + 1e-6).sqrt()], dim=1))


def texture_impression(described: list[Tensor], depths: list[Tensor]) -> Impression:
    """`described` holds the `moments` of the depths that count as texture."""
    return Impression(described, _root(_blurred(depths[PATCH_DEPTH])))


class KnownImpressions(nn.Module):
    """What one backbone saw in the training frames."""

    def __init__(self, class_count: int, whole_widths: list[int], patch_width: int) -> None:
        super().__init__()
        # Frames are classed by what they show, which may be nothing.
        self.wholes = nn.ModuleList(
            LocalNeighbours(class_count + 1, width) for width in whole_widths
        )
        self.patches = Neighbours(1, patch_width)
        self.scales = Standardiser(len(whole_widths) + 1)

    def measure(self, impression: Impression) -> tuple[Tensor, Tensor]:
        """Distances [frames, wholes + 1], and maps [frames, 1, rows, columns].

        The last distance is the map's peak.
        """
        distances = self.patches(impression.patches.permute(0, 2, 3, 1).flatten(0, 2))
        # One odd patch is noise, where a flaw moves its neighbours too.
        maps = _blurred(distances.reshape(-1, 1, *impression.patches.shape[2:]))
        wholes = [known(whole) for known, whole in zip(self.wholes, impression.wholes, strict=True)]
        return torch.stack([*wholes, maps.flatten(1).amax(dim=1)], dim=1), maps

    def forward(self, impression: Impression) -> tuple[Tensor, Tensor]:
        """As `measure`, standardised."""
        distances, maps = self.measure(impression)
        return self.scales(distances), (maps - self.scales.centre[-1]) / self.scales.spread[-1]


class MomentScore(nn.Module):
    """A soft maximum of Mahalanobis++ on the `moments` of each of the backbone's depths.

    In checkpoints of version 0.1.0, it is the whole frame score.
    """

    def __init__(self, class_count: int, channels: list[int]) -> None:
        super().__init__()
        self.distances = nn.ModuleList(Mahalanobis(class_count + 1, 2 * n) for n in channels)
        self.by_depth, self.overall = Standardiser(len(channels)), Standardiser(1)

    def _distances(self, described: list[Tensor]) -> Tensor:
        parts = zip(self.distances, described, strict=True)
        return torch.stack([distance(part) for distance, part in parts], dim=1)

    def _combined(self, distances: Tensor) -> Tensor:
        return log_sum_exp(self.by_depth(distances) / _DEPTH_SOFTNESS)[:, None]

    def fit(self, train: list[Tensor], labels: Tensor, validation: list[Tensor]) -> None:
        for distance, part in zip(self.distances, train, strict=True):
            assert isinstance(distance, Mahalanobis)
            distance.fit(part, labels, RIDGE)
        distances = self._distances(validation)
        self.by_depth.fit(distances)
        self.overall.fit(self._combined(distances))

    def forward(self, described: list[Tensor]) -> Tensor:
        return self.overall(self._combined(self._distances(described)))


class FrameScore(nn.Module):
    """One frame's impressions -> its score [1, 1] and its flaw map [1, 1, rows, columns].

    The score is the largest of the ways to be strange: a look that is far from every
    class's mean, a texture like that of no training frame, one strange spot, and a new object.
    Only a second backbone sees the last.
    """

    def __init__(
        self, looks: MomentScore, textures: KnownImpressions, objects: KnownImpressions | None
    ) -> None:
        super().__init__()
        self.looks, self.textures, self.objects = looks, textures, objects
        leads = [lead for way, lead in _LEADS.items() if objects or way != "object"]
        self.leads = nn.Buffer(torch.tensor(leads))
        self.ways = Standardiser(len(leads))
        self.overall, self.peak = Standardiser(1), Standardiser(1)

    def _ways(self, described: list[Tensor], textures: Tensor, *objects: Tensor) -> Tensor:
        ways = [textures[:, :-1].mean(dim=1), textures[:, -1], *(o.mean(dim=1) for o in objects)]
        return torch.stack([self.looks(described)[:, 0], *ways], dim=1)

    def _strangest(self, ways: Tensor) -> Tensor:
        return (self.ways(ways) + self.leads).amax(dim=1, keepdim=True)

    def _overlaid(self, spots: Tensor, *objects: Tensor) -> Tensor:
        """For maps, and for their peaks."""
        for other in objects:
            spots = torch.maximum(spots + self.leads[_SPOT], other + self.leads[_OBJECT])
        return spots

    def standardise(self, described: list[Tensor], *distances: Tensor) -> None:
        """On the validation frames: each depth's `moments`, and each backbone's distances."""
        ways = self._ways(described, *distances)
        self.ways.fit(ways)
        self.overall.fit(self._strangest(ways))
        self.peak.fit(self._overlaid(*(part[:, -1:] for part in distances)))

    def forward(
        self, described: list[Tensor], textures: Impression, objects: Impression | None = None
    ) -> tuple[Tensor, Tensor]:
        found = [self.textures(textures)]
        if self.objects is not None:
            distances, coarse = self.objects(objects)
            fine = interpolate(coarse, textures.patches.shape[2:], mode="bilinear")
            found.append((distances, fine))
        distances, maps = zip(*found, strict=True)
        score = self.overall(self._strangest(self._ways(described, *distances)))
        return score, self.peak(self._overlaid(*maps))
