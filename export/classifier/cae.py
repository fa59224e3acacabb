"""The convolutional autoencoder (CAE) over attention heatmaps.

Cultrera, Seidenari and Del Bimbo, "Leveraging Visual Attention for out-of-distribution
Detection", Table 1.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

HEATMAP_PX = 128


def _activated(*layers: nn.Module) -> list[nn.Module]:
    return [part for layer in layers for part in (layer, nn.LeakyReLU(0.2))]


class AttentionCae(nn.Module):
    """Attention [batch, grid, grid] -> the mean squared error of its reconstruction, [batch]."""

    def __init__(self, grid: int, size_px: int) -> None:
        super().__init__()
        conv, up = nn.Conv2d, nn.ConvTranspose2d
        self.encoder = nn.Sequential(
            *_activated(
                conv(1, 32, 4, 2, 1),
                conv(32, 32, 4, 2, 1),
                conv(32, 32, 3, 1, 1),
                conv(32, 64, 4, 2, 1),
                conv(64, 64, 3, 1, 1),
                conv(64, 128, 4, 2, 1),
                conv(128, 64, 3, 1, 1),
                conv(64, 32, 3, 1, 1),
            ),
            conv(32, 512, 8),
        )
        self.decoder = nn.Sequential(
            *_activated(
                up(512, 32, 8),
                conv(32, 64, 3, 1, 1),
                conv(64, 128, 3, 1, 1),
                up(128, 64, 4, 2, 1),
                conv(64, 64, 3, 1, 1),
                up(64, 32, 4, 2, 1),
                conv(32, 32, 3, 1, 1),
            ),
            up(32, 32, 4, 2, 1),
            up(32, 1, 4, 2, 1),
        )
        # Nearest up to the image's size, then bilinear to 128. As a matrix, it is the same on
        # every backend, which Resize is not.
        blocks = interpolate(torch.eye(grid)[None], size_px, mode="nearest")
        self.enlarge = nn.Buffer(interpolate(blocks, HEATMAP_PX, mode="linear")[0])

    def heatmap(self, attention: Tensor) -> Tensor:
        """[batch, 1, 128, 128], with the strongest patch at 1."""
        scaled = attention / attention.amax(dim=(1, 2), keepdim=True).clamp(min=1e-12)
        return (self.enlarge.T @ scaled @ self.enlarge)[:, None]

    def forward(self, attention: Tensor) -> Tensor:
        heatmap = self.heatmap(attention)
        error = self.decoder(self.encoder(heatmap)).float() - heatmap.float()
        return (error * error).mean(dim=(1, 2, 3))
